"""Deciding whether several masks of one image are objects, classes, or rival versions of its labels."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np

from gluonseg.data.discovery import content
from gluonseg.data.discovery.composite_masks import BACKGROUND, ClassMasks, ObjectMasks
from gluonseg.data.discovery.directory_names import (
    find_derived_words,
    get_key,
    has_encoding_word,
    is_rendering,
)
from gluonseg.data.discovery.linking import Link, Source
from gluonseg.data.discovery.selectors import suggest_value
from gluonseg.data.formats import AnnotationClasses, AnnotationSet, is_unedited_prediction
from gluonseg.data.naming import group_by, tokenize_name
from gluonseg.data.problems import Problem, report_error
from gluonseg.data.readers.masks import MaskFile, MaskSource
from gluonseg.data.readers.paths import is_unsupported_image
from gluonseg.options import format_option

PROBED_IMAGE_COUNT = 12
MAX_DISJOINT_OVERLAP = 0.15
"""The share of the smaller region that two objects or classes may have in common."""
MIN_FIXED_NUMBERING_IMAGES = 10
"""If this many images all have masks with the same numbers, the numbers may be classes or annotators."""
_VERSION_WORD = re.compile(
    "(annotat|rat|observ|read|grad|review|label+)[eo]rs?|experts?|doctors?|users?|st|nd|rd|v|ver|version|old|"
    "new|final|copy|backup|fixed|corrected|inv|inverted|inverse|binary|ids|batch|part|fold|set"
)
# Derived from the class masks if those exist, and otherwise possibly a class.
_SECONDARY_NAME = re.compile(r"train_?ids|edge|boundar|contour", re.IGNORECASE)


@dataclass
class ResolvedMasks:
    masks: list[tuple[Link, MaskSource]] = field(default_factory=list)
    """One entry for each image or frame, with the first of its links."""
    classes: AnnotationClasses | None = None
    description: str = ""
    """How several files were combined, if they were."""
    problems: list[Problem] = field(default_factory=list)


def drop_derived_sources(links: list[Link]) -> list[Link]:
    """Drop sources such as ``overlays`` and ``instances`` if a plain source labels the same images."""
    sources = group_by(links, lambda link: link.source)
    for is_derived in (find_derived_words, has_encoding_word):
        sources = _drop_sources(sources, is_derived)
    if not _get_class_names(sources):
        sources = _drop_sources(sources, lambda names: any(map(_SECONDARY_NAME.search, names)))
    links = [link for link in links if link.source in sources]
    supported = [link for link in links if not is_unsupported_image(link.mask)]
    return supported or links


def separate_predictions(links: list[Link]) -> tuple[list[Link], list[Link]]:
    """Return the links to labels, and those to unedited predictions.

    Unmarked files named like ``predictions`` are another program's, unless marked ones accompany them.
    """
    marked = {link.mask: link.source for link in links if is_unedited_prediction(link.mask)}
    foreign = set(filter(lambda source: is_rendering(source.names), {link.source for link in links}))
    foreign -= set(marked.values())
    groups = group_by(links, lambda link: link.mask in marked or link.source in foreign)
    return groups.get(False, []), groups.get(True, [])


def drop_unconfirmed_sources(links: list[Link]) -> list[Link]:
    """Drop the sources that only look like masks, unless they have their images' sizes."""
    has_named_masks = any(link.mask_directory.is_named for link in links)
    unconfirmed = set()
    for source, members in group_by(links, lambda link: link.source).items():
        if any(link.mask_directory.is_named for link in members):
            continue
        # One name that recurs in each directory, where other masks are named, is such as CDnet's `ROI.bmp`.
        is_incidental = (
            has_named_masks and not any(source.names) and len({link.mask.name for link in members}) == 1
        )
        if is_incidental or not content.have_equal_sizes(
            link[:2] for link in content.sample_evenly(members, 4)
        ):
            unconfirmed.add(source)
    return [link for link in links if link.source not in unconfirmed]


