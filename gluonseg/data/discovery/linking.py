"""Linking each mask file with its image, by the correspondence of directories and then by name."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from gluonseg.data.discovery.content import sample_evenly
from gluonseg.data.discovery.directory_names import (
    find_derived_words,
    get_key,
    get_role,
    is_rendering,
    parse_directory,
)
from gluonseg.data.discovery.name_matching import NameIndex, NameMatch, get_numbers, split_index
from gluonseg.data.discovery.roles import FileGroup, group_files, iterate_mask_hypotheses
from gluonseg.data.discovery.selectors import Selection
from gluonseg.data.naming import group_by, tokenize_name
from gluonseg.data.readers.paths import is_unsupported_image


class Source(NamedTuple):
    """What distinguishes one set of masks from another: the parts of its paths that its images' lack."""

    directories: tuple[str, ...]
    prefix: str
    suffix: str

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.directories, self.prefix, self.suffix)


class Directory:
    """The files of one role in one directory."""

    __slots__ = ("case_name", "files", "info", "is_named", "parts", "path")

    def __init__(self, groups: Sequence[FileGroup]) -> None:
        self.path, self.parts = groups[0].directory, groups[0].parts
        self.info = parse_directory(self.parts)
        self.files = [path for group in groups for path in group.paths]
        self.is_named = any(group.named_role for group in groups)
        self.case_name = next(filter(get_key, reversed(self.parts)), "")
        """The last component that is more than role and split words."""


class Link(NamedTuple):
    image: Path
    mask: Path
    image_directory: Directory
    mask_directory: Directory
    source: Source
    index: str = ""  # type: ignore[assignment]
    """The number of an object or a frame in the mask's name."""
    is_by_directory: bool = False
    """Whether the mask's directory identifies the image, and its name does not."""
    frame: int | None = None
    mask_frame: int | None = None


@dataclass
class Linking:
    image_directories: list[Directory]
    mask_directories: list[Directory]
    links: list[Link] = field(default_factory=list)
    ambiguous: dict[Path, list[Path]] = field(default_factory=dict)
    """The masks that match several images."""
    doubtful: list[Link] = field(default_factory=list)
    """Links whose mask has an affix that no other mask has."""

    def get_matched_masks(self) -> set[Path]:
        return {link.mask for link in (*self.links, *self.doubtful)}.union(self.ambiguous)


class _DirectoryMatch(NamedTuple):
    directory: Directory
    source_parts: tuple[str, ...]
    """The components of the directory, except one that is named after the image."""
    matches: list[NameMatch | None]
    is_by_directory: bool


def link_files(selection: Selection, paths: list[Path]) -> Linking:
    """Return the links among ``paths`` under the first hypothesis about the masks that gives any."""
    options = selection.options
    if options.images and options.masks:
        paths = [path for path in paths if path in selection.roles]
    groups = group_files(paths, selection.get_parts, selection.roles)

    def link_groups(mask_groups: set[FileGroup]) -> Linking:
        images = [group for group in groups if group not in mask_groups]
        if options.images:
            images = [group for group in images if group.shape.selected_role]
        else:
            images = [group for group in images if not is_rendering(group.names)] or images
        masks = [
            group
            for group in groups
            if group in mask_groups and selection.is_allowed("masks", group.paths[0])
        ]
        return link_masks(images, masks)

    failures = []
    for mask_groups in iterate_mask_hypotheses(groups):
        linking = link_groups(mask_groups)
        if not options.masks and (drawings := _find_drawings(mask_groups, linking)):
            linking = link_groups(mask_groups - drawings)
        if linking.links or linking.ambiguous:
            return linking
        failures.append(linking)
    return failures[0]


def _find_drawings(mask_groups: set[FileGroup], linking: Linking) -> set[FileGroup]:
    """Return the groups among images that only look like masks, since they match no image."""
    directories = {directory.path for directory in linking.image_directories}
    candidates = [
        group
        for group in mask_groups
        if not (group.named_role or group.shape.extends_name) and group.directory in directories
    ]
    matched = linking.get_matched_masks() if candidates else set()
    return {group for group in candidates if matched.isdisjoint(group.paths)}


