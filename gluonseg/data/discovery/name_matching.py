"""Matching a mask with its image by name. Sort order is never used."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from gluonseg.data.naming import IMAGE_WORDS, MASK_WORDS, ROLE_WORD, find_common_prefix, normalize_name

_LETTER = r"[^\W\d_]"
_TOKEN = re.compile(rf"\d+|{_LETTER}+|.", re.DOTALL)
_WORD = re.compile(rf"\d+|{_LETTER}+")
# `_0000` is nnU-Net's channel number.
_IMAGE_AFFIX = re.compile(
    rf"^({IMAGE_WORDS})(?!{_LETTER})[ ._-]*|[ ._-]*(?<!{_LETTER})({IMAGE_WORDS})$|(?<=\d)_000\d$"
)
_INDEX = re.compile(
    rf"(?:[ ._-]*\(?(?<!\d)(?P<number>\d+)\)?(?P<word>[ ._-]+(?i:{MASK_WORDS}))?"
    rf"|[ ._-](?P<letter>{_LETTER}))$"
)
# The numbers of tokens that a mask's name may have before and after its image's name, fewest first.
_AFFIX_LENGTHS = sorted(product(range(7), range(10)), key=sum)


class NameMatch(NamedTuple):
    images: list[Path]
    """More than one if the name is ambiguous."""
    prefix: str = ""
    suffix: str = ""
    """With ``prefix``, the rest of the mask's name."""


def split_index(name: str) -> tuple[str, str]:
    """Split ``_mask_2`` into ``_mask`` and ``2``, and ``_2_mask`` likewise. An index may be one letter."""
    if not (match := _INDEX.search(name)):
        return name, ""
    return name[: match.start()] + (match["word"] or ""), match["number"] or match["letter"]


def get_numbers(name: str) -> tuple[str, ...]:
    return tuple(number.lstrip("0") for number in re.findall(r"\d+", name))


def iterate_prefixes(name: str) -> Iterator[str]:
    """Yield the proper prefixes of ``name`` that end at a token boundary, longest first."""
    return (name[: match.start()] for match in reversed(list(_TOKEN.finditer(name))[1:]))


