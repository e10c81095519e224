"""What the words in a path say about the files under it."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from gluonseg.data.naming import IMAGE_WORDS, MASK_WORDS, find_split, tokenize_name

type Role = Literal["images", "masks"]

_SPLIT_WORDS = {"train", "val", "test"}
_IMAGE_WORD, _MASK_WORD = re.compile(IMAGE_WORDS), re.compile(MASK_WORDS)
_RENDERING_WORD = re.compile(
    "overlay(s|ed)?|viz|visuali[sz](ations?|ed)|previews?|thumb(nail)?s?|preds?|predict(ions?|ed)"
)
# Files that are derived from the images or the labels, and so are neither.
_DERIVED_WORD = re.compile(f"{_RENDERING_WORD.pattern}|depths?|disparity|flows?|superpixels")
# Other encodings of the same labels. They are used only if there are no plain class masks.
_ENCODING_WORD = re.compile(r"colou?r(s|ed|i[sz]ed|maps?)?|rgb|vis|instances?|inst|panoptic")


class DirectoryInfo(NamedTuple):
    role: Role | None
    """From the deepest component that has a role word."""
    split: str | None
    keys: tuple[tuple[str, ...], ...]
    """The words of each component without role and split words. Components with no other word are omitted."""


def parse_directory(parts: Sequence[str]) -> DirectoryInfo:
    """Return the role, split and keys that the path components ``parts`` imply."""
    role = next(filter(None, map(get_role, reversed(parts))), None)
    return DirectoryInfo(role, find_split(parts), tuple(filter(None, map(get_key, parts))))


@lru_cache(4096)
def get_role(name: str) -> Role | None:
    """Return the role that a word of ``name`` implies. ``label_images`` are masks."""
    words = tokenize_name(name)
    if any(map(_MASK_WORD.fullmatch, words)):
        return "masks"
    return "images" if any(map(_IMAGE_WORD.fullmatch, words)) else None


@lru_cache(4096)
def get_key(name: str) -> tuple[str, ...]:
    """Return the words of ``name`` that are neither role words nor split words."""
    return tuple(word for word in tokenize_name(name) if word not in _SPLIT_WORDS and not get_role(word))


def find_derived_words(names: Iterable[str]) -> set[str]:
    """Return the words of ``names`` that mark derived files, such as ``overlay`` and ``depth``."""
    return {word for name in names for word in tokenize_name(name) if _DERIVED_WORD.fullmatch(word)}


def is_rendering(names: Iterable[str]) -> bool:
    """Return whether ``names`` mark a program's output, such as ``overlay`` or ``predictions``."""
    return any(map(_RENDERING_WORD.fullmatch, find_derived_words(names)))


def has_encoding_word(names: Iterable[str]) -> bool:
    """Return whether ``names`` mark another encoding of the labels, such as ``color`` or ``instances``."""
    return any(_ENCODING_WORD.fullmatch(word) for name in names for word in tokenize_name(name))
