"""Selecting a data set's class table from the options, its files and its annotations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.formats import AnnotationClasses
from gluonseg.data.labels.class_files import is_metadata_file, is_text_table, read_class_table
from gluonseg.data.labels.class_tables import (
    IGNORE_NAME,
    ClassEntry,
    ClassTable,
    is_background_name,
    is_ignore_name,
    normalize_class_name,
)
from gluonseg.data.labels.label_map import MAX_CLASSES, LabelMap
from gluonseg.data.labels.options import LabelOptions
from gluonseg.data.naming import group_by
from gluonseg.data.readers.mask_values import COLOR_FLAG, format_value
from gluonseg.data.readers.masks import IGNORE, VOID_VALUES, Mask, MaskSource
from gluonseg.errors import UserError
from gluonseg.options import format_option


@dataclass(frozen=True)
class RenumberedMask:
    """A mask that has its own class table, read in the class ids of the whole data set."""

    source: MaskSource
    table: ClassTable
    class_ids: Mapping[str, int]

    @property
    def path(self) -> Path:
        return self.source.path

    def read(self) -> Mask:
        mask = self.source.read()
        run_values, run_lengths = mask.encode_runs()
        values, indices = np.unique(run_values, return_inverse=True)
        colors = values if mask.palette_values is None else mask.palette_values[values]
        names = self.table.names_by_color
        if set(colors.tolist()) - {IGNORE} <= set(names) or values[-1] >= COLOR_FLAG:
            values = colors
        else:
            names = self.table.names_by_value
        if unknown := set(values.tolist()) - set(names) - VOID_VALUES:
            raise UserError(
                f"{self.path} holds values that {self.table.path} does not list: "
                f"{', '.join(map(format_value, sorted(unknown)[:8]))}."
            )
        class_ids = [self.class_ids[names[value]] if value in names else IGNORE for value in values.tolist()]
        labels = np.repeat(np.array(class_ids, np.int16)[indices], run_lengths).reshape(mask.values.shape)
        return Mask(labels, has_orientation=mask.has_orientation)


def resolve_class_table(
    masks: Sequence[MaskSource],
    options: LabelOptions,
    root: Path = Path(),
    files: Sequence[Path] = (),
    annotation_classes: AnnotationClasses | None = None,
    preset: LabelMap | None = None,
) -> tuple[ClassTable, list[MaskSource]]:
    """Return the class table, which is empty if nothing names the classes, and ``masks`` in its values.

    ``preset`` is the label map of a named data set.
    """
    selected = _read_classes_option(options, root)
    if annotation_classes:
        table = selected if selected.entries else _merge_tables(_read_tables(files, with_metadata=False))
        return _number_annotations(masks, annotation_classes, table, options, preset)
    try:
        tables = _read_tables(files, with_metadata=True)
    except UserError:
        if not selected.entries:
            raise
        tables = []
    if len(tables) > 1 and _find_conflict(tables) and (scoped := _find_scoped_tables(masks, tables)):
        names = sorted({name for table in tables for name in table.names})
        _require_listed(names, selected, options, "The directories' class tables")
        longest = max(tables, key=lambda table: len(table.entries))
        first = selected.names or [name for name in longest.names[:1] if is_background_name(name)]
        table, class_ids = _number_classes([*first, *longest.names, *names])
        return table, [RenumberedMask(mask, own, class_ids) for mask, own in zip(masks, scoped, strict=True)]
    return selected if selected.entries else _merge_tables(tables), list(masks)


def _read_classes_option(options: LabelOptions, root: Path) -> ClassTable:
    names = options.parse_classes()
    if len(names) != 1:
        return ClassTable.from_names(names)
    for path in (Path(names[0]).expanduser(), root / names[0]):
        if path.is_file():
            return read_class_table(path)
    if "," not in names[0] and ("/" in names[0] or Path(names[0]).suffix):
        raise UserError(
            f"{format_option('classes', names[0])}: no such file. Pass a class table or class names."
        )
    return ClassTable.from_names(filter(None, map(str.strip, names[0].split(","))))


def _read_tables(files: Sequence[Path], with_metadata: bool) -> list[ClassTable]:
    """Read the text tables among ``files``, or the metadata files if there are none."""
    paths = list(filter(is_text_table, files)) or list(
        filter(is_metadata_file, files if with_metadata else ())
    )
    return [table for path in paths if (table := read_class_table(path, is_optional=True)).entries]


def _get_most_complete(tables: Sequence[ClassTable]) -> ClassTable:
    return max(tables, key=lambda table: (len(table.entries), table.entries[0].color is not None))


def _find_conflict(tables: Sequence[ClassTable]) -> ClassTable | None:
    """Return a table with an entry that the most complete table lacks."""
    entries = {
        (normalize_class_name(entry.name), value)
        for entry in _get_most_complete(tables).entries
        for value in (entry.value, entry.color)
    }
    for table in tables:
        for name, value, color in table.entries:
            if (normalize_class_name(name), value if color is None else color) not in entries:
                return table
    return None


def _merge_tables(tables: Sequence[ClassTable]) -> ClassTable:
    if not tables:
        return ClassTable()
    if conflict := _find_conflict(tables):
        raise UserError(
            f"The class tables {_get_most_complete(tables).path} and {conflict.path} disagree. Put each in "
            "the directory of the masks that it describes or, if one describes all masks, pass its path with "
            f"{format_option('classes')}."
        )
    return _get_most_complete(tables)


def _find_scoped_tables(masks: Sequence[MaskSource], tables: Sequence[ClassTable]) -> list[ClassTable]:
    """Return the table in the nearest directory above each mask, or nothing if that leaves any ambiguity."""
    by_directory = group_by(tables, lambda table: table.path and table.path.parent)
    scoped = []
    for mask in masks:
        nearest = next((by_directory[parent] for parent in mask.path.parents if parent in by_directory), None)
        if not nearest or (len(nearest) > 1 and _find_conflict(nearest)):
            return []
        scoped.append(_get_most_complete(nearest))
    return scoped if len({table.path for table in scoped}) > 1 else []


def _number_annotations(
    masks: Sequence[Any],
    classes: AnnotationClasses,
    table: ClassTable,
    options: LabelOptions,
    preset: LabelMap | None,
) -> tuple[ClassTable, list[MaskSource]]:
    """Number the background first, then the classes of ``table`` or ``preset``, then any others."""
    background = list(classes.names[: classes.has_background])
    names = {name: name for name in classes.names}
    if table.entries and not classes.is_named:
        generated = classes.names[len(background) :]
        listed = [name for name in table.class_names if not is_background_name(name)]
        if len(listed) != len(generated):
            raise UserError(
                f"The annotations have {len(generated)} class ids ({', '.join(generated[:20])}), but "
                f"{table.path or format_option('classes')} names {len(listed)}. List one name for each id."
            )
        names.update(zip(generated, listed, strict=True))
    _require_listed(list(names.values())[len(background) :], table, options, "The annotations")
    ignored = {
        *options.parse_ignore(),
        *(old for old, new in options.parse_label_map() if is_ignore_name(new)),
    }
    classes.require_outlines(lambda name: normalize_class_name(name) in map(normalize_class_name, ignored))
    order = table.names or (preset.classes if preset else ())
    numbered, class_ids = _number_classes([*background, *order, *names.values()])
    values = {name: class_ids[names[name]] for name in classes.names}
    is_named = classes.is_named or bool(table.entries)
    return replace(numbered, is_named=is_named), [mask.with_values(values) for mask in masks]


def _require_listed(names: Iterable[str], table: ClassTable, options: LabelOptions, subject: str) -> None:
    """Raise UserError for each of ``names`` that neither a non-empty ``table`` nor an option refers to."""
    listed = {"background", *map(normalize_class_name, [*table.names, *options.get_selectors()])}
    unlisted = [
        name for name in names if normalize_class_name(name) not in listed and not is_ignore_name(name)
    ]
    if table.entries and unlisted:
        raise UserError(
            f"{subject} use labels that the class table lacks: {', '.join(map(repr, unlisted[:20]))}. "
            f"Add them to it, or pass {format_option('label_map', ['LABEL=CLASS'])} or "
            f"{format_option('ignore', ['LABEL'])}."
        )


def _number_classes(names: Sequence[str]) -> tuple[ClassTable, dict[str, int]]:
    """Return a table of the distinct ``names`` in order, and the value of every spelling."""
    spellings = group_by((name for name in names if not is_ignore_name(name)), normalize_class_name)
    if len(spellings) > MAX_CLASSES:
        raise UserError(
            f"The labels have {len(spellings)} classes, which exceeds the limit of {MAX_CLASSES}."
        )
    values = dict.fromkeys(filter(is_ignore_name, names), 255 if len(spellings) < 256 else IGNORE)
    entries = [ClassEntry(group[0], index) for index, group in enumerate(spellings.values())]
    entries += [ClassEntry(IGNORE_NAME, value) for value in set(values.values())]
    values |= {name: index for index, group in enumerate(spellings.values()) for name in group}
    return ClassTable(tuple(entries), is_exact=True), values
