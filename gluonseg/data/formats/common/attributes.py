"""Class names for formats that store free-form attributes with each shape."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gluonseg.data.formats.common.base import ImageAnnotation, Shape
from gluonseg.data.formats.common.classes import FOREGROUND, format_class_id, parse_class_name
from gluonseg.data.formats.common.documents import normalize_key

# Attribute names that hold the class, in order of preference.
_CLASS_KEYS = (
    "classname",
    "class",
    "classification",
    "label",
    "labelname",
    "category",
    "categoryname",
    "classid",
    "categoryid",
)
_CLASS_WORDS = re.compile("class|label|categ|type|kind|crop|cover|landuse|species|damage|^(dn|value)$")


def assign_class_names(
    annotations: Sequence[ImageAnnotation], are_user_defined: bool
) -> list[ImageAnnotation]:
    """Name the class of each shape, whose geometry is a pair of its attributes and its actual geometry.

    The class is the attribute with a conventional name, or else the only plausible one. Any attribute is
    plausible if they ``are_user_defined``. If there is none, all shapes are foreground.
    """
    attributes = [shape.geometry[0] for annotation in annotations for shape in annotation.shapes]
    names = iter(_infer_class_names(attributes, are_user_defined))
    return [
        annotation._replace(shapes=[Shape(next(names), shape.geometry[1]) for shape in annotation.shapes])
        for annotation in annotations
    ]


def _infer_class_names(attributes: Sequence[Mapping[str, Any]], are_user_defined: bool) -> list[str]:
    values: dict[str, list[Any]] = {}
    for index, shape_attributes in enumerate(attributes):
        for key, value in shape_attributes.items():
            if (value := _unwrap_value(value)) not in (None, ""):
                key = normalize_key(key)
                if key not in values:
                    values[key] = [None] * len(attributes)
                values[key][index] = value
    if (class_key := _select_class_key(values, are_user_defined)) is None:
        return [FOREGROUND] * len(attributes)
    if missing_count := values[class_key].count(None):
        raise ValueError(
            f"{missing_count} of {len(attributes)} shapes have no value for the attribute {class_key!r}"
        )
    return [_format_value(value) for value in values[class_key]]


def _select_class_key(values: Mapping[str, Sequence[Any]], are_user_defined: bool) -> str | None:
    complete = {key: column for key, column in values.items() if None not in column}
    if keys := [key for key in _CLASS_KEYS if key in values]:
        return max(keys, key=complete.__contains__)
    categorical = [key for key, column in complete.items() if _is_categorical(column)]
    likely = [
        key
        for key, column in complete.items()
        if (_CLASS_WORDS.search(key) and len(set(map(str, column))) > 1)
        or (key == "name" and key in categorical)
    ]
    keys = likely or categorical or list(values) * are_user_defined
    if len(keys) > 1 or (keys and not likely and not are_user_defined):
        raise ValueError(
            f"the attributes {', '.join(map(repr, keys[:10]))} could be the class; rename the right one to "
            "'class', or give every shape the same 'class'"
        )
    return keys[0] if keys else None


def _format_value(value: Any) -> str:
    is_id = isinstance(value, int | float) and not isinstance(value, bool) and value == int(value)
    return format_class_id(int(value)) if is_id else parse_class_name(value)


def _unwrap_value(value: Any) -> Any:
    """Return the name in QuPath's ``{"name": ...}``, or the options that are set in a VIA checkbox."""
    if isinstance(value, dict):
        value = value.get("name") or " + ".join(
            sorted(key for key, is_set in value.items() if is_set is True)
        )
    return value.strip() if isinstance(value, str) else value


def _is_categorical(column: Sequence[Any]) -> bool:
    """Return whether ``column`` holds several strings that repeat, unlike identifiers and constants."""
    strings = [value for value in column if isinstance(value, str)]
    return 2 <= len(set(strings)) <= len(strings) * 3 / 4
