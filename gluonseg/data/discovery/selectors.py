"""Selecting files by an option's value, and finding a value that selects given files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import translate
from functools import cache
from pathlib import Path

from gluonseg.data.discovery.directory_names import Role
from gluonseg.data.discovery.name_matching import split_index
from gluonseg.data.discovery.options import NO_LISTS, DiscoveryOptions
from gluonseg.data.naming import normalize_name, tokenize_name
from gluonseg.data.readers.paths import find_files
from gluonseg.errors import UserError
from gluonseg.options import format_option

_FILE_DEPTH = 1 << 16  # A match on a file's name is more specific than any directory.


@dataclass
class Selection:
    """The files of a data set, and what the options say about them."""

    root: Path
    options: DiscoveryOptions
    files: list[Path]
    roles: dict[Path, Role]
    """The files that ``images`` or ``masks`` select."""
    external_paths: list[Path]
    """The paths outside ``root`` that options give."""

    def get_parts(self, path: Path) -> tuple[str, ...]:
        """Return the components of ``path`` whose names belong to the data set."""
        for top in (self.root, *(external.parent for external in self.external_paths)):
            if path.parts[: len(top.parts)] == top.parts:
                return path.parts[len(top.parts) :]
        return path.parts[-1:]

    def is_allowed(self, role: Role, path: Path) -> bool:
        return not getattr(self.options, role) or self.roles.get(path) == role


def create_selection(root: Path, options: DiscoveryOptions, files: list[Path]) -> Selection:
    """Apply the options to the ``files`` under ``root``, and add the files that they give elsewhere."""
    values = {"images": options.images, "masks": options.masks}
    if options.split_lists != NO_LISTS:
        values["split_lists"] = options.split_lists
    paths = {name: _resolve_option(root, files, name, value) for name, value in values.items() if value}
    external_paths = [path for path in paths.values() if path and not path.is_relative_to(root)]
    for path in external_paths:
        files = list(dict.fromkeys(files + (find_files(path) if path.is_dir() else [path])))
    image_depths, mask_depths = (
        select_files(root, files, str(paths[name] or values[name])) if name in paths else {}
        for name in ("images", "masks")
    )
    roles: dict[Path, Role] = dict.fromkeys(image_depths, "images")
    roles |= {path: "masks" for path, depth in mask_depths.items() if depth >= image_depths.get(path, 0)}
    if paths.get("split_lists"):
        options = replace(options, split_lists=str(paths["split_lists"]))
    return Selection(root, options, files, roles, external_paths)


def is_pattern(value: str | None) -> bool:
    return bool(value and re.search(r"[*?]", value))


def select_files(root: Path, files: Sequence[Path], value: str) -> dict[Path, int]:
    """Return the ``files`` that ``value`` selects, each with the depth of the path component that matched.

    ``value`` is the first of these that selects a file: a path under ``root``, a pattern for the last
    components of a directory or a file, and a suffix of a file's name.
    """
    given = Path(value).expanduser()
    if (root / given).exists():
        prefix = os.path.join(os.path.abspath(root / given), "")
        return {path: len(Path(prefix).parts) for path in files if f"{path}{os.sep}".startswith(prefix)}
    pattern = Path(value if is_pattern(value) else glob.escape(value))
    regexes = [re.compile(translate(normalize_name(part))) for part in pattern.parts]

    def match_parts(parts: Sequence[str]) -> bool:
        tail = parts[max(len(parts) - len(regexes), len(root.parts)) :]
        return len(tail) == len(regexes) and all(
            regex.match(normalize_name(part)) for regex, part in zip(regexes, tail, strict=True)
        )

    @cache
    def get_depth(directory: Path) -> int:
        if len(directory.parts) <= len(root.parts):
            return 0
        return len(directory.parts) if match_parts(directory.parts) else get_depth(directory.parent)

    def match_file(path: Path) -> bool:
        parts = path.parts
        return match_parts(parts) or match_parts((*parts[:-1], path.stem))

    def match_suffix(path: Path) -> bool:
        # `_mask` also selects `_mask_1`, so that no object of an image is lost.
        names = (path.name, path.stem, split_index(path.stem)[0])
        return any(normalize_name(name).endswith(normalize_name(value)) for name in names)

    selected = {path: depth for path in files if (depth := get_depth(path.parent))}
    if is_pattern(value) or not selected:
        is_selected = match_file if is_pattern(value) or len(regexes) > 1 else match_suffix
        selected |= dict.fromkeys(filter(is_selected, files), _FILE_DEPTH)
    return selected


def _resolve_option(root: Path, files: Sequence[Path], name: str, value: str) -> Path | None:
    """Return the path that the option ``name`` gives, or None for a pattern. Raise if it selects nothing."""
    given = Path(value).expanduser()
    if (root / given).exists():
        path = Path(os.path.abspath(root / given))
    elif select_files(root, files, value):
        return None
    elif given.exists():
        path = Path(os.path.abspath(given))
    else:
        raise UserError(
            f"{format_option(name, value)} is no directory, file, name suffix or pattern in {root}, "
            "and no path from the working directory."
        )
    return path


def suggest_value(root: Path, paths: Sequence[Path], other_paths: Sequence[Path], affix: str = "") -> str:
    """Return a short option value that selects all of ``paths`` and none of ``other_paths``."""
    files, expected = [*paths, *other_paths], set(paths)
    candidates = _iterate_candidates(root, paths[0], affix)
    return next(
        (value for value in candidates if select_files(root, files, value).keys() == expected),
        str(paths[0].parent),
    )


def _iterate_candidates(root: Path, path: Path, affix: str) -> Iterator[str]:
    """Yield option values that may select files like ``path``. ``affix`` has ``*`` for the image's name."""
    parts = path.parent.relative_to(root).parts if path.is_relative_to(root) else ()
    for length in range(1, len(parts) + 1):
        for end in range(len(parts), length - 1, -1):
            yield "/".join(parts[end - length : end])
    if affix.strip("*"):
        yield affix[1:] if affix.startswith("*") and not affix.startswith("*-") else affix
        yield affix + path.suffix
    yield f"*{path.suffix}"
    yield from (f"{part}/*{path.suffix}" for part in parts[-1:])
    for word in _iterate_words(reversed([*parts, path.stem])):
        yield from (f"*{word}", f"{word}*", f"*{word}*")
    yield from (f"{part}/{affix or '*'}{path.suffix}" for part in parts[-1:])
    yield "?" * len(path.stem) + path.suffix


def _iterate_words(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield from re.findall(r"[ ._-][^ ._-]+$", name)
        yield from reversed(tokenize_name(name))
        yield from re.findall(r"^[^ ._-]+[ ._-]", name)
