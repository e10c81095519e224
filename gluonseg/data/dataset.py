"""An opened data set and its splits."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.in_memory import load_sample
from gluonseg.data.labels.label_map import LabelMap
from gluonseg.data.labels.mask_statistics import count_class_pixels
from gluonseg.data.layout import Sample
from gluonseg.data.naming import SPLIT_ALIASES
from gluonseg.data.options import DataOptions
from gluonseg.data.problems import Problem
from gluonseg.data.readers.decoder import Window, apply_exif_orientation
from gluonseg.data.readers.georeference import Georeference
from gluonseg.data.readers.images import open_raster
from gluonseg.data.readers.masks import IGNORE, MaskFile, MaskSource
from gluonseg.data.readers.raster import Raster, find_nodata
from gluonseg.data.scanning import Scan, scan_images
from gluonseg.data.similarity.copies import find_recorded_images
from gluonseg.data.similarity.fingerprints import encode_fingerprints, stack_fingerprints
from gluonseg.data.transforms.band_statistics import BandStatistics, compute_band_statistics
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.data.validation import describe_size_mismatch, find_mask_orientations
from gluonseg.errors import UserError, escape_unprintable
from gluonseg.options import format_option

_STATISTICS_IMAGE_COUNT = 64
_LABEL_CACHE_PIXEL_COUNT = 2**28


def _create_sample_names(samples: Sequence[Sample]) -> list[str]:
    """Return unique names: file stems, with as much of the path as necessary, and any frame index."""
    paths = list(dict.fromkeys(sample.image for sample in samples))
    names = [path.stem for path in paths]
    if len(set(names)) < len(paths):
        root = os.path.commonpath([path.absolute().parent for path in paths])
        relative_paths = [path.absolute().relative_to(root) for path in paths]
        names = [path.with_suffix("").as_posix() for path in relative_paths]
        if len(set(names)) < len(paths):
            names = [path.as_posix() for path in relative_paths]
    names_by_path = dict(zip(paths, names, strict=True))
    return [
        names_by_path[sample.image] + ("" if sample.frame is None else f"_{sample.frame:06}")
        for sample in samples
    ]


@dataclass(eq=False, repr=False)
class Split:
    """A sequence of (image, labels) pairs, which are read on demand.

    The image is HxWx3 uint8 for 8-bit RGB or grey data. Otherwise it is HxWxB float32 in the file's own
    units, with NaN at nodata. The labels are HxW int16 class ids, with -1 where ignored and at nodata.
    """

    samples: list[Sample]
    label_map: LabelMap
    masks_as_stored: bool = False
    """Whether a mask that fits a rotated photo both ways matches its stored pixels."""
    bands: tuple[int, ...] = ()
    preprocessing: Preprocessing | None = None
    """If set, converts each image to its bands and units: a model's, or 8-bit RGB in a mostly 8-bit set."""
    scans: list[Scan] = field(default_factory=list)
    """One for each sample, or none if the files were not scanned."""
    names: list[str] = field(default_factory=list)
    _label_cache: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.names = self.names or _create_sample_names(self.samples)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        source, mask = load_sample(self.samples[index])
        with self._open_source(source) as raster:
            image = raster.read(frame=self.samples[index].frame)
            return image, ignore_nodata(self._decode_mask(index, mask, raster), image)

    @cached_property
    def paths(self) -> list[Path]:
        """The image file of each sample. Frames share a file, and in-memory samples have only a name."""
        return [sample.image for sample in self.samples]

    def open_raster(self, index: int) -> Raster:
        return self._open_source(load_sample(self.samples[index])[0])

    def read_image(self, index: int) -> np.ndarray:
        with self.open_raster(index) as raster:
            return raster.read(frame=self.samples[index].frame)

    def read_labels(self, index: int) -> np.ndarray:
        """Return the labels without decoding the image, so the image's nodata is not applied."""
        source, mask = load_sample(self.samples[index])
        with open_raster(source) as raster:
            return self._decode_mask(index, mask, raster)

    def read_window(self, index: int, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the (rows, columns) slices of a pair. Only that part of a TIFF is decoded."""
        source, mask = load_sample(self.samples[index])
        with self._open_source(source) as raster:
            image = raster.read(window, frame=self.samples[index].frame)
            if isinstance(mask, MaskFile) and _shares_windows(mask, raster):
                labels = self.label_map.decode(mask.read(window), mask.path)
            elif mask is self.samples[index].mask:
                labels = self._read_cached_labels(index)[window].copy()
            else:
                labels = self._decode_mask(index, mask, raster)[window]
        return image, ignore_nodata(labels, image)

    def get_size(self, index: int) -> tuple[int, int]:
        """Return the upright (height, width) of an image."""
        if self.scans:
            return self.scans[index].image.size
        with self.open_raster(index) as raster:
            return raster.size

    def get_class_ids(self, index: int) -> set[int]:
        """Return the classes in a mask, or an empty set if the files were not scanned."""
        histograms = [scan.histogram for scan in self.scans[index : index + 1]]
        return set(np.flatnonzero(count_class_pixels(histograms, self.label_map)[:-1]).tolist())

    def get_georeference(self, index: int) -> Georeference | None:
        with self.open_raster(index) as raster:
            return raster.georeference

    def subset(self, indices: Iterable[int]) -> Split:
        indices = list(indices)
        return replace(
            self,
            samples=[self.samples[index] for index in indices],
            scans=[self.scans[index] for index in indices if self.scans],
            names=[self.names[index] for index in indices],
        )

    def shorten_names(self) -> Split:
        """Return this split with names that are unique within it, not within the split that it came from."""
        return replace(self, names=[])

    def describe_sample(self, index: int) -> str:
        sample = self.samples[index]
        return str(sample.image) if sample.frame is None else f"frame {sample.frame} of {sample.image}"

    def exclude(self, indices: Iterable[int]) -> Split:
        return self.subset(sorted(set(range(len(self))).difference(indices)))

    def concatenate(self, other: Split) -> Split:
        """Return the samples of both splits, which must have the same classes."""
        class_ids = dict(self.label_map.values)
        if replace(other.label_map, values=self.label_map.values) != self.label_map or any(
            class_ids.setdefault(value, class_id) != class_id for value, class_id in other.label_map.values
        ):
            raise UserError(
                "train and val cannot be joined, because their mask values mean different classes."
            )
        return replace(
            self,
            samples=self.samples + other.samples,
            label_map=replace(self.label_map, values=tuple(class_ids.items())),
            scans=self.scans + other.scans if self.scans and other.scans else [],
            names=[],
        )

    def filter_by_name(self, pattern: str) -> Split:
        """Return the pairs whose names match a shell pattern."""
        if not (indices := [index for index, name in enumerate(self.names) if fnmatchcase(name, pattern)]):
            raise UserError(f"No image name matches {format_option('only', pattern)}.")
        return self.subset(indices)

    @cached_property
    def fingerprint_array(self) -> np.ndarray:
        images = [scan.image for scan in self.scans] or scan_images(self.samples, self.bands)
        return stack_fingerprints(image.fingerprint for image in images)

    def get_fingerprints(self) -> dict[str, Any]:
        """Return a JSON record of the images' content, for :meth:`exclude_fingerprints`."""
        return encode_fingerprints(self.fingerprint_array)

    def exclude_fingerprints(self, record: dict[str, Any]) -> Split:
        """Return this split without the images in ``record``, or re-encoded, resized or flipped copies."""
        return self.exclude(find_recorded_images(self.fingerprint_array, record))

    def compute_band_statistics(self) -> BandStatistics:
        """Return the statistics of evenly spaced image files."""
        indices = list({path: index for index, path in enumerate(self.paths)}.values())
        positions = np.linspace(0, len(indices) - 1, min(len(indices), _STATISTICS_IMAGE_COUNT), dtype=int)
        return compute_band_statistics(self.open_raster(indices[position]) for position in positions)

    @cached_property
    def pixel_counts(self) -> list[int]:
        """The pixel count of each class, then that of ignored pixels. Empty if the files were not scanned."""
        if not (self.scans and self.label_map.classes):
            return []
        return count_class_pixels([scan.histogram for scan in self.scans], self.label_map)

    def _open_source(self, source: Any) -> Raster:
        raster = open_raster(source, self.bands)
        return self.preprocessing.convert_raster(raster) if self.preprocessing else raster

    def _decode_mask(self, index: int, source: MaskSource, raster: Raster) -> np.ndarray:
        mask = source.read()
        orientations = find_mask_orientations(raster, mask.values.shape, mask.has_orientation)
        if not orientations:
            mismatch = describe_size_mismatch(self.samples[index], raster.size, mask.values.shape)
            raise UserError(f"{mismatch}. Export the mask again.")
        labels = self.label_map.decode(mask, source.path)
        return apply_exif_orientation(labels, orientations[-1 if self.masks_as_stored else 0])

    def _read_cached_labels(self, index: int) -> np.ndarray:
        """Keep the labels that cannot be read by window, such as polygons, for the next window."""
        if (labels := self._label_cache.get(index)) is None:
            labels = self.read_labels(index)
            if (len(self._label_cache) + 1) * labels.size > _LABEL_CACHE_PIXEL_COUNT:
                self._label_cache = {}
            self._label_cache[index] = labels
        return labels


def _shares_windows(mask: MaskFile, image: Raster) -> bool:
    """Whether ``mask`` can be read by window, in the coordinates of ``image``."""
    with open_raster(mask.path) as raster:
        return raster.supports_windows and raster.size == image.size and image.orientation == 1


def ignore_nodata(labels: np.ndarray, image: np.ndarray) -> np.ndarray:
    if (is_nodata := find_nodata(image)) is not None:
        labels[is_nodata] = IGNORE
    return labels


@dataclass
class Dataset:
    """The splits of a data set, its label map, and the problems that the checks found."""

    name: str
    label_map: LabelMap
    splits: dict[str, Split]
    layout: str = ""
    held_out: bool = False
    """Whether ``val`` was held out from ``train``."""
    problems: list[Problem] = field(default_factory=list)
    options: DataOptions = DataOptions()
    """The options that the data set was opened with."""

    def split(self, name: str) -> Split:
        """Return a split by any of its usual names, or ``trainval``."""
        key = SPLIT_ALIASES.get(name.lower(), name.lower())
        if key == "trainval" and {"train", "val"} <= self.splits.keys():
            return self.splits["train"].concatenate(self.splits["val"])
        for candidate in ("train", "val") if key == "trainval" else (key,):
            if candidate in self.splits:
                return self.splits[candidate]
        raise UserError(f"{self.name} has no {name!r} split. It has: {', '.join(self.splits)}.")

    @property
    def is_usable(self) -> bool:
        """Whether no problem is fatal."""
        return not any(problem.fatal for problem in self.problems)

    @cached_property
    def band_statistics(self) -> BandStatistics | None:
        """The statistics of the training split, or None for 8-bit RGB images."""
        split = self._get_first_split()
        with split.open_raster(0) as raster:
            is_8bit_rgb = raster.is_8bit_rgb
        return None if is_8bit_rgb else split.compute_band_statistics()

    @property
    def pixels(self) -> dict[str, list[int]]:
        """For each split whose masks were counted, the pixels of each class and then the ignored ones."""
        return {name: split.pixel_counts for name, split in self.splits.items() if split.pixel_counts}

    def shares(self) -> dict[str, list[float]]:
        """Return ``pixels`` as fractions of each split."""
        return {name: (np.array(counts) / sum(counts)).tolist() for name, counts in self.pixels.items()}

    def examples(self, count: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield (name, image, labels), evenly spaced in each split. Values of no class are ignored."""
        for name, split in self.splits.items():
            if split.label_map.stray == "error":
                split = replace(split, label_map=replace(split.label_map, stray="ignore"))
            for index in np.linspace(
                0, len(split) - 1, min(count // len(self.splits), len(split)), dtype=int
            ):
                yield f"{name}/{split.names[index]}", *split[index]

    def describe_bands(self) -> list[dict[str, Any]]:
        """Return the name, mean and standard deviation of each band in the training split."""
        band_counts = {scan.image.format.band_count for split in self.splits.values() for scan in split.scans}
        if not self.splits or (len(band_counts) > 1 and not self._get_first_split().preprocessing):
            return []
        return (self.band_statistics or self._get_first_split().compute_band_statistics()).describe_bands()

    def to_dict(self) -> dict[str, Any]:
        """Return the report of ``gluonseg check --json``."""
        return {
            "ok": self.is_usable,
            "layout": self.layout,
            "pairs": {name: len(split) for name, split in self.splits.items()},
            "held_out": self.held_out,
            "classes": list(self.label_map.classes),
            "values": [self.label_map.format_values(index) for index in range(len(self.label_map.classes))],
            "ignored": self.label_map.format_values(IGNORE),
            "shares": {name: shares[:-1] for name, shares in self.shares().items()},
            "bands": self.describe_bands(),
            "problems": [
                f"{'error' if problem.fatal else 'note'}: {problem.describe(max_items=None)}"
                for problem in self.problems
            ],
        }

    def describe(self) -> str:
        """Return the layout, the split sizes and the label map as text."""
        pair_counts = ", ".join(f"{len(split)} {name}" for name, split in self.splits.items()) or "none"
        lines = [
            f"Data: {self.name} ({self.layout})",
            f"Pairs: {pair_counts}" + " (val is held out from train)" * self.held_out,
            f"Masks: {self.label_map.describe() if self.label_map.classes else 'not read'}",
        ]
        return "\n".join(map(escape_unprintable, lines))

    def describe_with_problems(self) -> str:
        """Return :meth:`describe`, followed by the first items of each problem."""
        return "\n".join([self.describe(), *(f"Note: {problem.describe(3)}" for problem in self.problems)])

    def _get_first_split(self) -> Split:
        return self.splits.get("train") or next(iter(self.splits.values()))
