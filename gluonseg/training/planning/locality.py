"""A quick, deterministic probe of whether labels follow from local appearance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gluonseg.data import Split
from gluonseg.metrics import ConfusionMatrix
from gluonseg.model_zoo.backbones.dinov2 import PATCH_SIZE
from gluonseg.training.planning.dataset_statistics import (
    WINDOW_SIDE,
    are_labels_sparse,
    compute_fidelity,
    read_central_window,
    sample_indices,
    sample_labeled_pixels,
)

IMAGE_COUNT, PIXEL_COUNT, SPARSE_WINDOW_SIDE = 8, 32_000, 1024
MAX_BAND_COUNT, BLUR_COUNT, HIDDEN_WIDTH = 6, 4, 192
FOLD_CELL_SIDE = 32
# The full-resolution network gains more over the pixel classifier than the detail head does over patches.
MAX_PATCH_MIOU, MIN_PIXEL_MIOU, PIXEL_MIOU_MARGIN = 0.8, 0.55, 0.05
MIN_SPARSE_PIXEL_MIOU = 0.7


class Locality(NamedTuple):
    pixel_miou: float
    """The cross-validated score of a classifier of each pixel's neighbourhood."""
    patch_miou: float | None
    """The score of the true masks at the resolution of a transformer's patches. None for sparse labels."""

    @property
    def favors_full_resolution(self) -> bool:
        if self.patch_miou is None:
            return self.pixel_miou > MIN_SPARSE_PIXEL_MIOU
        minimum = max(self.patch_miou - PIXEL_MIOU_MARGIN, MIN_PIXEL_MIOU)
        return self.patch_miou < MAX_PATCH_MIOU and self.pixel_miou > minimum


def measure_locality(split: Split) -> Locality:
    indices, classes = sample_indices(split, IMAGE_COUNT), split.label_map.classes
    pairs = [read_central_window(split, index, WINDOW_SIDE) for index in indices]
    masks = [labels for _, labels in pairs]
    if not are_labels_sparse(masks):
        return Locality(
            _score_pixel_classifier(pairs, classes), compute_fidelity(masks, 1 / PATCH_SIZE, classes)
        )
    pairs = [read_central_window(split, index, SPARSE_WINDOW_SIDE) for index in indices]
    return Locality(_score_pixel_classifier(pairs, classes), None)


def _score_pixel_classifier(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]], classes: tuple[str, ...]
) -> float:
    """Fit ridge regression on random ReLU features to one colour of a checkerboard, and score the other."""
    rng, samples = np.random.default_rng(0), []
    for image, labels in pairs:
        pixels = sample_labeled_pixels(labels, PIXEL_COUNT // len(pairs), rng)
        cell_sums = sum(position // FOLD_CELL_SIDE for position in np.unravel_index(pixels, labels.shape))
        samples.append((_compute_features(image, pixels), labels.ravel()[pixels], cell_sums % 2 == 0))
    features, targets, is_even = map(np.concatenate, zip(*samples, strict=True))
    if is_even.all() or not is_even.any():
        return 0.0
    features = ((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-12)).clip(-5, 5)
    weights = rng.standard_normal((features.shape[1], HIDDEN_WIDTH), np.float32) / math.sqrt(
        features.shape[1]
    )
    hidden = np.maximum(features @ weights + rng.standard_normal(HIDDEN_WIDTH, np.float32), 0)
    sample_weights = np.float32(np.bincount(targets)[targets] / len(targets)) ** -0.5
    confusion = ConfusionMatrix(classes)
    for is_fitted in (is_even, ~is_even):
        weighted = hidden[is_fitted].T * sample_weights[is_fitted]
        gram = weighted @ hidden[is_fitted] + 1e-3 * is_fitted.sum() * np.eye(HIDDEN_WIDTH)
        solution = np.linalg.solve(gram, weighted @ (targets[is_fitted, None] == np.arange(len(classes))))
        confusion.update(targets[~is_fitted], (hidden[~is_fitted] @ np.float32(solution)).argmax(axis=1))
    return confusion.scores().miou


def _compute_features(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the intensity of each band at ``pixels``, and its differences of Gaussians."""
    columns = []
    for band in np.moveaxis(image, 2, 0)[:: math.ceil(image.shape[2] / MAX_BAND_COUNT)]:
        band = np.nan_to_num(band.astype(np.float32))
        blurred = [cv2.GaussianBlur(band, (0, 0), 2**level).ravel()[pixels] for level in range(BLUR_COUNT)]
        columns += [blurred[0], *np.diff([band.ravel()[pixels], *blurred], axis=0)]
    return np.stack(columns, axis=1)
