"""Applying the user's split lists to the samples."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gluonseg.data.discovery.composite_masks import BackgroundMask
from gluonseg.data.discovery.content import sample_evenly
from gluonseg.data.discovery.directory_names import get_key, get_role
from gluonseg.data.discovery.list_files import TRAINVAL, SplitList, find_split_lists, iterate_columns
from gluonseg.data.discovery.name_matching import iterate_prefixes
from gluonseg.data.discovery.options import NO_LISTS
from gluonseg.data.discovery.selectors import select_files, suggest_value
from gluonseg.data.layout import Sample
from gluonseg.data.naming import count_common_parts, find_common_prefix, group_by, normalize_name
from gluonseg.data.problems import Problem, report_bad_files, report_error, report_note
from gluonseg.data.readers.paths import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from gluonseg.errors import UserError
from gluonseg.options import format_option

_EXTENSIONS = {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".json", ".txt", ".xml", ".mat", ".npy"}
_HEADING = re.compile(
    r"^(#|//|sep=)|:$|\w \w+ \w|"
    r"^[^\d.]*(name|ids?\b|file|image|img|path|list|split|set|train|val|test|sample)[^\d.]*$",
    re.IGNORECASE,
)


@dataclass
class ListedSamples:
    samples: list[Sample]
    problems: list[Problem] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    """The lists that were applied."""
    is_exhaustive: bool = False
    """Whether the lists name the training images, so that unlisted files are of no concern."""


class _AppliedList(NamedTuple):
    source: SplitList
    images: list[Path]
    unmatched_names: list[str]


class _SampleIndex:
    """Finds images by a name as lists write it. The tables for looser rules are built on first use."""

    def __init__(self, root: Path, samples: Sequence[Sample]) -> None:
        self.root = root
        self.samples = {sample.image: sample for sample in samples}
        self._get_table = cache(self._create_table)

    def find(self, name: str, source: SplitList) -> list[Path]:
        parts = [part for part in re.split(r"[\\/]", normalize_name(name)) if part not in ("", ".")]
        if not parts:
            return []
        stem, dot, extension = parts[-1].rpartition(".")
        key = stem if dot + extension in _EXTENSIONS else parts[-1]
        for rule in (
            _get_image_keys,
            _get_mask_keys,
            _get_unpadded_keys,
            self._get_directory_keys,
            _get_prefix_keys,
        ):
            rule_key = _remove_padding(key) if rule is _get_unpadded_keys else key
            if images := self._get_table(rule).get(rule_key):
                return self._narrow(images, key, parts[:-1], source) if images[1:] else images
        return []

    def _narrow(self, images: list[Path], key: str, directories: list[str], source: SplitList) -> list[Path]:
        """Return the images that best fit the written directories, the list's split and its location."""
        if keys := [f"{directory}/{key}" for directory in directories if get_key(directory)]:
            # The name may recur in thousands of directories.
            images = min(
                filter(None, map(self._get_table(self._get_path_keys).get, keys)), key=len, default=images
            )

        def get_rank(image: Path) -> tuple[int, ...]:
            names = list(map(normalize_name, image.parts[-2::-1]))
            return (
                len(find_common_prefix([names, directories[::-1]])),
                len(set(directories).intersection(names)),
                self.samples[image].split == source.split,
                self.samples[image].split in (None, "train"),
                count_common_parts(image, source.path),
            )

        ranks = group_by(images, get_rank)
        best_rank = max(ranks)
        # The written directories do not exist, and the name alone is ambiguous.
        return [] if keys and not best_rank[1] and ranks[best_rank][1:] else ranks[best_rank]

    def _get_directory_keys(self, sample: Sample) -> Iterable[str]:
        """A list may name sequences or cases, each of which is a directory."""
        parts = sample.image.parts[len(self.root.parts) : -1]
        # A sequence may be named `train`, but a heading may repeat the name of a top-level directory.
        return (
            normalize_name(part)
            for part in parts
            if get_key(part) or (part == parts[-1] != parts[0] and not get_role(part))
        )

    def _get_path_keys(self, sample: Sample) -> Iterable[str]:
        stems = {*_get_image_keys(sample), *_get_mask_keys(sample)}
        return (f"{directory}/{stem}" for directory in self._get_directory_keys(sample) for stem in stems)

    def _create_table(self, get_keys: Callable[[Sample], Iterable[str]]) -> dict[str, list[Path]]:
        table: dict[str, list[Path]] = {}
        for image, sample in self.samples.items():
            for key in set(get_keys(sample)):
                table.setdefault(key, []).append(image)
        return table


