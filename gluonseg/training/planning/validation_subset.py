"""The part of the val split that a time limit leaves time to score."""

import math
from typing import Any, NamedTuple

import numpy as np

from gluonseg.data import Split
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.training.planning.dataset_statistics import get_central_window

SECONDS_PER_FILE_PIXEL = 5e-8  # to decode, upsample and count


class ValidationSubset(NamedTuple):
    """``split`` holds some of ``total_count`` images, and the central ``side_fraction`` of each side."""

    split: Any
    total_count: int
    side_fraction: float = 1.0
    expected_seconds: float = 0.0

    @property
    def is_partial(self) -> bool:
        return len(self.split) < self.total_count or self.side_fraction < 1

    def describe(self) -> str:
        count = f"{len(self.split)} of " * (len(self.split) < self.total_count) + f"{self.total_count} images"
        return f"the centre of {count}" if self.side_fraction < 1 else count


class CenterCroppedSplit:
    """A view of ``split`` whose images are cropped to the central ``side_fraction`` of each side."""

    def __init__(self, split: Split, side_fraction: float) -> None:
        self._split, self._side_fraction = split, side_fraction
        self.names, self.label_map, self.get_georeference = (
            split.names,
            split.label_map,
            split.get_georeference,
        )

    def __len__(self) -> int:
        return len(self._split)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self._split.read_window(index, self._get_window(index))

    def get_size(self, index: int) -> tuple[int, int]:
        rows, columns = self._get_window(index)
        return rows.stop - rows.start, columns.stop - columns.start

    def _get_window(self, index: int) -> tuple[slice, slice]:
        return get_central_window(self._split.get_size(index), self._side_fraction)


def select_validation_subset(
    split: Split, preprocessing: Preprocessing, allowed_seconds: float, seconds_per_pixel: float
) -> ValidationSubset:
    if math.isinf(allowed_seconds):
        return ValidationSubset(split, len(split))
    total_seconds, indices = 0.0, list[int]()
    for index in np.random.default_rng(0).permutation(len(split)).tolist():
        size = split.get_size(index)
        network_seconds = 1.3 * seconds_per_pixel * math.prod(preprocessing.get_working_size(*size))
        seconds = network_seconds + SECONDS_PER_FILE_PIXEL * math.prod(size)
        if total_seconds + seconds > allowed_seconds and indices:
            break
        indices.append(index)
        total_seconds += seconds
    subset = split.subset(sorted(indices))
    if total_seconds > 2 * allowed_seconds and preprocessing.resize == "factor":
        side_fraction = math.sqrt(allowed_seconds / total_seconds)
        return ValidationSubset(
            CenterCroppedSplit(subset, side_fraction), len(split), side_fraction, allowed_seconds
        )
    return ValidationSubset(subset, len(split), expected_seconds=total_seconds)