def resolve_masks(root: Path, links: list[Link], is_forced: bool) -> ResolvedMasks:
    """Return one mask for each image or frame, or the problem that lists its rival masks.

    ``is_forced`` means that the user has selected the files by a pattern, which permits partial overlap.
    """
    groups = list(group_by(links, lambda link: (link.image, link.frame)).values())
    sources = group_by(links, lambda link: link.source)
    contested = [group for group in groups if any(link.source != group[0].source for link in group)]
    objects = [
        each for group in groups if group[1:] for each in group_by(group, _get_source).values() if each[1:]
    ]
    if objects and not _are_objects(objects, len(groups), is_forced):
        return _report_rivals(root, objects, lambda link: (link.source, link.index, link.mask.suffix))
    names = _get_class_names(sources, contested)
    if names and _are_classes(contested, sources, is_forced):
        return _combine_classes(groups, names)
    if not contested:
        return ResolvedMasks(
            [(group[0], _combine_objects(group)) for group in groups],
            description="a mask file for each object" * bool(objects),
        )
    resolved = _report_rivals(root, contested, _get_source)
    if names and _are_classes(contested, sources, is_forced=True):
        summary = (
            f"If those are classes that overlap, pass {format_option('masks')} a pattern with * for them all."
        )
        resolved.problems.append(Problem(summary))
    return resolved


def report_rival_formats(root: Path, annotations: AnnotationSet, links: list[Link]) -> list[Problem]:
    """Return an error if mask files compete with ``annotations``."""
    images = {sample.image for sample in annotations.samples}
    links = [
        link
        for link in links
        if not (find_derived_words(link.source.names) or has_encoding_word(link.source.names))
        and (link.image in images or link.mask_directory.is_named)
    ]
    if not links:
        return []
    paths = list(dict.fromkeys(sample.mask.path for sample in content.sample_evenly(annotations.samples, 64)))
    sources = list(group_by(links, lambda link: link.source).values())[:16]
    masks = [link.mask for members in sources for link in content.sample_evenly(members, 64)]
    value = suggest_value(root, paths, [*masks, links[0].image])
    choices = [f"{format_option('masks', value)}  ({annotations.description}, such as {paths[0]})"]
    for members in sources:
        others = [*paths, *set(masks).difference(link.mask for link in members), members[0].image]
        choices.append(
            f"{_suggest_masks_value(root, members, others)}  (mask files, such as {members[0].mask})"
        )
    return report_error("Several sources of labels were found", "Choose one", choices)


def _suggest_masks_value(root: Path, links: Sequence[Link], other_paths: Sequence[Path]) -> str:
    """Return the ``masks`` option that selects the files of ``links`` and none of ``other_paths``."""
    source = links[0].source
    index = links[0].mask.stem.rpartition(source.suffix)[2] if source.suffix else ""
    is_one_index = all(link.index == links[0].index for link in links)
    paths = [link.mask for link in content.sample_evenly(links, 64)]
    affix = f"{source.prefix}*{source.suffix}{index * is_one_index}"
    return format_option("masks", suggest_value(root, paths, other_paths, affix))


def _get_source(link: Link) -> Source:
    return link.source


def _drop_sources(
    sources: dict[Source, list[Link]], is_derived: Callable[[Iterable[str]], object]
) -> dict[Source, list[Link]]:
    derived = {source for source in sources if is_derived(source.names)}
    if not derived:
        return sources
    images = {link.image for source, links in sources.items() if source not in derived for link in links}
    return {
        source: links
        for source, links in sources.items()
        if source not in derived or images.isdisjoint(link.image for link in links)
    }


def _read_regions(links: Sequence[Link]) -> list[np.ndarray]:
    """Return the foreground of each mask, or nothing if they are unreadable or differ in size."""
    masks = [content.read_mask_window(link.mask, link.mask_frame) for link in links]
    regions = [content.get_foreground(mask) for mask in masks if mask]
    return regions if len(regions) == len(links) and len({region.shape for region in regions}) == 1 else []


def _are_objects(groups: Sequence[list[Link]], image_count: int, is_forced: bool) -> bool:
    """Return whether the numbered masks in each group are separate objects."""
    if any(len({link.index for link in group}) == 1 and not group[0].is_by_directory for group in groups):
        return False  # Only the extensions differ.
    if not is_forced:
        first = groups[0][0]
        numberings = {frozenset(link.index for link in group) for group in groups}
        is_fixed = len(numberings) == 1 and len(groups) >= max(image_count, MIN_FIXED_NUMBERING_IMAGES)
        if is_fixed and "" not in numberings.pop() and not first.is_by_directory:
            return False
        if any(map(_VERSION_WORD.fullmatch, tokenize_name(first.source.suffix)[-1:])):
            return False
    overlap_area = smaller_area = 0
    for group in content.sample_evenly(groups, PROBED_IMAGE_COUNT):
        if regions := _read_regions(group[:16]):
            areas = [int(region.sum()) for region in regions]
            overlap_area += sum(areas) - int(np.logical_or.reduce(regions).sum())
            smaller_area += sum(areas) - max(areas)
    return overlap_area <= (0.5 if is_forced else MAX_DISJOINT_OVERLAP) * smaller_area


