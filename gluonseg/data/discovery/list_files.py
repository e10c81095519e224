"""Recognising and parsing the files that assign images to splits."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gluonseg.data.discovery.directory_names import get_key, get_role
from gluonseg.data.naming import SPLIT_ALIASES, group_by, tokenize_name

TRAINVAL = "trainval"
MAX_BYTES = 1 << 28
MAX_FILES_PER_DIRECTORY = 200
"""A directory with more text files than this has one for each image."""
_TEXT_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", "")
_STRUCTURED_SUFFIXES = (".json", ".yaml", ".yml")
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".npy", ".pkl", ".mat", ".parquet")
_LIST_WORD = re.compile(
    "lists?|filelist|ids?|files?|(file)?names?|splits?|sets?|index|samples|paths|pairs?|df"
)
_OUTPUT_WORD = re.compile(
    "logs?|results?|scores?|metrics|loss(es)?|history|stats|preds?|predictions?|submission|captions|keypoints|info"
)
_SPLIT_CELL_END = re.compile(r"[ _-]?(set|data)?\W*$")
_FILE_NAME_END = re.compile(r"(?<=\.\w{3})\s+|(?<=\.\w{4})\s+")
_MAX_TITLE_ROWS = 5

type Table = list[list[str]]


class SplitList(NamedTuple):
    path: Path
    split: str
    """``train``, ``val``, ``test`` or ``trainval``."""
    rows: Table | None
    """None if the file cannot be interpreted."""
    variant: tuple[str, ...] = ()
    """The other words in the file's name, such as ``aug`` or ``fold 1``."""


def find_split_lists(paths: Sequence[Path]) -> list[SplitList]:
    """Return the possible lists among ``paths``. Whether their rows name images is still open."""
    suffixes = (*_TEXT_SUFFIXES, *_STRUCTURED_SUFFIXES, *_BINARY_SUFFIXES)
    candidates = [path for path in paths if path.suffix.lower() in suffixes]
    # VOC keeps the lists of its other tasks beside these.
    voc_lists = [
        path
        for path in candidates
        if path.parent.name.casefold() == "segmentation" and _parse_split(path.stem)
    ]
    lists = []
    for members in group_by(voc_lists or candidates, lambda path: (path.parent, path.suffix)).values():
        if len(members) > MAX_FILES_PER_DIRECTORY:
            members = [path for path in members if not re.search(r"\d", path.stem)][:MAX_FILES_PER_DIRECTORY]
        for path in members:
            lists += _read_lists(path)
    return lists


def read_names(path: Path) -> list[str]:
    """Return the first cell of each row of a list."""
    return [row[0] for row in _read_table(path)]


def iterate_columns(rows: Table) -> Iterator[list[str]]:
    """Yield each way to read ``rows`` as a column of names. A name may contain spaces or commas."""
    yield from _transpose(rows)
    if len(rows) == 1:
        yield [cell for cell in rows[0] if cell] or [""]
    if any(row[1:] for row in rows):
        yield [",".join(row) for row in rows]
    if any(" " in row[0] for row in rows):
        yield from _transpose([_FILE_NAME_END.split(row[0]) for row in rows])
        yield from _transpose([row[0].split() for row in rows])
        if len(rows) == 1:
            yield rows[0][0].split()


def _transpose(rows: Table) -> Iterator[list[str]]:
    return map(list, islice(zip_longest(*rows, fillvalue=""), 32))


def _parse_split(name: str) -> str | None:
    splits = {"train", "val", "test"}.intersection(tokenize_name(name))
    return TRAINVAL if splits == {"train", "val"} else splits.pop() if len(splits) == 1 else None