class NameIndex:
    """Images by name. The tables for the looser rules are built only if a mask needs them."""

    def __init__(self, images: Sequence[Path]) -> None:
        self.images = images
        self._stems = [normalize_name(image.stem) for image in images]
        self._tables: dict[str, dict[Hashable, list[Path]]] = {}
        self._by_stem = self._create_table(self._stems)

    def find(self, name: str) -> list[Path]:
        """Return the images whose stem is ``name``, with or without an affix such as ``img_``."""
        return self._by_stem.get(normalize_name(name)) or self._by_core.get(normalize_name(name), [])

    def match(self, masks: Sequence[Path]) -> list[NameMatch | None]:
        """Return each mask's match. A looser rule must match half of them, and twice as many."""
        stems = [unicodedata.normalize("NFC", mask.stem) for mask in masks]
        best = [self._match_strictly(stem) for stem in stems]
        for rule in (
            self._match_without_common_affixes,
            self._match_words,
            self._match_numbers,
            self._match_head,
        ):
            best_count = len(best) - best.count(None)
            if 2 * best_count >= min(len(masks), 2 * len(self.images)):
                break
            matches = list(map(rule, stems))
            if len(matches) - matches.count(None) > max(2 * best_count, (len(masks) - 1) // 2):
                best = matches
        return best

    def _match_strictly(self, stem: str) -> NameMatch | None:
        if images := self._by_stem.get(stem.casefold()):
            return NameMatch([image for image in images if image.stem == stem] or images)
        return self._find_substring(stem, self._by_core)

    def _match_without_common_affixes(self, stem: str) -> NameMatch | None:
        """Match ``scan_cat_v1`` with ``outline_cat`` if all images have ``scan_`` and ``_v1``."""
        return self._find_substring(stem, self._get_table("affixes", _remove_common_affixes))

    def _match_head(self, stem: str) -> NameMatch | None:
        """Match ``7_left`` with ``7``. This mostly reveals ambiguity, such as a file for each band."""
        table = self._get_table(
            "head", lambda stems: [re.sub(rf"[ ._-]+{_LETTER}[^ ._-]*$", "", s) for s in stems]
        )
        return self._find_substring(stem, table)

    def _match_words(self, stem: str) -> NameMatch | None:
        """Match ``left_frame_07`` with ``left-road-7``, by the words that some image's name has."""
        words = _get_words(stem.casefold())
        key = tuple(word for word in words if not word.isalpha() or word in self._vocabulary)
        return _create_match(stem, self._get_table("words", lambda stems: map(_get_words, stems)).get(key))

    def _match_numbers(self, stem: str) -> NameMatch | None:
        """Match ``site1_scan_7`` with ``site1_outline_7``."""
        table = self._get_table("numbers", lambda stems: map(get_numbers, stems))
        return _create_match(stem, table.get(get_numbers(stem)))

    def _find_substring(self, stem: str, table: dict[Hashable, list[Path]]) -> NameMatch | None:
        """Return the match for the longest run of tokens in ``stem`` that is a key of ``table``."""
        offsets = [*(match.start() for match in _TOKEN.finditer(stem)), len(stem)]
        for prefix_length, suffix_length in _AFFIX_LENGTHS:
            if prefix_length + suffix_length >= len(offsets) - 1:
                break
            start, end = offsets[prefix_length], offsets[-1 - suffix_length]
            images, suffix = table.get(stem[start:end].casefold()), stem[end:]
            # Where `7` and `7_1` both name images, the mask `7_2` has lost its image.
            if images and not (_INDEX.match(suffix) and self._has_indexed_names):
                return NameMatch(images, *_remove_shared_ends(stem[:start], suffix, images[0].stem))
        return None

    @cached_property
    def _by_core(self) -> dict[Hashable, list[Path]]:
        cores = [_IMAGE_AFFIX.sub("", stem) for stem in self._stems]
        return self._by_stem if cores == self._stems else self._create_table(cores) | self._by_stem

    @cached_property
    def _vocabulary(self) -> set[str]:
        return {word for stem in self._stems for word in _get_words(stem) if word.isalpha()}

    @cached_property
    def _has_indexed_names(self) -> bool:
        return any(index and head in self._by_stem for head, index in map(split_index, self._stems))

    def _get_table(
        self, rule: str, get_keys: Callable[[list[str]], Iterable[Hashable]]
    ) -> dict[Hashable, list[Path]]:
        if rule not in self._tables:
            self._tables[rule] = self._create_table(get_keys(self._stems))
        return self._tables[rule]

    def _create_table(self, keys: Iterable[Hashable]) -> dict[Hashable, list[Path]]:
        table: dict[Hashable, list[Path]] = {}
        for key, image in zip(keys, self.images, strict=True):
            if key:
                table.setdefault(key, []).append(image)
        return table


def _create_match(stem: str, images: list[Path] | None) -> NameMatch | None:
    """Return a match whose suffix is the words of ``stem`` that the image's name lacks."""
    if not images:
        return None
    image_words = set(_WORD.findall(normalize_name(images[0].stem)))
    words = [word for word in _WORD.findall(stem) if word.isalpha() and word.casefold() not in image_words]
    return NameMatch(images, "", "".join(f"_{word}" for word in words))


def _remove_shared_ends(prefix: str, suffix: str, image_stem: str) -> tuple[str, str]:
    """Remove from a mask's affixes what its image's name has too, such as ``scan_`` of ``scan_7_mask``."""
    return "" if image_stem.startswith(prefix) else prefix, "" if image_stem.endswith(suffix) else suffix


def _get_words(stem: str) -> tuple[str, ...]:
    return tuple(word.lstrip("0") for word in _WORD.findall(stem) if not ROLE_WORD.fullmatch(word))


def _remove_common_affixes(stems: list[str]) -> list[str]:
    """Remove the leading words and the trailing tokens that all ``stems`` share."""
    if len(set(stems)) < 2:
        return stems
    tokens = list(map(_TOKEN.findall, stems))
    prefix = re.sub(r"\d.*", "", "".join(find_common_prefix(tokens)), flags=re.DOTALL)
    suffix = "".join(find_common_prefix([each[::-1] for each in tokens])[::-1])
    return [stem.removeprefix(prefix).removesuffix(suffix) for stem in stems]
