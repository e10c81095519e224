"""The mapping from mask values to class ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gluonseg.data.labels.edges import fill_from_nearest, find_blended_pixels
from gluonseg.data.labels.palettes import create_default_palette
from gluonseg.data.readers.mask_values import COLOR_FLAG, Color, format_value, parse_value, unpack_color
from gluonseg.data.readers.masks import IGNORE, Mask
from gluonseg.errors import UserError
from gluonseg.options import format_option

MAX_CLASSES = 4096
STRAY_RULES = ("error", "ignore", "nearest")
WILDCARD = range(-(2**31), 2**31)
_COLOR_TOLERANCE = 24  # JPEG's chroma subsampling shifts colours by about this Euclidean distance


def parse_range(text: str) -> range | None:
    """Return the mask values that ``1-8`` or ``*`` selects, or None for any other text."""
    if match := re.fullmatch(r"(\d{1,8}) *- *(\d{1,8})", text):
        return range(int(match[1]), int(match[2]) + 1)
    return WILDCARD if text == "*" else None


def format_range(values: range) -> str:
    return "*" if values == WILDCARD else f"{values.start}-{values.stop - 1}"


class NearestValues(NamedTuple):
    values: np.ndarray
    is_close: np.ndarray
    """Whether the distance is small compared with the distance between the label map's own values."""