def _read_lists(path: Path) -> list[SplitList]:
    suffix, split = path.suffix.lower(), _parse_split(path.stem)
    variant = tuple(word for word in get_key(path.stem) if not _LIST_WORD.fullmatch(word))
    has_list_word = any(map(_LIST_WORD.fullmatch, tokenize_name(path.stem)))
    if not split and has_list_word and not variant:
        split = _parse_split(path.parent.name)  # As in `splits/val/list.txt`.
    if not (split or has_list_word or suffix in (".csv", ".tsv")) or not path.is_file():
        return []
    if any(map(_OUTPUT_WORD.fullmatch, variant)):
        return []
    if suffix in _BINARY_SUFFIXES or path.stat().st_size > MAX_BYTES:
        return [SplitList(path, split, None, variant)] if split else []
    if suffix in _STRUCTURED_SUFFIXES:
        return list(_parse_document(path, _read_document(path), split, variant))
    rows = _read_table(path)
    if tables := _group_by_split_column(rows) or _group_by_split_column(
        [" ".join(row).split() for row in rows]
    ):
        return [SplitList(path, name, table) for name, table in tables.items()]
    if not split and rows[1:] and {"split", "subset", "partition"}.intersection(map(str.casefold, rows[0])):
        return [SplitList(path, "val", None)]  # The column holds codes of unknown meaning.
    return [SplitList(path, split, rows, variant)] if split and rows else []


def _read_table(path: Path) -> Table:
    text = path.read_text("utf-8-sig", "surrogateescape")
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    delimiter = max("\t;,|", key=text.count)
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # A cell is too long, as run lengths are.
        rows = [line.split(delimiter) for line in lines]
    rows = [[cell.strip().strip("'") for cell in row] for row in rows]
    return [row for row in rows if any(row)]


def _group_by_split_column(rows: Table) -> dict[str, Table]:
    """Return the rows of each split if a column holds split names, or true and false under ``is_valid``."""
    if not any(row[1:] for row in rows):
        return {}
    for column in _transpose(rows):
        aliases = SPLIT_ALIASES
        if flag := re.fullmatch(r"is[ _]?(\w+)", column[0].casefold()):
            if (split := SPLIT_ALIASES.get(flag[1])) is None:
                continue
            other = "val" if split == "train" else "train"
            aliases = {"true": split, "1": split, "false": other, "0": other}
        splits = [aliases.get(_SPLIT_CELL_END.sub("", cell.casefold())) for cell in column]
        counts = Counter(split for cell, split in zip(column, splits, strict=True) if cell)
        if (
            counts.pop(None, 0) <= min(counts.total(), max(_MAX_TITLE_ROWS, len(rows) // 2))
            and counts.total() > 1
        ):
            groups = group_by(zip(splits, rows, strict=True), lambda pair: pair[0])
            return {split: [row for _, row in pairs] for split, pairs in groups.items() if split}
    return {}


def _read_document(path: Path) -> Any:
    try:
        return (json.loads if path.suffix.lower() == ".json" else yaml.safe_load)(path.read_bytes())
    except ValueError, RecursionError, yaml.YAMLError:
        return None


def _parse_document(
    path: Path, document: Any, split: str | None, variant: tuple[str, ...]
) -> Iterator[SplitList]:
    """Yield the lists in an array of names, a mapping from splits to arrays, or an array of folds."""
    if isinstance(document, list) and split:
        yield SplitList(path, split, list(map(_get_cells, document)), variant)
        return
    for fold in document[:10] if isinstance(document, list) else [document]:
        if not isinstance(fold, dict):
            continue
        if tables := _group_by_split_column([_get_cells(list(pair)) for pair in fold.items()]):
            yield from (SplitList(path, name, table) for name, table in tables.items())
        for key, value in fold.items():
            is_name_list = get_role(str(key)) == "images" or _LIST_WORD.fullmatch(str(key))
            key_split = _parse_split(str(key)) or (split if is_name_list else None)
            if isinstance(value, list) and value and key_split:
                yield SplitList(path, key_split, list(map(_get_cells, value)), variant if split else ())


def _get_cells(entry: Any) -> list[str]:
    values = entry.values() if isinstance(entry, dict) else entry if isinstance(entry, list) else [entry]
    return [str(value) for value in islice(values, 32) if isinstance(value, str | int)] or [""]
