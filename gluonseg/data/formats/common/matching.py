"""Finding the image that an annotation refers to."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from gluonseg.data.formats.prediction_mark import is_unedited_prediction
from gluonseg.data.naming import MASK_WORDS, group_by, normalize_name
from gluonseg.data.readers.paths import IMAGE_SUFFIXES

type SplitGetter = Callable[[Path], str | None]
type _Parts = tuple[str, ...]
# Images are often converted from the last two after they are annotated.
_SOURCE_SUFFIXES = {*IMAGE_SUFFIXES, ".dcm", ".heic"}
_LABEL_AFFIX = re.compile(rf"^({MASK_WORDS})[ ._-]+|[ ._-]+({MASK_WORDS})$", re.I)


def _split_path(path: object) -> _Parts:
    parts = normalize_name(str(path).strip()).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def _get_stem(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return stem if f".{extension}" in _SOURCE_SUFFIXES else name


class _Candidates:
    """The images that match one path suffix, indexed so that a lookup does not depend on their number."""

    def __init__(self, paths: Sequence[Path], get_split: SplitGetter) -> None:
        self._paths: dict[_Parts, dict[str | None, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for path in paths:
            split = get_split(path.parent)
            for depth in range(len(path.parts)):
                self._paths[path.parts[:depth]][split].append(path)

    def select_nearest(self, annotation: Path, split: str | None) -> list[Path]:
        """Return up to two images under the closest ancestor of ``annotation``, preferring ``split``."""
        ancestors = (annotation.parts[:depth] for depth in reversed(range(len(annotation.parts))))
        by_split = self._paths[next(ancestor for ancestor in ancestors if ancestor in self._paths)]
        return (by_split.get(split) or [path for paths in by_split.values() for path in paths[:2]])[:2]


class ImageIndex:
    """Candidate images, indexed by name."""

    def __init__(self, paths: Iterable[Path], get_split: SplitGetter) -> None:
        self.paths, self.get_split = list(paths), get_split
        self._by_stem = group_by(self.paths, lambda path: normalize_name(path.stem))
        self._checked_stems: set[str] = set()
        self._by_suffix: dict[str, dict[_Parts, list[Path]]] = {}
        self._candidates: dict[_Parts, _Candidates] = {}

    def exclude(self, paths: Iterable[Path]) -> None:
        """Stop matching ``paths``, which are labels in an image format."""
        excluded = set(paths)
        for stem in {normalize_name(path.stem) for path in excluded} & self._by_stem.keys():
            self._by_stem[stem] = [path for path in self._by_stem[stem] if path not in excluded]
        self._by_suffix.clear()
        self._candidates.clear()

    def find(self, written_path: object, annotation: Path, split: str | None = None) -> list[Path]:
        """Return the best matches for ``written_path``: none, one, or two if it is ambiguous.

        The extension may be absent or stale. Images rank by the number of trailing path components that they
        share with ``written_path``, then by proximity to the ``annotation`` file, then by ``split``.
        By default that is the split of the file's path, and "" means none.
        """
        *directories, name = _split_path(written_path)
        stem = _get_stem(name)
        for key_stem, key_name in ((stem, name), (name, name), (stem, stem)):
            paths = self._get_images(key_stem)
            if len(paths) == 1 and key_name in (key_stem, normalize_name(paths[0].name)):
                return paths
            index = self._get_suffix_index(key_stem) if len(paths) > 1 else {}
            suffixes = ((*directories[start:], key_name) for start in range(len(directories) + 1))
            if suffix := next((suffix for suffix in suffixes if suffix in index), None):
                if len(index[suffix]) == 1:
                    return index[suffix]
                key = (key_stem, *suffix)
                if key not in self._candidates:
                    self._candidates[key] = _Candidates(index[suffix], self.get_split)
                return self._candidates[key].select_nearest(
                    annotation, self.get_split(annotation) if split is None else split or None
                )
        return []

    def find_counterpart(self, annotation: Path, written_path: object = None) -> list[Path]:
        """Return the matches for an ``annotation`` of one image, by default the image with the same stem."""
        directory = annotation.parent
        split = self.get_split(directory)
        stems = dict.fromkeys([annotation.stem, _LABEL_AFFIX.sub("", annotation.stem)])
        names = [written_path] if written_path else [f"{directory}/{stem}" for stem in stems]
        matches = next(filter(None, (self.find(name, annotation, split or "") for name in names)), [])
        return [path for path in matches if not split or self.get_split(path.parent) in (split, None)]

    def _get_images(self, stem: str) -> list[Path]:
        """Return the images named ``stem``, without the masks that ``predict`` wrote under that name."""
        if stem in self._by_stem and stem not in self._checked_stems:
            self._by_stem[stem] = [path for path in self._by_stem[stem] if not is_unedited_prediction(path)]
            self._checked_stems.add(stem)
        return self._by_stem.get(stem, [])

    def _get_suffix_index(self, stem: str) -> dict[_Parts, list[Path]]:
        """Return the images named ``stem`` under each trailing part of their paths."""
        if stem not in self._by_suffix:
            index = self._by_suffix[stem] = {}
            for path in self._by_stem[stem]:
                *directories, name = _split_path(path)
                for start in range(len(directories) + 1):
                    for last in {name, stem}:
                        index.setdefault((*directories[start:], last), []).append(path)
        return self._by_suffix[stem]