def _get_image_keys(sample: Sample) -> list[str]:
    return [normalize_name(sample.image.stem)]


def _get_mask_keys(sample: Sample) -> list[str]:
    return [normalize_name(sample.mask.path.stem)]


def _get_unpadded_keys(sample: Sample) -> list[str]:
    """A spreadsheet turns ``007`` into ``7``, and a list may omit an affix such as ``img_``."""
    return [_remove_padding(normalize_name(sample.image.stem))]


def _get_prefix_keys(sample: Sample) -> Iterator[str]:
    """A list may name patients, each of whom has several slices."""
    stem = normalize_name(sample.image.stem)
    return (prefix for prefix in iterate_prefixes(stem) if stem[len(prefix)] in " ._-" and get_key(prefix))


def _remove_padding(name: str) -> str:
    words = re.findall(r"\d+|[^\W\d_]+", name.removesuffix(".0"))
    return " ".join(word.lstrip("0") or "0" for word in words if word.isdecimal() or not get_role(word))


def apply_split_lists(
    root: Path, samples: list[Sample], files: Sequence[Path], option: str | None
) -> ListedSamples:
    """Assign ``samples`` to splits by the lists among ``files``, or those that ``option`` selects."""
    if option == NO_LISTS:
        return ListedSamples(samples)
    lists = find_split_lists(list(select_files(root, files, option)) if option else files)
    if option and not lists:
        raise UserError(
            f"{format_option('split_lists', option)} selects no list with a name such as val.txt."
        )
    if not lists:
        return ListedSamples(samples)
    index = _SampleIndex(root, samples)
    applied, unusable = [], []
    for members in group_by(lists, lambda each: each.split).values():
        # `train.txt` takes precedence over `train_aug.txt`.
        for source in [each for each in members if not each.variant] or members:
            result = _match_list(source, index)
            has_file_names = any(
                Path(name).suffix.lower() in _EXTENSIONS for name in result.unmatched_names[:9]
            )
            if result.images:
                applied.append(result)
            elif has_file_names or (not source.variant and (result.unmatched_names or source.rows is None)):
                unusable.append(source)
    return _assign_splits(root, samples, applied, unusable)


def _match_list(source: SplitList, index: _SampleIndex) -> _AppliedList:
    def get_score(column: list[str]) -> tuple[float, ...]:
        """A column of class ids or row numbers can match too, but less exactly."""
        names = sample_evenly(column, 200)
        matches = {image: name for name in names for image in index.find(name, source)[:1]}
        return (
            len(matches) / len(names),
            len(matches),
            sum(image.stem in name for image, name in matches.items()),
            sum(image.suffix in name for image, name in matches.items()),
        )

    columns = [column for column in iterate_columns(source.rows or [[""]]) if not _is_row_counter(column)]
    images, unmatched_names = [], []
    names = list(filter(None, max(columns, key=get_score, default=[])))
    for number, name in enumerate(names):
        if not number and name.casefold() == source.path.stem.casefold():
            continue  # A title.
        if matches := index.find(name, source):
            images += matches
        elif not _HEADING.search(name) or (images and not name.startswith("#")):
            unmatched_names.append(name)
    return _AppliedList(source, images, unmatched_names if images or len(names) < 2 else names)


def _is_row_counter(column: list[str]) -> bool:
    """Return whether ``column`` is the index that pandas writes, under an empty heading."""
    return not column[0] and column[1:] == list(map(str, range(len(column) - 1)))


