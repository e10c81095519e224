"""The exception for invalid input, and helpers for its messages."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Invalid input. The message names the file or parameter, its value and the fix."""


def escape_unprintable(text: str) -> str:
    """Escape control characters and undecodable bytes, so that users' names cannot act on a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def create_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> UserError:
    """Return the error for a ``name`` that is not in ``known_names``, with the closest match as a hint."""
    names = sorted(known_names)
    hint = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, names, n=1))
    return UserError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")
