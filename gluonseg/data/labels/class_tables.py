"""Class tables, and the parser for those in plain text: lists of names, and columns of values or colours."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gluonseg.data.labels.label_map import LabelMap
from gluonseg.data.naming import normalize_name
from gluonseg.data.readers.mask_values import parse_color, parse_value

IGNORE_NAME = "ignore"
_CHANNELS = ("red", "green", "blue")
_HEADER_PATTERNS = {
    "name": r"(class|label|category|object)?(name|title)s?|class(es)?|labels?|categor(y|ies)",
    "value": r"(class|label|category|pixel|gr[ae]y|mask)?(id|idx|index|value|level|number|no)|pixel|gr[ae]y",
    "color": r"(rgb|hex)?(colou?r|rgb|hex)(rgb|hex|code|values?)?",
    **{channel: rf"(colou?r)?({channel[0]}|{channel})" for channel in _CHANNELS},
}
# An empty row, Excel's delimiter declaration, or a Markdown fence.
_FILLER_LINE = re.compile(r'[\s,;"]*|"?sep=."?|```\w*')
_TITLE_PATTERN = re.compile(
    r"^(class|name|category|legend)$|\b(classes|labels|names|categories)\b"
    r"|^(class|label)[ _]?(name|list)$|:$",
    re.I,
)


class ClassEntry(NamedTuple):
    """A class name and the mask value or colour that represents it. Entries with one name are one class."""

    name: str
    value: int | None
    color: int | None = None


@dataclass(frozen=True)
class ClassTable:
    entries: tuple[ClassEntry, ...] = ()
    path: Path | None = None
    is_positional: bool = False
    """Whether the source lists only names, so that the values are their indices."""
    has_header: bool = False
    """Whether a known column header precedes a list of names, so that the first name is certainly a class."""
    is_named: bool = True
    """False if the names were generated from class ids."""
    is_exact: bool = False
    """Whether the masks are known to have no artifacts, as when they are rasterised from annotations."""
    is_stored: bool = False
    """Whether it comes from an existing label map, whose values the masks must not redefine."""

    @classmethod
    def from_names(cls, names: Iterable[str]) -> ClassTable:
        """Number ``names`` from 0. LabelMe's lists start with ``__ignore__``, which takes no id."""
        names = list(names)
        names = names[1:] if names[:1] == ["__ignore__"] else names
        return cls(tuple(ClassEntry(name, index) for index, name in enumerate(names)), is_positional=True)

    @classmethod
    def from_label_map(cls, label_map: LabelMap, mask_values: Iterable[int] = ()) -> ClassTable:
        """List the values of ``label_map``, and those of ``mask_values`` that its ranges cover."""
        class_ids = dict(label_map.values)
        for value in mask_values if label_map.ranges else ():
            if (class_id := label_map.get_class_id(value)) is not None:
                class_ids[value] = class_id
        names = [*label_map.classes, IGNORE_NAME]
        entries = (
            ClassEntry(names[class_ids[value]], value)
            for value in sorted(class_ids, key=class_ids.__getitem__)
        )
        return cls(tuple(entries), is_stored=True)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]

    @property
    def class_names(self) -> list[str]:
        """The distinct names that are not ignored."""
        return [name for name in dict.fromkeys(self.names) if not is_ignore_name(name)]

    @property
    def names_by_value(self) -> dict[int, str]:
        return {entry.value: entry.name for entry in self.entries if entry.value is not None}

    @property
    def names_by_color(self) -> dict[int, str]:
        return {entry.color: entry.name for entry in self.entries if entry.color is not None}


