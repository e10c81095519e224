"""Reading a class table from a file: plain text, or the JSON or YAML metadata of another tool."""

import csv
import json
import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Any

from gluonseg.data.labels.class_tables import IGNORE_NAME, ClassEntry, ClassTable, parse_text_table
from gluonseg.data.labels.label_map import MAX_CLASSES
from gluonseg.data.readers.mask_values import parse_color, parse_value
from gluonseg.errors import UserError
from gluonseg.options import format_option

MAX_FILE_SIZE = 1 << 20
_TEXT_TABLE_NAME = re.compile(
    r"_?((label_)?class(es|[ _-]?(dict|names?|ids|labels|list|map(ping)?|colou?rs))(_seg)?"
    r"|label(s|[ _-]?(map(ping)?|names|colou?rs)))\.(csv|tsv|txt|names)",
    re.I,
)
_METADATA_NAME = re.compile(r"(data|dataset)\.ya?ml|(dataset|dataset_meta|id2label|label2id)\.json", re.I)
# In order of preference: Ultralytics, Datumaro, transformers (two), nnU-Net and Mapillary Vistas, others.
_CLASS_KEYS = ("names", "label_map", "id2label", "label2id", "labels", "classes", "categories")


def is_structured_file(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".yaml", ".yml")


def is_text_table(path: Path) -> bool:
    return bool(_TEXT_TABLE_NAME.fullmatch(path.name))


def is_metadata_file(path: Path) -> bool:
    return bool(_METADATA_NAME.fullmatch(path.name))


