"""Bilinear resizing along one axis, as indices and weights or as a matrix."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np


class ResizeTaps(NamedTuple):
    """For each target index, the source indices on either side and the weight of the upper one."""

    lower: np.ndarray
    upper: np.ndarray
    weight: np.ndarray


class Resampling(NamedTuple):
    """A bilinear resize to ``size`` of the top-left ``coverage`` fraction of a source's height and width.

    ``coverage`` is below 1 where the network's input was padded.
    """

    size: tuple[int, int]
    align_corners: bool = False
    coverage: tuple[float, float] = (1.0, 1.0)

    def is_identity(self, source_size: tuple[int, ...]) -> bool:
        return tuple(source_size) == self.size and self.coverage == (1.0, 1.0)

    def compute_taps(self, source_size: tuple[int, ...]) -> list[ResizeTaps]:
        """Return the taps of the rows and of the columns."""
        return [
            compute_resize_taps(source_length, length, self.align_corners, coverage)
            for source_length, length, coverage in zip(source_size, self.size, self.coverage, strict=True)
        ]


def compute_resize_taps(
    source_length: int, target_length: int, align_corners: bool, coverage: float = 1.0
) -> ResizeTaps:
    indices, covered_length = np.arange(target_length), source_length * coverage
    if align_corners:
        positions = indices * max(covered_length - 1, 0) / max(target_length - 1, 1)
    else:
        positions = np.clip((indices + 0.5) * covered_length / target_length - 0.5, 0, source_length - 1)
    lower = positions.astype(np.intp)
    return ResizeTaps(lower, np.minimum(lower + 1, source_length - 1), (positions - lower).astype(np.float32))


@lru_cache(16)
def compute_antialiased_taps(source_length: int, target_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (target_length, taps) source indices and weights of a filter that widens as it reduces."""
    ratio = source_length / target_length
    radius, centers = max(ratio, 1), (np.arange(target_length)[:, None] + 0.5) * ratio
    indices = np.floor(centers - radius + 0.5).astype(np.intp) + np.arange(math.ceil(2 * radius))
    clipped_indices = indices.clip(0, source_length - 1)
    weights = np.maximum(1 - abs(indices + 0.5 - centers) / radius, 0) * (indices == clipped_indices)
    return clipped_indices, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def compute_resize_matrix(
    source_length: int, target_length: int, align_corners: bool, coverage: float = 1.0
) -> np.ndarray:
    """Return the (target_length, source_length) matrix that resizes a vector."""
    lower, upper, weight = compute_resize_taps(source_length, target_length, align_corners, coverage)
    matrix = np.zeros((target_length, source_length), np.float32)
    matrix[np.arange(target_length), lower] = 1 - weight
    matrix[np.arange(target_length), upper] += weight
    return matrix