def normalize_class_name(name: str) -> str:
    """Remove differences of letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", normalize_name(name)) or name


def is_ignore_name(name: str) -> bool:
    return normalize_class_name(name) in ("ignore", "ignored", "ignorelabel", "ignoreindex", "nodata")


def is_unlabeled_name(name: str) -> bool:
    return normalize_class_name(name) in ("void", "unlabeled", "unlabelled")


def is_background_name(name: str) -> bool:
    return normalize_class_name(name) in ("background", "bg") or is_unlabeled_name(name)


def parse_text_table(text: str, is_spreadsheet: bool) -> ClassTable:
    """Parse a table with or without a header, or a list of names. Raise ValueError if it is neither."""
    lines = [line.strip() for line in text.splitlines() if not _FILLER_LINE.fullmatch(line)]
    delimiter = max("\t;,|:", key=lambda character: sum(character in line for line in lines))
    if any(line.endswith("::") for line in lines):  # CVAT's name:r,g,b:parts:actions
        delimiter = ":"
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader]
    for index, header in enumerate(rows):
        if columns := _find_columns(header):
            body = [row for row in rows[index + 1 :] if row != header and not _is_comment(row)]
            return ClassTable(
                tuple(_parse_row(row, columns, row_index) for row_index, row in enumerate(body))
            )
    lines = [line for line in lines if not line.startswith("#")]
    rows = [row for row in rows if not _is_comment(row)]
    if entries := _parse_headerless(rows, False) or _parse_headerless([line.split() for line in lines], True):
        return ClassTable(entries)
    if len(rows) == 1:
        return ClassTable.from_names(filter(None, rows[0]))
    if any(map(_parse_headerless_row, rows)):
        raise ValueError("it has no known column headers, and not every row has a name and a value")
    if not (is_spreadsheet and any(any(row[1:]) for row in rows)):
        return _parse_list([row[0] for row in rows] if is_spreadsheet else lines)
    indices = [index for index, cell in enumerate(rows[0]) if is_name_header(cell)]
    if len(indices) != 1 or any(parse_value(cell) is not None for row in rows for cell in row):
        raise ValueError("it has several columns, and no known column headers")
    return _parse_list(["".join(row[indices[0] :][:1]) for row in rows])


def _parse_list(lines: list[str]) -> ClassTable:
    """Parse one column, which may have a title and a header."""
    titles = [
        index
        for index, (line, following) in enumerate(pairwise(lines[:4]))
        # Below the first line, "label" may be a class, unless it precedes the background.
        if _TITLE_PATTERN.search(line) or (is_name_header(line) and is_background_name(following))
    ]
    names = lines[titles[-1] + 1 :] if titles else lines
    header_kinds = _classify_header(names[0]) if len(names) > 1 else []
    if not header_kinds:
        has_header = bool(titles and _classify_header(lines[titles[-1]]))
        return replace(ClassTable.from_names(names), has_header=has_header)
    if "name" not in header_kinds and all(parse_value(name) is not None for name in names[1:]):
        return ClassTable(tuple(ClassEntry(name, parse_value(name)) for name in names[1:]))
    # "red" or "grey" above other words is a class.
    is_header = "name" in header_kinds or (
        "value" in header_kinds and not re.fullmatch("(?i)gr[ae]y|no", names[0])
    )
    return replace(ClassTable.from_names(names[is_header:]), has_header=is_header)


def _is_comment(row: Sequence[str]) -> bool:
    return bool(re.match(r"#(\s|#|$)", row[0])) or (row[0].startswith("#") and not any(row[1:]))


def _classify_header(cell: str) -> list[str]:
    key = re.sub(r"\(.*\)|[\W_]", "", cell[:100].casefold())
    return [kind for kind, pattern in _HEADER_PATTERNS.items() if re.fullmatch(pattern, key)]


def is_name_header(cell: str) -> bool:
    return "name" in _classify_header(cell)


def _find_columns(row: list[str]) -> dict[str, int]:
    """Return the index of each kind of column if ``row`` is a header, and otherwise nothing."""
    kinds = list(map(_classify_header, row))
    indices = {
        kind: [index for index in range(len(row)) if kind in kinds[index]] for kind in _HEADER_PATTERNS
    }
    if len(indices["name"]) > 1:  # in "class,name" or "label,name", the first column is the value
        indices["name"].sort(key=lambda index: "name" not in row[index].casefold())
        if not (indices["value"] or indices["color"] or indices["red"]):
            indices["value"] = indices["name"][1:]
    # "Pixel value" is more specific than "id".
    indices["value"].sort(key=lambda index: not re.search("(?i)pixel|value|gr[ae]y", row[index]))
    columns = {kind: candidates[0] for kind, candidates in indices.items() if candidates}
    is_header = "name" in columns and len(columns) > 1 and all(parse_value(cell) is None for cell in row)
    return columns if is_header else {}


def _parse_row(row: list[str], columns: dict[str, int], row_index: int) -> ClassEntry:
    cells = {kind: row[index] if index < len(row) else "" for kind, index in columns.items()}
    if "red" in cells:
        cells["color"] = _join_channels(cells.get(channel, "") for channel in _CHANNELS)
    color = parse_color(cells.get("color", ""))
    if color is None and "color" in cells:
        color = parse_color("#" + cells["color"])
    value = parse_value(cells["value"]) if "value" in cells else None if color is None else row_index
    if not cells["name"] or value is None:
        raise ValueError(f"the row {', '.join(row)[:80]!r} needs a name and an integer or a colour")
    return ClassEntry(cells["name"], value, color)


def _join_channels(channels: Iterable[str]) -> str:
    return ",".join(str(parse_value(channel)) for channel in channels)


def _parse_headerless(rows: list[list[str]], is_space_separated: bool) -> tuple[ClassEntry, ...]:
    """Return the entries if every row below the titles has a name and a value, and otherwise nothing."""
    parsed = list(map(_parse_headerless_row, rows))
    entries = list(filter(None, parsed))
    title_count = len(rows) - len(entries)
    if not entries or title_count > len(entries) or any(parsed[:title_count]):
        return ()
    if is_space_separated:  # "grade 1", "grade 2" are two names, not two values of one class
        has_distinct_names = len({entry.name for entry in entries}) == len(entries)
        if not has_distinct_names or (title_count and entries[0].color is None and entries[0].value != 0):
            return ()
    return tuple(
        entry._replace(value=index) if entry.value is None else entry for index, entry in enumerate(entries)
    )


def _parse_headerless_row(row: list[str]) -> ClassEntry | None:
    """Parse a name with a value, a colour, or a value followed by a colour."""
    numbers = [cell for cell in row if parse_value(cell) is not None]
    name = " ".join(cell for cell in row if cell and parse_value(cell) is None)
    if len(numbers) in (3, 4):
        numbers[-3:] = [_join_channels(numbers[-3:])]
    if not name or len(numbers) not in (1, 2):
        return None
    color = parse_color(numbers[-1])
    if len(numbers) == 2:
        return None if color is None else ClassEntry(name, parse_value(numbers[0]), color)
    value = parse_value(numbers[0]) if color is None else None
    return None if value is None and color is None else ClassEntry(name, value, color)