def link_masks(image_groups: Sequence[FileGroup], mask_groups: Sequence[FileGroup]) -> Linking:
    """Return the links from ``mask_groups`` to ``image_groups``. An image may have any number of them."""
    images, masks = (
        list(map(Directory, group_by(groups, lambda group: group.directory).values()))
        for groups in (image_groups, mask_groups)
    )
    linking = Linking(images, masks)
    directory_of = {path: directory for directory in images for path in directory.files}
    for mask_directory, parts, matches, is_by_directory in _match_directories(images, masks):
        for mask, match in zip(mask_directory.files, matches, strict=True):
            candidates = _rank_images(match.images, directory_of, mask_directory) if match else []
            if len(candidates) > 1:
                linking.ambiguous[mask] = candidates
            elif match and candidates:
                image_directory = directory_of[candidates[0]]
                suffix, index = split_index(match.suffix)
                directories = _subtract_parts(parts, image_directory.parts)
                source = _intern_source(directories, match.prefix, suffix)
                link = Link(
                    candidates[0], mask, image_directory, mask_directory, source, index, is_by_directory
                )
                linking.links.append(link)
    _drop_crossed_links(linking)
    _separate_rare_affixes(linking)
    return linking


def _match_directories(images: list[Directory], masks: list[Directory]) -> Iterator[_DirectoryMatch]:
    """Yield each mask directory with the matches of its files.

    Path components that occur on both sides identify a split or a case, and must be equal. The others, such
    as ``10k`` and ``sem_seg``, only name a role. The nearest corresponding directories count.
    """
    image_keys, mask_keys = (
        {key for directory in side for key in (*directory.info.keys, directory.info.split)}
        for side in (images, masks)
    )
    shared_keys = (image_keys & mask_keys) - {None}

    def get_shared_key(directory: Directory) -> Hashable:
        split = directory.info.split if directory.info.split in shared_keys else None
        return split, *sorted(shared_keys.intersection(directory.info.keys))  # type: ignore[type-var]

    image_groups = group_by(images, get_shared_key)
    for key, mask_group in group_by(masks, get_shared_key).items():
        if key in image_groups:
            yield from _match_group(image_groups[key], mask_group)


def _match_group(images: list[Directory], masks: list[Directory]) -> Iterator[_DirectoryMatch]:
    pools: dict[Hashable, list[Directory]] = {}
    for directory in images:
        for scope in _iterate_scopes(directory):
            pools.setdefault(scope, []).append(directory)
    indices: dict[tuple[Directory, ...], NameIndex] = {}

    @cache
    def get_index(scope: Hashable) -> NameIndex:
        pool = tuple(pools[scope])
        if pool not in indices:
            indices[pool] = NameIndex([path for directory in pool for path in directory.files])
        return indices[pool]

    @cache
    def has_image_directories(index: NameIndex) -> bool:
        """Return whether ``masks/7/1.png`` is an object of image 7, rather than class 7 of image 1."""
        named = [directory for directory in masks if index.find(directory.case_name)]
        matches = index.match(list({path.name: path for each in named for path in each.files}.values()))
        matched_count = len({match.images[0] for match in matches if match})
        named_count = len({directory.case_name for directory in named})
        return named_count >= matched_count and 2 * named_count >= len(index.images)

    for directory in masks:
        for rank, index in enumerate(
            dict.fromkeys(get_index(s) for s in _iterate_scopes(directory) if s in pools)
        ):
            matches = index.match(directory.files)
            owners = index.find(directory.case_name)
            if owners and any(matches) and not has_image_directories(index):
                owners = []
            parts = tuple(part for part in directory.parts if not (owners and part == directory.case_name))
            if not (owners or any(matches) or rank) and _is_only_pair(index.images, directory.files):
                owners = list(index.images)
            if owners and not all(match and match.images == owners for match in matches):
                matches = [_match_object(path, owners, directory) for path in directory.files]
                yield _DirectoryMatch(directory, parts, matches, True)
                break
            if any(matches):
                yield _DirectoryMatch(directory, parts, matches, False)
                break


def _iterate_scopes(directory: Directory) -> Iterator[Hashable]:
    """Yield ever wider subtrees. In each, directories with equal numbers (``cam1``, ``gt1``) come first."""
    numbers = get_numbers("/".join(directory.parts))
    yield directory.path
    for depth in range(len(directory.parts), -1, -1):
        if numbers:
            yield directory.parts[:depth], numbers
        yield (directory.parts[:depth],)


