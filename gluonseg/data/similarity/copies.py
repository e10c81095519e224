"""Deciding which similar images are copies of one another."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from gluonseg.data.similarity.fingerprints import decode_fingerprints
from gluonseg.data.similarity.search import Matches, estimate_typical_distance, find_neighbors
from gluonseg.data.similarity.sequences import exclude_neighboring_frames, link_series


def select_copies(
    fingerprints: np.ndarray, matches: Matches, typical_distance: float, tolerance_factor: float = 1
) -> Matches:
    """Return the ``matches`` that differ by no more than re-encoding or resizing explains."""
    first, second = (fingerprints["size"][indices] for indices in matches[:2])
    is_resized = (np.sort(first) != np.sort(second)).any(axis=1)
    # Compression and resampling errors average out less in a small image.
    tolerance = np.where(is_resized, 0.08, 0.03) + 8 / np.minimum(first, second).min(axis=1)
    is_close = matches.distances < np.minimum(tolerance, typical_distance / 4) * tolerance_factor
    digests = fingerprints["digest"]
    return matches.select(is_close | (digests[matches.queries] == digests[matches.references]))


def find_recorded_images(fingerprints: np.ndarray, record: dict[str, Any]) -> set[int]:
    """Return the indices of the ``fingerprints`` that are in ``record``, or are copies of one in it."""
    combined = np.concatenate([fingerprints, decode_fingerprints(record)])
    queries, references = np.split(np.arange(len(combined)), [len(fingerprints)])
    matches = find_neighbors(combined, queries, references)
    copies = select_copies(combined, matches, estimate_typical_distance(combined, references))
    frames = link_series(references, combined)
    return set(exclude_neighboring_frames(copies, combined, frames).queries.tolist())


def confirm_copy(read_thumbnails: Callable[[int], list[np.ndarray]], sizes: np.ndarray) -> bool:
    """Whether two images of ``sizes`` with close fingerprints are copies, judged by their pixels.

    ``read_thumbnails(side)`` returns the luma of both as float32 squares.
    """
    # Resizing aliases fine texture, so such a pair is compared on larger cells.
    is_resized = sorted(sizes[0]) != sorted(sizes[1])
    fine_side, coarse_side = (sizes.min() // cell for cell in ((2, 8) if is_resized else (1, 3)))
    first, second = read_thumbnails(int(np.clip(fine_side, 8, 128)))
    variants = (np.rot90(variant, turns) for variant in (second, second.T) for turns in range(4))
    second = np.ascontiguousarray(min(variants, key=lambda variant: np.square(variant - first).sum()))
    if not is_resized and _have_independent_noise(first, second):
        return False
    size = (int(np.clip(coarse_side, 8, 64)),) * 2
    return not _differ_locally(
        *(cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (first, second))
    )


def _compute_local_contrast(luma: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(luma, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def _have_independent_noise(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the smooth regions have equally strong but uncorrelated detail, as separate exposures do."""
    contrast = _compute_local_contrast(first + second)
    is_smooth = contrast <= np.quantile(contrast, 0.6)
    details = [(each - cv2.blur(each, (3, 3)))[is_smooth].astype(float) for each in (first, second)]
    weaker, stronger = sorted(map(np.linalg.norm, details))
    return bool(weaker > 0.7 * stronger and details[0] @ details[1] < 0.15 * weaker * stronger)


def _differ_locally(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the difference exceeds noise somewhere, as where an object has moved."""
    difference = np.abs(first - second)
    # Resampling moves an edge by a fraction of a cell, in proportion to the local contrast.
    contrast = np.minimum(_compute_local_contrast(first), _compute_local_contrast(second))
    tolerance = 0.35 * contrast + 0.03 * np.ptp(first) + 4 * np.median(difference)
    return bool((difference > tolerance).any() or difference.mean() > 0.25 * first.std())
