"""Detection and repair of class boundaries that interpolation has blended."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

_MIN_REGION_WIDTH = 5  # shorter runs of equal pixels belong to the transition between two regions
_MAX_TRANSITION_WIDTH = 8
_MIN_COUNT = 24


class _Transitions(NamedTuple):
    """The transitions between consecutive regions in the rows of a mask. Each array has one element each."""

    start: np.ndarray
    """The flat index of the first pixel after the left region."""
    width: np.ndarray
    value_difference: np.ndarray
    run_count: np.ndarray
    is_blended: np.ndarray
    """Whether it has pixels, and all their values are strictly between those of the two regions."""
    minimum_value: np.ndarray


def _find_transitions(values: np.ndarray) -> _Transitions:
    is_start = np.ones(values.shape, bool)
    is_start[:, 1:] = values[:, 1:] != values[:, :-1]
    starts = np.flatnonzero(is_start)
    run_values, lengths = values.ravel()[starts], np.diff(starts, append=values.size)
    regions = np.flatnonzero(lengths >= _MIN_REGION_WIDTH)
    left, right = regions[:-1], regions[1:]
    is_valid = starts[left] // values.shape[1] == starts[right] // values.shape[1]
    is_valid &= starts[right] - starts[left + 1] <= _MAX_TRANSITION_WIDTH
    left, right = left[is_valid], right[is_valid]
    low, high = np.sort([run_values[left], run_values[right]], axis=0)
    is_blended, minimum = right > left + 1, low
    for offset in range(1, _MAX_TRANSITION_WIDTH + 1):
        inner = run_values[np.minimum(left + offset, right)]
        is_blended &= (left + offset >= right) | ((low < inner) & (inner < high))
        minimum = np.minimum(minimum, inner)
    start = starts[left + 1]
    return _Transitions(start, starts[right] - start, high - low, right - left - 1, is_blended, minimum)


class TransitionCounts(NamedTuple):
    """Counts of the transitions between regions, along both rows and columns."""

    total: int
    gap: int
    """Those between two values that are not consecutive. Only these can be blended."""
    blended: int
    blended_narrow: int
    """Blended, with at most two pixels for each intermediate value on average."""
    blended_sharp: int
    """Blended, with one pixel for each intermediate value."""
    irregular: int
    """Not monotonic, as across a thin object or JPEG ringing."""
    irregular_sharp: int


def count_transitions(masks: Iterable[np.ndarray]) -> TransitionCounts:
    """Count the transitions in ``masks``, except those that touch a negative value."""
    counts = np.zeros(len(TransitionCounts._fields), np.int64)
    for mask in masks:
        for transitions in map(_find_transitions, (mask, mask.T)):
            is_labeled, is_sharp = transitions.minimum_value >= 0, transitions.width == transitions.run_count
            is_blended = is_labeled & transitions.is_blended
            is_irregular = is_labeled & (transitions.width > 0) & ~is_blended
            selections = (
                is_labeled,
                is_labeled & (transitions.value_difference > 1),
                is_blended,
                is_blended & (transitions.width <= 2 * transitions.run_count),
                is_blended & is_sharp,
                is_irregular,
                is_irregular & is_sharp,
            )
            counts += list(map(np.count_nonzero, selections))
    return TransitionCounts(*counts.tolist())


def has_blended_edges(counts: TransitionCounts, has_other_artifacts: bool) -> bool:
    """Return whether the transitions between ranked class values were interpolated.

    Clean CamVid, ADE20K and CT masks have a sharp blend at under 6% of gaps, and resized ones at over 15%.
    """
    if counts.blended_narrow < max(_MIN_COUNT, 0.05 * counts.total):
        return False
    is_downsampled = counts.blended_sharp >= max(0.12 * counts.gap, 0.5 * counts.irregular_sharp)
    is_upsampled = counts.blended_narrow >= 0.7 * counts.gap
    return is_downsampled or is_upsampled or (has_other_artifacts and counts.blended >= 0.15 * counts.gap)


def is_jpeg_overshoot(masks: Sequence[np.ndarray], value: int) -> bool:
    """Return whether the id ``value`` is JPEG ringing in masks that were later saved losslessly.

    It then lies only in 8x8 blocks that an edge crosses, and compressing again changes almost nothing.
    """
    masks = [mask.astype(np.uint8) for mask in masks if value < 256 and (mask == value).any()]
    for mask in masks:
        is_near_edge = cv2.dilate((mask < value - 1).view(np.uint8), np.ones((17, 17), np.uint8))
        if is_near_edge[mask == value].mean() < 0.95:
            return False
    masks = masks[:8]
    # JPEG preserves an edge between two blocks, so only the others are evidence.
    edge_length = sum(
        int(np.count_nonzero(np.delete(np.diff(rows), np.s_[7::8], axis=1)))
        for mask in masks
        for rows in (mask, mask.T)
    )

    def count_changed_pixels(quality: int) -> int:
        encoded = (cv2.imencode(".jpg", mask, [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for mask in masks)
        decoded = (cv2.imdecode(data, cv2.IMREAD_GRAYSCALE) for data in encoded)
        return sum(int((first != second).sum()) for first, second in zip(masks, decoded, strict=True))

    return edge_length >= _MIN_COUNT and any(
        count_changed_pixels(quality) < 0.15 * edge_length for quality in range(95, 45, -5)
    )


def find_blended_pixels(values: np.ndarray) -> np.ndarray:
    """Return an HxW boolean array of the pixels that interpolate between two regions in a row or column."""

    def find_in_rows(rows: np.ndarray) -> np.ndarray:
        transitions = _find_transitions(rows)
        is_blended = np.zeros(rows.size, bool)
        for offset in range(_MAX_TRANSITION_WIDTH):
            is_blended[transitions.start[transitions.is_blended & (transitions.width > offset)] + offset] = (
                True
            )
        return is_blended.reshape(rows.shape)

    return find_in_rows(values) | find_in_rows(values.T).T


def fill_from_nearest(labels: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
    """Return ``labels`` with each ``is_missing`` pixel copied from the spatially nearest other pixel."""
    if is_missing.all() or not is_missing.any():
        return labels
    # OpenCV numbers the zero pixels from 1 in row-major order.
    _, nearest = cv2.distanceTransformWithLabels(
        np.ascontiguousarray(is_missing, np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return labels[~is_missing][nearest - 1]
