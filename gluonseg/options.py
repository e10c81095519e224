"""Options, each declared once as a dataclass field and named in messages as the caller spells it."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import Any

# Process-wide and not a ContextVar, because worker threads format messages too.
_use_flag_syntax = False


def option(default: Any, help: str, choices: Sequence[str] | None = None, group: str | None = None) -> Any:
    """Declare a field of type bool, int, float, str or ``tuple[one of those, ...]``, optionally ``| None``.

    ``group`` is the heading under which ``--help`` lists the flag.
    """
    return field(default=default, metadata={"help": help, "choices": choices, "group": group})


@contextmanager
def use_flag_syntax() -> Iterator[None]:
    """Make :func:`format_option` return command-line flags in place of Python keywords."""
    global _use_flag_syntax
    previous, _use_flag_syntax = _use_flag_syntax, True
    try:
        yield
    finally:
        _use_flag_syntax = previous


def format_option(name: str, value: Any = None) -> str:
    """Return ``batch_size=4`` in Python and ``--batch-size 4`` in a command, or the bare name if no value."""
    if not _use_flag_syntax:
        return name if value is None else f"{name}={_to_plain_value(value)!r}"
    return shlex.join(format_arguments({name: value})) or format_flag(name)


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def format_arguments(options: Mapping[str, Any]) -> list[str]:
    """Return the command-line arguments that set ``options``."""
    arguments = []
    for name, value in options.items():
        if isinstance(value, bool):
            arguments.append(format_flag(name if value else f"no_{name}"))
        elif value not in (None, ()):
            values = value if isinstance(value, tuple | list) else [value]
            arguments += [format_flag(name), *map(str, values)]
    return arguments


def _to_plain_value(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_to_plain_value, value))
    return value if isinstance(value, int | float) else str(value)
