"""Deciding which files are images and which are masks, from their paths and, where needed, their pixels."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gluonseg.data.discovery.content import are_mask_like, measure_complexity
from gluonseg.data.discovery.directory_names import Role, get_role
from gluonseg.data.discovery.name_matching import iterate_prefixes
from gluonseg.data.naming import find_common_prefix, group_by, normalize_name

MIN_AFFIX_SHARE = 0.02
MAX_DISTINCT_SIBLINGS = 32
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
_FIRST_WORD = re.compile(r"[^\W\d_]+")
_LAST_WORD = re.compile(r"(?<![^\W\d_])([^\W\d_]+)([ ._(-]*\d+\)?)?$")


class NameShape(NamedTuple):
    """The features that separate the kinds of file in one directory."""

    first_word: str
    last_word: str
    is_numbered: bool
    """Whether a number follows ``last_word``."""
    extends_name: bool
    """Whether the name is another file's name with a suffix."""
    is_jpeg: bool
    selected_role: Role | None
    """The option that selects the file."""


@dataclass(eq=False, slots=True)
class FileGroup:
    """Files of one directory that have the same name shape, and so the same role."""

    directory: Path
    parts: tuple[str, ...]
    """The components of ``directory`` inside the data set."""
    shape: NameShape
    paths: list[Path]
    named_role: Role | None
    """The role that the options or the words in the path give."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.parts, self.shape.first_word, self.shape.last_word)


def group_files(
    paths: Sequence[Path], get_parts: Callable[[Path], tuple[str, ...]], selected_roles: Mapping[Path, Role]
) -> list[FileGroup]:
    """Partition ``paths`` by directory and name shape."""
    directories = group_by(paths, lambda path: path.parent)
    parts = {directory: get_parts(directory) for directory in directories}
    directory_roles = _find_directory_roles(list(parts.values()))
    # Only frequent words are affixes. The count is global, because a directory may hold one image only.
    word_counts = Counter(word for path in paths for word in set(_get_outer_words(path.stem)[:2]))
    min_count = max(MIN_AFFIX_SHARE * len(paths), min(len(paths) // 3, 2))
    affixes = {word for word, count in word_counts.items() if count >= min_count or get_role(word)}
    groups, known_shapes = [], dict[NameShape, NameShape]()
    for directory, files in directories.items():
        directory_role = directory_roles[parts[directory]]
        stems = {normalize_name(path.stem) for path in files}
        has_lengths = len(set(map(len, stems))) > 1

        def get_shape(path: Path, stems: set[str] = stems, has_lengths: bool = has_lengths) -> NameShape:
            first_word, last_word, is_numbered = _get_outer_words(path.stem)
            return NameShape(
                first_word if first_word in affixes else "",
                last_word if last_word in affixes else "",
                is_numbered and last_word in affixes,
                has_lengths and not stems.isdisjoint(iterate_prefixes(normalize_name(path.stem))),
                path.suffix.lower() in _JPEG_SUFFIXES,
                selected_roles.get(path),
            )

        shapes = group_by(files, get_shape)
        for shape, members in shapes.items():
            named_role = _get_named_role(shape, directory_role, list(shapes))
            groups.append(
                FileGroup(
                    directory, parts[directory], known_shapes.setdefault(shape, shape), members, named_role
                )
            )
    return groups


def iterate_mask_hypotheses(groups: Sequence[FileGroup]) -> Iterator[set[FileGroup]]:
    """Yield the sets of groups that may be the masks, most plausible first.

    The first follows names, and content where names say nothing. The others follow only content, for names
    that mislead, and only names, for drawings that look like masks.
    """
    patterns = _find_directory_patterns([group.parts for group in groups])
    families = list(group_by(groups, lambda group: (patterns[group.parts], group.shape)).values())
    masks = {group for group in groups if group.named_role == "masks"}
    unnamed = [[group for group in family if not group.named_role] for family in families]
    unnamed = [family for family in unnamed if family]
    yield masks.union(
        *(family for family in unnamed if are_mask_like(_list_paths(family), _has_mask_affix(family)))
    )
    by_name = masks.union(*filter(_has_mask_affix, unnamed))
    complexities = [measure_complexity(_list_paths(family)) for family in families]
    threshold, _ = max(
        pairwise(sorted(set(complexities))), key=lambda pair: pair[1] / pair[0], default=(0, 0)
    )
    by_content = {
        group
        for family, each in zip(families, complexities, strict=True)
        if each <= threshold
        for group in family
    }
    yield from (by_content, by_name) if math.inf in complexities else (by_name, by_content)


def _list_paths(groups: Sequence[FileGroup]) -> list[Path]:
    return [path for group in groups for path in group.paths]


def _has_mask_affix(family: Sequence[FileGroup]) -> bool:
    return _get_affix_role(family[0].shape) == "masks"


def _get_outer_words(stem: str) -> tuple[str, str, bool]:
    first, last = _FIRST_WORD.match(stem), _LAST_WORD.search(stem)
    return first[0].lower() if first else "", last[1].lower() if last else "", bool(last and last[2])


def _get_affix_role(shape: NameShape, common_first_word: str = "") -> Role | None:
    first_word = "" if shape.first_word == common_first_word else shape.first_word
    roles = {get_role(word) for word in (first_word, shape.last_word) if len(word) > 1}
    return "masks" if "masks" in roles else "images" if "images" in roles else None


def _get_named_role(shape: NameShape, directory_role: Role | None, shapes: list[NameShape]) -> Role | None:
    """Return the role of the files with ``shape``, in a directory whose files have ``shapes``."""
    if shape.selected_role == "masks":
        return "masks"
    directory_role = shape.selected_role or directory_role
    if directory_role == "masks" or len(shapes) == 1:
        return directory_role
    first_words = {other.first_word for other in shapes}
    affix_role = _get_affix_role(shape, first_words.pop() if len(first_words) == 1 else "")
    if affix_role == "masks":
        # Among images, `with_mask_1.jpg` may be a photo.
        return None if directory_role and not (shape.extends_name and not shape.is_numbered) else "masks"
    return "images" if directory_role and shape.is_jpeg and not shape.extends_name else None


def _find_directory_roles(directories: list[tuple[str, ...]]) -> dict[tuple[str, ...], Role | None]:
    """Return each directory's role. A name says nothing if both roles are under it, as in ``data/masks``."""
    common_depth = len(find_common_prefix(directories))
    roles_below: dict[tuple[str, ...], set[Role]] = {}
    deepest = {}
    for parts in directories:
        named = [
            (parts[: i + 1], role) for i in range(common_depth, len(parts)) if (role := get_role(parts[i]))
        ]
        if named:
            deepest[parts], role = named[-1]
            for ancestor, _ in named:
                roles_below.setdefault(ancestor, set()).add(role)
    return {
        parts: get_role(deepest[parts][-1])
        if parts in deepest and (len(roles_below[deepest[parts]]) == 1 or deepest[parts] == parts)
        else None
        for parts in directories
    }


def _find_directory_patterns(directories: list[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, ...]]:
    """Replace the components that identify a case by wildcards, so that few files are decoded in all."""
    ancestors = {parts[: depth + 1] for parts in set(directories) for depth in range(len(parts))}
    wildcards: dict[tuple[str, ...], str] = {}
    for siblings in group_by(ancestors, lambda parts: parts[:-1]).values():
        templates = group_by(siblings, lambda parts: re.sub(r"\d+", "#", parts[-1]))
        for template, members in templates.items():
            if len(templates) > MAX_DISTINCT_SIBLINGS or len(members) > 2:
                wildcards |= dict.fromkeys(
                    members, "*" if len(templates) > MAX_DISTINCT_SIBLINGS else template
                )
    return {
        parts: tuple(wildcards.get(parts[: depth + 1], part) for depth, part in enumerate(parts))
        for parts in set(directories)
    }
