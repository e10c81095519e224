"""The options that override the inferred meaning of mask values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from gluonseg.data.labels.class_tables import IGNORE_NAME, is_ignore_name
from gluonseg.data.labels.label_map import STRAY_RULES, WILDCARD, parse_range
from gluonseg.data.readers.mask_values import parse_color, parse_value
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.options import format_option, option

_GROUP = "mask values"


class Overrides(NamedTuple):
    """The entries of ``label_map`` and ``ignore`` by kind of selector. Each target is a class name or id."""

    values: dict[int, str]
    ranges: list[tuple[range, str]]
    names: list[tuple[str, str]]
    default_name: str | None
    """The target of ``*``."""
    ordered: list[tuple[int | range, str]]
    """``values`` and ``ranges`` in the order given, which is the class order."""

    @property
    def names_classes(self) -> bool:
        """Whether a value is assigned to a class, so that the entries can replace a class table."""
        targets = [name for _, name in self.ordered] + [self.default_name or IGNORE_NAME]
        return not all(map(is_ignore_name, targets))

    @property
    def all_ranges(self) -> list[tuple[range, str]]:
        """``ranges``, followed by ``*`` if it is given."""
        return self.ranges + ([] if self.default_name is None else [(WILDCARD, self.default_name)])

    def expand(self, mask_values: Sequence[int]) -> dict[int, str]:
        """Return ``values``, with each range's first value and its members of ``mask_values``."""
        targets: dict[int, str] = {}
        for selector, name in self.ordered:
            members = (
                [selector]
                if isinstance(selector, int)
                else [selector.start, *(v for v in mask_values if v in selector)]
            )
            targets |= {value: self.values.get(value, name) for value in members if value not in targets}
        return targets


@dataclass(frozen=True)
class LabelOptions:
    """How mask values map to classes."""

    classes: tuple[str, ...] = option(
        (), "class names in id order, or the path of a class table", group=_GROUP
    )
    ignore: tuple[str, ...] = option(
        (), "mask values, ranges, colours or class names to exclude from loss and scores", group=_GROUP
    )
    label_map: tuple[str, ...] = option(
        (),
        "the class of mask values, such as 0=road 1-8=person '#ff0000=ignore' '*=other'",
        group=_GROUP,
    )
    instance_masks: bool | None = option(
        None,
        "whether each non-zero mask value is one object of a single foreground class "
        "(default: no, and masks that look so are an error)",
        group=_GROUP,
    )
    exact_masks: bool = option(
        False, "treat every mask value as drawn on purpose, even if it looks like an artifact", group=_GROUP
    )
    stray: str = option(
        "error", "how to handle mask values that belong to no class", STRAY_RULES, group=_GROUP
    )
    palette_masks: str = option(
        "auto", "whether to read palette masks by index or colour", ("auto", "index", "colour"), group=_GROUP
    )

    def validate(self) -> None:
        """Raise UserError if a field, of a subclass too, is not one of its declared choices."""
        for field in fields(self):
            choices, value = field.metadata.get("choices"), getattr(self, field.name)
            if choices and isinstance(value, str) and value not in choices:
                raise create_unknown_name_error(format_option(field.name), value, choices)

    def parse_classes(self) -> list[str]:
        return _to_strings(self.classes)

    def parse_ignore(self) -> list[str]:
        """Return the selectors of ``ignore``. Commas separate them, except in an RGB colour."""
        return [
            selector.strip()
            for text in _to_strings(self.ignore)
            for selector in ([text] if parse_color(text) is not None else text.split(","))
        ]

    def parse_label_map(self) -> list[tuple[str, str]]:
        """Return the (selector, class) pairs of ``label_map``."""
        pairs = []
        for text in _to_strings(self.label_map):
            matches = list(re.finditer(r"([^=]+)=([^=,]+)(?:,|$)", text))
            if not matches or "".join(match[0] for match in matches) != text:
                raise UserError(
                    f"{format_option('label_map')} takes VALUE=CLASS entries, such as 0=background or "
                    f"1-8=person, but got {text!r}."
                )
            pairs += [(match[1].strip(), match[2].strip()) for match in matches]
        return pairs

    def parse_overrides(self) -> Overrides:
        overrides = Overrides({}, [], [], None, [])
        for selector, name in [
            *self.parse_label_map(),
            *((text, IGNORE_NAME) for text in self.parse_ignore()),
        ]:
            name = IGNORE_NAME if name == "-1" else name
            value, values = parse_value(selector), parse_range(selector)
            if value is not None:
                overrides.values[value] = name
                overrides.ordered.append((value, name))
            elif values is None:
                overrides.names.append((selector, name))
            elif values == WILDCARD:
                overrides = overrides._replace(default_name=name)
            elif not values or any(
                values[0] <= other[-1] and other[0] <= values[-1] for other, _ in overrides.ranges
            ):
                raise UserError(
                    f"The range {selector} of {format_option('label_map')} or {format_option('ignore')} must "
                    "be ascending and must not overlap another."
                )
            else:
                overrides.ranges.append((values, name))
                overrides.ordered.append((values, name))
        return overrides

    def get_selectors(self) -> list[str]:
        """Return the values, ranges and names that ``ignore`` and ``label_map`` refer to."""
        return [*self.parse_ignore(), *(selector for selector, _ in self.parse_label_map())]


def _to_strings(value: Any) -> list[str]:
    """Normalise a list option, which Python callers may pass as a scalar, numbers or a dict."""
    if isinstance(value, dict):
        return [f"{selector}={name}" for selector, name in value.items()]
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value]) if item is not None]