def _assign_splits(
    root: Path, samples: list[Sample], lists: Sequence[_AppliedList], unusable: Sequence[SplitList]
) -> ListedSamples:
    listed_splits: dict[Path, set[str]] = {}
    for each in lists:
        for image in each.images:
            listed_splits.setdefault(image, set()).add(each.source.split)
    names = {each.source.split for each in lists}
    result = ListedSamples(
        [], [], list(dict.fromkeys(each.source.path for each in lists)), bool(names & {"train", TRAINVAL})
    )
    unlisted, overlapping, contradicted = [], [], []
    for sample in samples:
        splits = listed_splits.get(sample.image, set()) - {TRAINVAL}
        scored_split = sample.split if sample.split in ("val", "test") else None
        if not splits and sample.image in listed_splits and "train" not in names:
            splits = {scored_split or "train"}
        elif not splits and (scored_split or not result.is_exhaustive):
            result.samples.append(sample)
            continue
        if not splits and not isinstance(sample.mask, BackgroundMask):
            unlisted.append(sample.image)
        elif "train" in splits and len(splits) > 1:
            overlapping.append(sample.image)
            splits -= {"train"}
        elif "train" in splits and scored_split:
            contradicted.append(f"{sample.image} ({scored_split})")
        result.samples += [sample._replace(split=split) for split in sorted(splits)]
    result.problems += _report_unusable(
        unusable, result.is_exhaustive, all(sample.split for sample in samples)
    )
    result.problems += _report_unmatched(lists, result.is_exhaustive)
    result.problems += _report_overlap(root, lists, list(dict.fromkeys(overlapping)))
    result.problems += report_error(
        "Images that a train list names, in the directory of another split",
        f"Correct the list, or pass {format_option('split_lists', NO_LISTS)} to split by directory",
        dict.fromkeys(contradicted),
    )
    result.problems += report_note("Pairs that no split list names are not used", dict.fromkeys(unlisted))
    return result


def _report_unusable(lists: Sequence[SplitList], is_exhaustive: bool, is_split: bool) -> list[Problem]:
    """Report the lists that name no image. They are harmless only if no test image can then be trained on."""
    paths = group_by(lists, lambda each: is_split or (is_exhaustive and each.split == "test"))
    return [
        *report_error(
            "Split lists that cannot be applied, as they put no image in train, val or test",
            "Save them as UTF-8 text with one image's name on each line, "
            f"or pass {format_option('split_lists', NO_LISTS)} to split without them",
            dict.fromkeys(each.path for each in paths.get(False, [])),
        ),
        *report_note(
            "Split lists that name none of the images are not used",
            dict.fromkeys(each.path for each in paths.get(True, [])),
        ),
    ]


def _report_unmatched(lists: Sequence[_AppliedList], is_exhaustive: bool) -> list[Problem]:
    # Without a train list, the image behind a misspelt name would be trained on.
    report = report_bad_files if is_exhaustive else report_error
    names = (f"{name} in {each.source.path}" for each in lists for name in each.unmatched_names)
    return report(
        "Listed names that match no image", "Add the files or correct the lists", dict.fromkeys(names)
    )


def _report_overlap(root: Path, lists: Sequence[_AppliedList], images: list[Path]) -> list[Problem]:
    """Report the images in two splits, or the rival sets of lists that put them there."""
    sets = group_by(
        dict.fromkeys(
            (each.source.path, each.source.variant) for each in lists if each.source.split != TRAINVAL
        ),
        lambda item: (item[0].parent, item[1]),
    )
    if not images or len({each.source.split for each in lists}) == len(lists) or len(sets) == 1:
        return report_bad_files(
            "Images listed in train and in a scored split", "Remove them from train", images
        )
    choices = []
    for members in sets.values():
        paths = [path for path, _ in members]
        others = [each.source.path for each in lists if each.source.path not in paths]
        affix = f"*{paths[0].stem[-1]}" if members[0][1] else ""
        choices.append(format_option("split_lists", suggest_value(root, paths, others, affix)))
    return report_error(
        f"Several sets of split lists disagree, such as on {images[0]}", "Choose one", choices
    )