@dataclass(frozen=True)
class LabelMap:
    """Class names and colours, and the class id of each mask value (-1 to ignore it)."""

    classes: tuple[str, ...]
    palette: tuple[Color, ...]
    values: tuple[tuple[int, int], ...]
    """(value, class id) pairs. A class is encoded as its first value."""
    named: bool = True
    """False if the class names were generated because there was no class table."""
    by_colour: bool = False
    """Whether a palette mask is read by its colours instead of its indices."""
    stray: str = "error"
    """How a value with no class is handled: one of ``STRAY_RULES``."""
    ranges: tuple[tuple[range, int], ...] = ()
    """(values, class id) pairs for what ``values`` does not list. The first match applies."""
    blended_edges: bool = False
    """Whether pixels that interpolate between two regions are stray, even if their value has a class."""

    @classmethod
    def of_classes(cls, names: Sequence[str], palette: Sequence[Color] | None = None) -> LabelMap:
        """Return the map for masks of class ids, in which 255 (65535 from 256 classes up) is ignored."""
        values = [(class_id, class_id) for class_id in range(len(names))]
        values.append((255 if len(names) < 256 else 65535, IGNORE))
        return cls(tuple(names), tuple(palette or create_default_palette(len(names))), tuple(values))

    @cached_property
    def _class_ids(self) -> dict[int, int]:
        return {IGNORE: IGNORE} | dict(self.values)  # readers return nodata as IGNORE

    def get_class_id(self, value: int) -> int | None:
        """Return the class id of ``value``, -1 if it is ignored, or None if it is stray."""
        if value in self._class_ids:
            return self._class_ids[value]
        return next((class_id for values, class_id in self.ranges if value in values), None)

    def find_nearest_values(self, values: Sequence[int]) -> NearestValues:
        """Return the nearest listed value, by RGB distance, to each of ``values``."""
        from scipy.spatial import KDTree

        listed = np.array([value for value, _ in self.values if value >= 0] or [IGNORE])
        tree = KDTree([unpack_color(value) for value in listed.tolist()])
        gaps = tree.query(tree.data, k=2)[0][:, 1]
        tolerances = gaps / 4
        if listed.max() >= COLOR_FLAG:
            tolerances = np.maximum(tolerances, np.minimum(gaps / 2, _COLOR_TOLERANCE))
        distances, indices = tree.query(np.reshape([unpack_color(value) for value in values], (-1, 3)))
        return NearestValues(listed[indices], distances <= tolerances[indices])

    def decode(self, mask: Mask, source: object = "A mask") -> np.ndarray:
        """Return HxW int16 class ids. ``source`` names the mask in errors."""
        run_values, run_lengths = mask.encode_runs()
        values, run_indices = np.unique(run_values, return_inverse=True)
        if self.by_colour and mask.palette_values is not None:
            values = mask.palette_values[values]

        def expand(per_value: np.ndarray) -> np.ndarray:
            return np.repeat(per_value[run_indices], run_lengths).reshape(mask.values.shape)

        is_stray = np.array([self.get_class_id(value) is None for value in values.tolist()])
        if is_stray.any() and self.stray == "error":
            raise UserError(
                f"{source} holds values that belong to no class: "
                f"{', '.join(map(format_value, values[is_stray][:8].tolist()))}. "
                f"Assign them with {format_option('label_map')} or {format_option('ignore')}."
            )
        is_distant = np.zeros_like(is_stray)
        if is_stray.any() and self.stray == "nearest":
            nearest = self.find_nearest_values(values[is_stray].tolist())
            values = values.astype(np.int64)
            values[is_stray] = nearest.values
            # A blend of two values can be nearest to a third, so its neighbours decide instead.
            is_distant[is_stray] = ~nearest.is_close & (len(self.values) > 2)
        class_ids = map(self.get_class_id, values.tolist())
        labels = expand(np.array([IGNORE if index is None else index for index in class_ids], np.int16))
        if not (self.blended_edges or is_distant.any()):
            return labels
        is_unreliable = expand(is_distant)
        if self.blended_edges:
            is_unreliable |= find_blended_pixels(expand(values.astype(np.int32)))
        if self.stray == "nearest":
            return fill_from_nearest(labels, is_unreliable)
        return np.where(is_unreliable, np.int16(IGNORE), labels)

    def encode(self, labels: np.ndarray) -> Image.Image:
        """Return class ids as a mask in the data set's own values or colours."""
        first_values = {class_id: value for value, class_id in reversed(self.values) if value >= 0}
        unused_value = next(value for value in (*range(255, -1, -1), 65535) if value not in self._class_ids)
        values = [first_values.get(index, unused_value) for index in (*range(len(self.classes)), IGNORE)]
        if max(values) >= COLOR_FLAG:
            return Image.fromarray(np.array([unpack_color(value) for value in values], np.uint8)[labels])
        dtype = np.uint8 if max(values) < 2**8 else np.uint16 if max(values) < 2**16 else np.int32
        return Image.fromarray(np.array(values, dtype)[labels])

    def format_values(self, class_id: int) -> list[str]:
        """Return the values and ranges of a class in the syntax of the ``label_map`` option."""
        ranges = [values for values, index in self.ranges if index == class_id]
        return [
            format_value(value)
            for value, index in self.values
            if index == class_id and not any(value in values for values in ranges)
        ] + list(map(format_range, ranges))

    def describe(self) -> str:
        count = len(self.classes)
        parts = [
            "..." if index is None else f"{'/'.join(self.format_values(index))} = {self.classes[index]}"
            for index in (range(count) if count <= 24 else (0, 1, 2, None, count - 1))
        ]
        clauses = [f"{count} classes: {', '.join(parts)}"]
        if ignored_values := self.format_values(IGNORE):
            clauses.append(f"ignored: {', '.join(ignored_values)}")
        if self.stray != "error":
            subject = "other values and blended edges" if self.blended_edges else "other values"
            clauses.append(
                f"{subject} {'are ignored' if self.stray == 'ignore' else 'take the nearest class'}"
            )
        return "; ".join(clauses)

    def to_dict(self) -> dict[str, Any]:
        # Resuming compares this with a checkpoint's, so a field that was added later is omitted when unset.
        return {
            "classes": list(self.classes),
            "palette": [list(color) for color in self.palette],
            "values": [[format_value(value), class_id] for value, class_id in self.values]
            + [[format_range(values), class_id] for values, class_id in self.ranges],
            "named": self.named,
            "by_colour": self.by_colour,
            "stray": self.stray,
        } | ({"blended_edges": True} if self.blended_edges else {})

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> LabelMap:
        try:
            return cls._parse_dict(stored)
        except KeyError as error:
            raise UserError(f"Invalid label map: the key {error} is missing.") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise UserError(f"Invalid label map: {error}.") from error

    @classmethod
    def _parse_dict(cls, stored: dict[str, Any]) -> LabelMap:
        classes = tuple(map(str, stored["classes"]))
        palette = tuple((red, green, blue) for red, green, blue in map(bytes, map(list, stored["palette"])))
        if not classes:
            raise ValueError("classes is empty")
        if len(palette) != len(classes):
            raise ValueError(f"palette has {len(palette)} entries, expected {len(classes)}")
        if stored["stray"] not in STRAY_RULES:
            raise ValueError(f"stray={stored['stray']!r} must be one of {', '.join(STRAY_RULES)}")
        values, ranges = [], []
        for text, class_id in stored["values"]:
            if not IGNORE <= int(class_id) < len(classes):
                raise ValueError(f"class id {class_id} must be from -1 to {len(classes) - 1}")
            if (value := parse_value(text)) is not None:
                values.append((value, int(class_id)))
            elif value_range := parse_range(text):
                ranges.append((value_range, int(class_id)))
            else:
                raise ValueError(f"{text!r} is not a mask value")
        flags = stored["named"], stored["by_colour"], stored["stray"]
        return cls(classes, palette, tuple(values), *flags, tuple(ranges), bool(stored.get("blended_edges")))