def read_class_table(path: Path, is_optional: bool = False) -> ClassTable:
    """Read a class table. If ``is_optional``, metadata that lists no classes gives an empty one."""
    suffix = path.suffix.lower()
    is_metadata = is_structured_file(path)
    try:
        # nnU-Net's dataset.json also lists every training file.
        size_limit = MAX_FILE_SIZE * (64 if suffix == ".json" else 1)
        if path.stat().st_size > size_limit:
            raise ValueError(f"it is larger than the limit of {size_limit >> 20} MB")
        text = unicodedata.normalize("NFC", path.read_text("utf-8-sig"))
        if "\0" in text:
            raise UnicodeError
        if is_metadata:
            table = _parse_metadata(json.loads(text) if suffix == ".json" else _load_yaml(text), path)
        else:
            table = parse_text_table(text, is_spreadsheet=suffix in (".csv", ".tsv"))
        if table.entries or not (is_optional and is_metadata):
            _validate_entries(table.entries)
    except UnicodeError:
        raise UserError(f"The class table {path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError, csv.Error) as error:
        layout = "" if is_metadata else " as one name per line, or as columns headed id,name or name,r,g,b"
        raise UserError(
            f"The class table {path} cannot be read: {error}. Write it again{layout}, or pass the class "
            f"names with {format_option('classes')}."
        ) from error
    return replace(table, path=path)


def _validate_entries(entries: tuple[ClassEntry, ...]) -> None:
    if not 0 < len(entries) <= MAX_CLASSES:
        raise ValueError(f"it lists {len(entries)} classes, expected 1 to {MAX_CLASSES}")
    names: dict[int | None, str] = {}
    for entry in entries:
        if not entry.name or "\n" in entry.name:
            raise ValueError(f"the class name {entry.name[:80]!r} is empty or spans several lines")
        if (name := names.setdefault(entry.value, entry.name)) != entry.name:
            raise ValueError(f"the value {entry.value} is both {name!r} and {entry.name!r}")


def _load_yaml(text: str) -> Any:
    """BaseLoader constructs no objects, and keeps class names such as ``no`` and ``on`` as strings."""
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def _parse_metadata(document: Any, path: Path) -> ClassTable:
    fields = {key.lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    classes = next((fields[key] for key in _CLASS_KEYS if isinstance(fields.get(key), list | dict)), None)
    if classes is None and not path.stem.lower().startswith("data"):
        classes = document  # the whole file is the table
    if isinstance(classes, dict):
        table = ClassTable(_parse_mapping(classes))
    elif isinstance(classes, list) and classes and all(isinstance(item, dict) for item in classes):
        table = ClassTable(tuple(_parse_record(record, index) for index, record in enumerate(classes)))
    else:
        table = ClassTable.from_names(map(_parse_name, classes if isinstance(classes, list) else ()))
    if isinstance(colors := fields.get("segmentation_colors"), list) and colors:  # Datumaro
        if len(colors) != len(table.entries):
            raise ValueError(f"segmentation_colors has {len(colors)} entries, expected {len(table.entries)}")
        entries = zip(table.entries, map(_parse_color, colors), strict=True)
        table = ClassTable(tuple(entry._replace(color=color) for entry, color in entries))
    if isinstance(mapping := fields.get("label_mapping"), dict):  # Ultralytics: mask value to class id
        names = {str(value): name for value, name in table.names_by_value.items()}
        order = {class_id: index for index, class_id in enumerate(names)}
        pairs = sorted(
            ((_parse_name(v), k) for k, v in mapping.items()), key=lambda pair: order.get(pair[0], -1)
        )
        table = ClassTable(
            tuple(ClassEntry(names.get(class_id, IGNORE_NAME), _parse_id(value)) for class_id, value in pairs)
        )
    ignored = next((fields[key] for key in ("ignore_index", "ignore_label") if key in fields), None)
    if table.entries and isinstance(ignored, str | int) and (value := parse_value(str(ignored))) is not None:
        kept = (entry for entry in table.entries if entry.value != value)
        table = ClassTable((*kept, ClassEntry(IGNORE_NAME, value)))
    return table


def _parse_mapping(classes: dict[str, Any]) -> tuple[ClassEntry, ...]:
    """Parse name-to-colour pairs, or else id-to-name or name-to-id pairs, which are sorted by id."""
    if all(
        (isinstance(value, list) and len(value) == 3) or _format_scalar(value)[:1] == "#"
        for value in classes.values()
    ):
        colors = enumerate(classes.items())
        return tuple(
            ClassEntry(_parse_name(name), index, _parse_color(color)) for index, (name, color) in colors
        )
    if all(parse_value(key) is not None and isinstance(name, str) for key, name in classes.items()):
        names = [(_parse_id(key), _parse_name(name)) for key, name in classes.items()]
    else:
        ids = {name: value if isinstance(value, list) else [value] for name, value in classes.items()}
        # nnU-Net's regions are nested lists of ids. An id takes the name of the smallest region that has it.
        sizes: dict[int, int] = {}
        names = []
        for name in sorted(ids, key=lambda name: len(ids[name])):
            for value in map(_parse_id, ids[name][:MAX_CLASSES]):
                if sizes.setdefault(value, len(ids[name])) == len(ids[name]):
                    names.append((value, _parse_name(name)))
            if len(names) > MAX_CLASSES or len(ids) > MAX_CLASSES:
                raise ValueError(f"it lists more than {MAX_CLASSES} classes")
    return tuple(ClassEntry(name, value) for value, name in sorted(names))


def _parse_record(record: dict[str, Any], index: int) -> ClassEntry:
    name = next((record[key] for key in ("name", "title", "label") if key in record), None)
    color = _parse_color(record["color"]) if "color" in record else None
    return ClassEntry(_parse_name(name), _parse_id(record.get("id", index)), color)


def _format_scalar(value: Any) -> str:
    """Containers are never formatted, because YAML aliases can nest them exponentially."""
    return str(value).strip() if isinstance(value, str | int | float) else f"<{type(value).__name__}>"


def _parse_name(value: Any) -> str:
    if not isinstance(value, str | int) or not _format_scalar(value):
        raise ValueError(f"{_format_scalar(value)!r} is not a class name")
    return _format_scalar(value)


def _parse_id(value: Any) -> int:
    if (class_id := parse_value(_format_scalar(value))) is None:
        raise ValueError(f"{_format_scalar(value)[:80]!r} is not a mask value")
    return class_id


def _parse_color(value: Any) -> int:
    text = (
        ",".join(_format_scalar(channel).removesuffix(".0") for channel in value[:4])
        if isinstance(value, list)
        else _format_scalar(value)
    )
    if (color := parse_color(text)) is None:
        raise ValueError(f"{text[:80]!r} is not an RGB colour")
    return color
