"""Ridge regression from cached features to classes. A head that starts from it needs far fewer steps."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from gluonseg.model_zoo.heads.probe import LinearProbe

CELL_COUNT, MAX_CANDIDATE_CELL_COUNT = 12_000, 2**18
SAMPLES_PER_CELL_SIDE = 6
REGULARIZATION = 0.3  # relative to each channel's variance


def fit_linear_probe(
    read_view: Callable[[int], tuple[np.ndarray, Sequence[np.ndarray]]], view_count: int, class_count: int
) -> LinearProbe | None:
    """Regress the class fractions of feature cells on their channels. Return None if no cell has a label.

    ``read_view`` returns a square view's labels and its CHW feature maps, the finest first.
    """
    _, (finest_feature, *_) = read_view(0)
    cells_per_view = math.prod(finest_feature.shape[1:])
    view_indices = range(min(view_count, math.ceil(MAX_CANDIDATE_CELL_COUNT / cells_per_view)))
    labels = np.stack([_group_labels_by_cell(*read_view(index)) for index in view_indices])
    if not (is_selected := _select_cells(labels)).any():
        return None
    features = np.concatenate(
        [_gather_cells(read_view(index)[1], is_selected[index]) for index in view_indices], dtype=np.float32
    )
    counts = np.array([np.bincount(cell[cell >= 0], minlength=class_count) for cell in labels[is_selected]])
    targets = np.float32(counts / counts.sum(axis=1, keepdims=True))
    feature_means, class_fractions = features.mean(axis=0), targets.mean(axis=0)
    features -= feature_means
    gram = features.T @ features
    gram[np.diag_indices_from(gram)] += REGULARIZATION * gram.diagonal() + 1e-6
    weights = np.linalg.solve(gram, features.T @ (targets - class_fractions)).T
    return LinearProbe(weights, feature_means, class_fractions, (features @ weights.T).std(axis=0))


def _group_labels_by_cell(labels: np.ndarray, features: Sequence[np.ndarray]) -> np.ndarray:
    """Return a (rows, columns, samples) array of labels, on the grid of the finest feature map."""
    side, count = features[0].shape[-1], SAMPLES_PER_CELL_SIDE
    samples = cv2.resize(labels, (side * count,) * 2, interpolation=cv2.INTER_NEAREST_EXACT)
    return samples.reshape(side, count, side, count).swapaxes(1, 2).reshape(side, side, -1)


def _select_cells(labels: np.ndarray) -> np.ndarray:
    """Return the mask of a sample of labelled cells, with each class at the square root of its frequency."""
    class_weights = np.bincount(labels.ravel() + 1).clip(1).astype(np.float32) ** -0.5
    class_weights[0] = 0
    weights = class_weights[labels + 1].sum(axis=-1)
    # The largest of these keys are a weighted sample without replacement.
    keys = weights / np.random.default_rng(0).exponential(size=weights.shape)
    return (keys > 0) & (keys >= np.sort(keys, axis=None)[-CELL_COUNT:][0])


def _gather_cells(features: Sequence[np.ndarray], is_selected: np.ndarray) -> np.ndarray:
    """Return a (cells, channels) matrix of all feature maps."""
    positions = np.array(is_selected.nonzero())
    return np.concatenate([each[:, *(positions * each.shape[-1] // len(is_selected))] for each in features]).T
