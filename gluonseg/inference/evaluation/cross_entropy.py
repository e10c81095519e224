"""An estimate of the cross-entropy of one image, from a grid of its pixels."""

import math

import numpy as np

from gluonseg.backends.base import Backend
from gluonseg.inference.tiling import LogitTile
from gluonseg.nn.interpolation import compute_resize_taps

SAMPLE_COUNT = 64 * 64


class CrossEntropy:
    """Samples about ``SAMPLE_COUNT`` labelled pixels, so the grid is dense where labels are sparse."""

    def __init__(self, truth: np.ndarray, backend: Backend) -> None:
        self._truth, self._backend = truth, backend
        self._labelled_count = np.count_nonzero(truth >= 0)
        self._step = max(math.isqrt(self._labelled_count // SAMPLE_COUNT), 1)
        self._pending: LogitTile | None = None
        self._total, self._sample_count = 0.0, 0

    def add(self, tile: LogitTile) -> None:
        """Defer the work on the latest ``tile``, so that another thread can do it for an untiled image."""
        self._flush()
        self._pending = tile

    def compute_sum(self) -> float:
        """Return the estimated sum over all labelled pixels."""
        self._flush()
        return self._total / max(self._sample_count, 1) * self._labelled_count

    def _flush(self) -> None:
        tile, self._pending = self._pending, None
        if tile is None:
            return
        truth = self._truth[tile.window]
        height, width = (-(-length // self._step) for length in truth.shape)
        rows, columns = (
            taps.lower + (taps.weight > 0.5)
            for length, count in zip(truth.shape, (height, width), strict=True)
            for taps in [compute_resize_taps(length, count, tile.resampling.align_corners)]
        )
        class_ids = truth[rows[:, None], columns]
        if not (is_labelled := class_ids >= 0).any():
            return
        sampled = self._backend.resize_logits(tile.logits, tile.resampling._replace(size=(height, width)))
        logits = self._backend.to_numpy(sampled)[:, is_labelled]
        logits -= logits.max(axis=0)
        true_logits = logits[class_ids[is_labelled], np.arange(logits.shape[1])]
        self._total += float((np.log(np.exp(logits).sum(axis=0)) - true_logits).sum())
        self._sample_count += logits.shape[1]
