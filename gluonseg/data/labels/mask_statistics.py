"""Pixel counts of mask values, which are the evidence for a label map."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gluonseg.data.labels.label_map import MAX_CLASSES, LabelMap
from gluonseg.data.readers.mask_values import COLOR_FLAG
from gluonseg.data.readers.masks import IGNORE, Mask, MaskSource

MAX_ARTIFACT_VALUES = 300
_MAX_SAMPLE_MASKS = 24
_MAX_SAMPLE_PIXELS = 2**23


class MaskHistogram(NamedTuple):
    """The pixel count of each value in one mask.

    It holds no NumPy arrays: thousands of small ones, allocated between images, would fragment the heap.
    """

    source: MaskSource
    size: tuple[int, ...]
    values: Sequence[int]
    pixel_counts: Sequence[int]
    palette_values: Sequence[int] | None
    run_count: int
    is_lossy: bool
    has_orientation: bool
    is_alpha: bool
    nodata: int | None

    @classmethod
    def from_mask(cls, source: MaskSource, mask: Mask) -> MaskHistogram:
        run_values, run_lengths = mask.encode_runs()
        values, run_indices = np.unique(run_values, return_inverse=True)
        counts = np.bincount(run_indices, run_lengths).astype(np.int64)
        if len(values) > MAX_ARTIFACT_VALUES:
            # Artifacts have thousands of rare values. To bound memory, one of them represents the rest.
            has_artifacts = mask.is_lossy or (values[-1] >= COLOR_FLAG and np.median(counts) < 4)
            limit = MAX_ARTIFACT_VALUES if has_artifacts else MAX_CLASSES + 1
            kept, dropped = np.split(np.argsort(-counts, kind="stable"), [limit])
            counts[kept[-1]] += counts[dropped].sum()
            values, counts = values[kept], counts[kept]
        colors = None if mask.palette_values is None else mask.palette_values[values]
        return cls(
            source,
            mask.values.shape,
            array("i", values.tolist()),
            array("q", counts.tolist()),
            None if colors is None else array("i", colors.tolist()),
            len(run_values),
            mask.is_lossy,
            mask.has_orientation,
            mask.is_alpha,
            mask.nodata,
        )

    def get_values(self, by_color: bool) -> Sequence[int]:
        return self.palette_values if by_color and self.palette_values is not None else self.values

    def iterate_counts(self, by_color: bool) -> Iterator[tuple[int, int]]:
        return zip(self.get_values(by_color), self.pixel_counts, strict=True)


class MaskStatistics:
    """The histograms of a set of masks, with palette masks read by index or by colour."""

    def __init__(self, histograms: Iterable[MaskHistogram], by_color: bool = False) -> None:
        self.histograms, self.by_color = list(histograms), by_color

    @cached_property
    def pixel_counts(self) -> Counter[int]:
        totals: Counter[int] = Counter()
        for histogram in self.histograms:
            for value, count in histogram.iterate_counts(self.by_color):
                totals[value] += count
        return totals

    @cached_property
    def values(self) -> frozenset[int]:
        """The distinct values, without nodata."""
        return frozenset(self.pixel_counts) - {IGNORE}

    @cached_property
    def is_lossy(self) -> bool:
        return any(histogram.is_lossy for histogram in self.histograms)

    @cached_property
    def has_color_files(self) -> bool:
        return any(max(histogram.values) >= COLOR_FLAG for histogram in self.histograms)

    def get_palette_entries(self) -> set[tuple[int, int]]:
        """Return every (index, colour) in use, or nothing if a mask uses one colour for two indices."""
        entries: set[tuple[int, int]] = set()
        for histogram in self.histograms:
            if histogram.palette_values is not None:
                if len(set(histogram.palette_values)) < len(histogram.palette_values):
                    return set()
                entries.update(zip(histogram.values, histogram.palette_values, strict=True))
        return entries - {(IGNORE, IGNORE)}

    def read_values(self, histogram: MaskHistogram) -> np.ndarray:
        """Decode a mask again and return its HxW values."""
        mask = histogram.source.read()
        if self.by_color and mask.palette_values is not None:
            return mask.palette_values[mask.values]
        return mask.values

    @cached_property
    def sample(self) -> list[np.ndarray]:
        """The values of a few evenly spaced masks that are not uniform, for spatial evidence."""
        candidates = [histogram for histogram in self.histograms if len(histogram.values) > 1]
        if not candidates:
            return []
        mean_area = sum(height * width for height, width in (item.size for item in candidates)) / len(
            candidates
        )
        count = int(min(len(candidates), _MAX_SAMPLE_MASKS, max(1, _MAX_SAMPLE_PIXELS // mean_area)))
        indices = np.linspace(0, len(candidates) - 1, count).astype(int)
        return [_crop_center(self.read_values(candidates[index])) for index in indices]


def _crop_center(values: np.ndarray, max_side: int = 4096) -> np.ndarray:
    top, left = (max(0, (side - max_side) // 2) for side in values.shape)
    return values[top : top + max_side, left : left + max_side].astype(np.int32)


def count_class_pixels(histograms: Iterable[MaskHistogram], label_map: LabelMap) -> list[int]:
    """Return the pixel count of each class, followed by the count of ignored and stray pixels."""
    counts = MaskStatistics(histograms, label_map.by_colour).pixel_counts
    class_ids = {value: label_map.get_class_id(value) for value in counts}
    strays = [value for value, class_id in class_ids.items() if class_id is None]
    if strays and label_map.stray == "nearest":
        nearest = label_map.find_nearest_values(strays).values.tolist()
        class_ids.update(zip(strays, map(label_map.get_class_id, nearest), strict=True))
    totals = [0] * (len(label_map.classes) + 1)
    for value, class_id in class_ids.items():
        totals[IGNORE if class_id is None else class_id] += counts[value]
    return totals