def _is_only_pair(images: Sequence[Path], masks: Sequence[Path]) -> bool:
    """Return whether ``masks`` belong to a single image, as ``1/outline.png`` does to ``1/scan.png``."""
    return len(images) == 1 and not (
        len(masks) == 1 and get_numbers(images[0].stem) and get_numbers(masks[0].stem)
    )


def _match_object(mask: Path, images: list[Path], directory: Directory) -> NameMatch:
    """Return a match whose suffix is the mask's own name, such as ``liver``, unless that is a hash."""
    name = mask.stem
    for known_name in (images[0].stem, directory.case_name):
        if not known_name.isdecimal():
            name = name.removeprefix(known_name)
    word, index = split_index(name)
    return NameMatch(images, "", f"_{index}" * bool(index) if re.search(r"\d", word) else name)


def _rank_images(images: list[Path], directory_of: dict[Path, Directory], masks: Directory) -> list[Path]:
    """Return the most plausible of the ``images`` that a mask's name matches."""
    if masks.info.split:
        images = [image for image in images if directory_of[image].info.split in (None, masks.info.split)]
    if len(images) < 2:
        return images

    def get_rank(image: Path) -> tuple[bool, ...]:
        directory = directory_of[image]
        is_derived = bool(find_derived_words([*directory.parts, image.stem]))
        return not is_unsupported_image(image), not is_derived, directory.info.role == "images"

    ranks = group_by(images[:64], get_rank)
    return ranks[max(ranks)]


@lru_cache(64)
def _subtract_parts(parts: tuple[str, ...], other_parts: tuple[str, ...]) -> tuple[str, ...]:
    """Return the components of ``parts`` without split words and the words that ``other_parts`` have."""
    other_words = {"train", "val", "test"}.union(*map(tokenize_name, other_parts))
    remainders = []
    for part in parts:
        words = [word for word in tokenize_name(part) if word not in other_words]
        if words:
            remainders.append(part if len(words) == len(tokenize_name(part)) else "_".join(words))
    return tuple(remainders)


_intern_source = lru_cache(64)(Source)


def _drop_crossed_links(linking: Linking) -> None:
    """Drop links such as ``case7/images`` with ``case8/masks``, where other directories correspond better."""

    def get_differences(images: Directory, masks: Directory) -> tuple[frozenset[Hashable], ...]:
        image_keys, mask_keys = frozenset(images.info.keys), frozenset(masks.info.keys)
        return image_keys - mask_keys, mask_keys - image_keys

    def is_crossed(pair: tuple[Directory, Directory]) -> bool:
        image_keys, mask_keys = get_differences(*pair)
        return any(image_keys > other[0] and mask_keys > other[1] for other in usual_differences)

    pairs = list(dict.fromkeys((link.image_directory, link.mask_directory) for link in linking.links))
    counts = Counter(get_differences(*pair) for pair in sample_evenly(pairs, 256))
    usual_differences = [differences for differences, _ in counts.most_common(8)]
    crossed = set(filter(is_crossed, pairs))
    if crossed:
        linking.links = [link for link in linking.links if link[2:4] not in crossed]


def _get_affix_words(source: Source) -> tuple[str, ...]:
    return tokenize_name(f"{source.prefix} {source.suffix}")


def _separate_rare_affixes(linking: Linking) -> None:
    """Move to ``doubtful`` the links that may be coincidences, such as ``cat.jpg`` with ``big_cat.png``."""
    counts = Counter(word for link in linking.links for word in _get_affix_words(link.source))
    rare = {word for word, count in counts.items() if count == 1}
    if not rare:
        return
    link_counts = Counter(link.image for link in linking.links)
    links, linking.links = linking.links, []
    for link in links:
        prefix, suffix = link.source[1:]
        if rare.isdisjoint(_get_affix_words(link.source)) or len(link_counts) == 1:
            linking.links.append(link)
        elif link.is_by_directory:
            is_unique_name = 2 * len(rare) > len(links)  # Arbitrary names of objects, not of classes.
            linking.links.append(
                link._replace(source=link.source._replace(suffix="")) if is_unique_name else link
            )
        elif (
            link_counts[link.image] == 1
            and get_role(f"{prefix} {suffix}") == "masks"
            and not re.search(r"\d", prefix + suffix)
        ):
            linking.links.append(link)
        elif not (re.search(r"\d", prefix) or find_derived_words(link.source.names)):
            linking.doubtful.append(link)
