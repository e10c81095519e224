"""Parsing and comparing the names of files and directories."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
# These count only beside a role word, as in `imagesTr` and `DUTS-TE-Mask`.
_SPLIT_ABBREVIATIONS = {"tr": "train", "ts": "test", "te": "test"}
# Regular expressions for the words that mark a file or a directory as images or as masks.
IMAGE_WORDS = (
    "leftimg8bit|jpegimages|images?|imgs?|im|photos?|pictures?|pics?|frames?|inputs?|in|x|rgb|raw|"
    "originals?|data|sat"
)
MASK_WORDS = (
    "gtfine_labelids|gtfine|segmentationclass|segmentations?|segs?|segmaps?|masks?|msks?|labels?|lbls?|"
    "annotations?|annots?|annos?|anns?|ground[ _-]?truths?|truths?|gts?|targets?|trimaps?|manual|"
    "sem|semantic|y"
)
ROLE_WORD = re.compile(f"{IMAGE_WORDS}|{MASK_WORDS}")
_WORD_SEPARATION_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?i)leftimg8bit|jpegimages", " images "),
        (r"(?i)gtfine|segmentationclass|ground[ _-]?truths?", " masks "),
        (r"(?i)segmentationobject", " instance masks "),
        (r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " "),
        (rf"(?i)(?<![a-z])({'|'.join(SPLIT_ALIASES)})(val|set|{ROLE_WORD.pattern})(?![a-z])", r"\1 \2"),
    ]
]


def group_by[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Group ``items`` by ``key``, keeping their order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def normalize_name(name: str) -> str:
    """Remove differences of letter case and Unicode normal form, which file systems introduce."""
    return unicodedata.normalize("NFC", name).casefold()


def find_common_prefix(sequences: Iterable[Sequence[str]]) -> list[str]:
    """Return the leading elements that all ``sequences`` share."""
    columns = map(set, zip(*sequences, strict=False))
    return [column.pop() for column in takewhile(lambda column: len(column) == 1, columns)]


def count_common_parts(first: Path, second: Path) -> int:
    """Return the number of leading path components that two paths share."""
    return len(find_common_prefix([first.parts, second.parts]))


@lru_cache(4096)
def tokenize_name(name: str) -> tuple[str, ...]:
    """Return the lower-case words and numbers of a name such as ``trainannot``, ``PNGImages`` or ``val2017``.

    Split aliases are replaced by ``train``, ``val`` and ``test``.
    """
    for pattern, replacement in _WORD_SEPARATION_RULES:
        name = pattern.sub(replacement, name)
    words = re.findall(r"\d+|[^\W\d_]+", name.casefold())
    has_role = any(map(ROLE_WORD.fullmatch, words))
    aliases = SPLIT_ALIASES | _SPLIT_ABBREVIATIONS if has_role else SPLIT_ALIASES
    return tuple(aliases.get(word, word) for word in words)


def find_split(parts: Iterable[str]) -> str | None:
    """Return the split that the last path component with a split name gives."""
    splits = [split for part in parts for split in ("test", "val", "train") if split in tokenize_name(part)]
    return splits[-1] if splits else None