def _get_class_names(
    sources: Iterable[Source], contested: Sequence[list[Link]] = ()
) -> dict[Source, str] | None:
    """Return the name that distinguishes each source, or None if one has no name that a class could have."""
    words = {source: [get_key(name) for name in source.names] for source in sources}
    if len(words) < 2:
        return None
    # A class is named by a word that differs between the masks of one image.
    varying_words: set[str] = set()
    for group in {frozenset(map(_get_source, links)) for links in contested} or [words]:
        word_sets = [{word for key in words[source] for word in key} for source in group]
        varying_words |= set.union(*word_sets) - set.intersection(*word_sets)
    names = {}
    for source, keys in words.items():
        distinct = [
            (name, key)
            for name, key in zip(source.names, keys, strict=True)
            if varying_words.intersection(key)
        ]
        if not distinct:
            return None
        name, key = distinct[0]
        tokens = tokenize_name(name)
        is_numbered_role = key != tokens and all(map(str.isdecimal, key))  # `masks1` and `masks2`.
        if is_numbered_role or any(map(_VERSION_WORD.fullmatch, key)):
            return None
        names[source] = re.sub(r"^[ ._-]+|^\d+\. |[ ._-]+$", "", name if key == tokens else "_".join(key))
    return names if len(set(names.values())) > 1 else None


def _are_classes(
    contested: Sequence[list[Link]], sources: Mapping[Source, list[Link]], is_forced: bool
) -> bool:
    """Return whether all masks are binary, and those of one image are disjoint or nested."""
    if not contested:
        # Each image has one mask. Separate image directories would already explain separate mask directories.
        directories = Counter(
            each for links in sources.values() for each in {link.image_directory for link in links}
        )
        if max(directories.values()) < len(sources):
            return False
    for links in sources.values():
        for link in content.sample_evenly(links, 4):
            mask = content.read_mask_window(link.mask, link.mask_frame)
            if mask and not content.is_binary(mask):
                return False
    overlaps: dict[tuple[Source, Source], np.ndarray] = {}
    for group in content.sample_evenly(contested, PROBED_IMAGE_COUNT):
        links = sorted(group[:32], key=_get_source)
        for (first, one), (second, other) in combinations(zip(links, _read_regions(links), strict=False), 2):
            areas = np.count_nonzero(one & other), *sorted(map(np.count_nonzero, (one, other)))
            overlaps[first.source, second.source] = overlaps.get((first.source, second.source), 0) + np.array(
                areas
            )
    return all(
        shared <= MAX_DISJOINT_OVERLAP * smaller
        or (shared < 0.4 * larger and shared > 0.9 * smaller)  # Nested, as a tumour in an organ.
        or (is_forced and shared < 0.5 * (smaller + larger - shared))
        for shared, smaller, larger in overlaps.values()
    )


def _get_mask_file(link: Link) -> MaskFile:
    return MaskFile(link.mask, link.mask_frame)


def _combine_objects(links: Sequence[Link]) -> MaskSource:
    return ObjectMasks(tuple(map(_get_mask_file, links))) if links[1:] else _get_mask_file(links[0])


def _combine_classes(groups: Sequence[list[Link]], names: Mapping[Source, str]) -> ResolvedMasks:
    names = {
        source: BACKGROUND if name.casefold() in (BACKGROUND, "bg") else name
        for source, name in names.items()
    }
    ordered = sorted(
        set(names.values()), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name.casefold())
    )
    classes = AnnotationClasses(tuple(dict.fromkeys([BACKGROUND, *ordered])))
    values = {name: index for index, name in enumerate(classes.names)}
    masks: list[tuple[Link, MaskSource]] = [
        (group[0], ClassMasks(tuple((names[link.source], _get_mask_file(link)) for link in group), values))
        for group in groups
    ]
    return ResolvedMasks(masks, classes, "binary masks for each class")


def _report_rivals(
    root: Path, groups: Sequence[list[Link]], get_variant: Callable[[Link], Hashable]
) -> ResolvedMasks:
    variants = list(group_by((link for group in groups for link in group), get_variant).values())[:16]
    choices = []
    for links in variants:
        others = [
            link.mask for each in variants if each is not links for link in content.sample_evenly(each, 64)
        ]
        choices.append(f"{_suggest_masks_value(root, links, others)}  (such as {links[0].mask})")
    cause = f"Several sets of masks label the same images, such as {groups[0][0].image}"
    return ResolvedMasks(problems=report_error(cause, "Choose one", choices))
