"""Flags from the dataclasses that declare the options."""

import annotationlib
import argparse
import dataclasses
import types
import typing
from typing import Any

from gluonseg.options import format_flag


def add_options(parser: argparse.ArgumentParser, options: type) -> None:
    """Add a flag for each field, inherited ones last. A flag that is not given stays out of the namespace."""
    hints = typing.get_type_hints(options)
    own_names = annotationlib.get_annotations(options)
    groups: dict[str | None, Any] = {None: parser}
    for field in sorted(dataclasses.fields(options), key=lambda field: field.name not in own_names):
        field_type = hints[field.name]
        if isinstance(field_type, types.UnionType):
            field_type = typing.get_args(field_type)[0]
        help_text = field.metadata["help"].replace("%", "%%")
        if field.default not in (None, ()) and field_type is not bool:
            default = " ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
            help_text += f" (default: {default})"
        settings: dict[str, Any] = {"type": field_type, "choices": field.metadata["choices"]}
        if field_type is bool:
            settings = {"action": argparse.BooleanOptionalAction}
        elif typing.get_origin(field_type) is tuple:
            settings |= {"type": typing.get_args(field_type)[0], "nargs": "+", "action": "extend"}
        if (title := field.metadata["group"]) not in groups:
            groups[title] = parser.add_argument_group(title)
        groups[title].add_argument(
            format_flag(field.name), default=argparse.SUPPRESS, help=help_text, **settings
        )


def get_explicit_options(args: argparse.Namespace, options: type) -> dict[str, Any]:
    """Return the fields of ``options`` that the command line sets, as keywords."""
    names = {field.name for field in dataclasses.fields(options)}
    explicit = {name: value for name, value in vars(args).items() if name in names}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in explicit.items()}


def parse_options[Options](args: argparse.Namespace, options: type[Options]) -> Options:
    return options(**get_explicit_options(args, options))
