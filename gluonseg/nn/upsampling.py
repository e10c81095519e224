"""From a head's coarse logits to full-size labels and probabilities on the host, in bounded memory."""

import numpy as np

from gluonseg.nn.interpolation import Resampling, ResizeTaps

STRIP_PIXEL_COUNT = 2**15


def resize_logits(logits: np.ndarray, resampling: Resampling) -> np.ndarray:
    """Resize CHW logits."""
    if resampling.is_identity(logits.shape[1:]):
        return logits
    row_taps, column_taps = resampling.compute_taps(logits.shape[1:])
    resized = np.empty((len(logits), *resampling.size), logits.dtype)
    # One class at a time, so that intermediate arrays stay in the cache.
    for source, target in zip(logits[:, None], resized[:, None], strict=True):
        target[:] = _interpolate(_interpolate(source, 2, column_taps), 1, row_taps)
    return resized


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=0))
    exponentials /= exponentials.sum(axis=0)
    return exponentials


def compute_labels(logits: np.ndarray, resampling: Resampling) -> np.ndarray:
    """Return the argmax of the resized CHW logits. Only classes that can be the maximum are resized."""
    labels = np.empty(resampling.size, get_label_dtype(len(logits)))
    if resampling.is_identity(logits.shape[1:]):
        _write_argmax(logits, np.arange(len(logits)), labels)
        return labels
    (lower, upper, weight), column_taps = resampling.compute_taps(logits.shape[1:])
    strip_height = max(STRIP_PIXEL_COUNT // labels.shape[1], 8)
    for top in range(0, len(labels), strip_height):
        rows, offset = slice(top, top + strip_height), lower[top]
        source = logits[:, offset : upper[rows][-1] + 1]
        class_ids = _find_candidate_classes(source)
        strip = _interpolate(source[class_ids], 2, column_taps)
        strip = _interpolate(strip, 1, ResizeTaps(lower[rows] - offset, upper[rows] - offset, weight[rows]))
        _write_argmax(strip, class_ids, labels[rows])
    return labels


def get_label_dtype(class_count: int) -> type[np.unsignedinteger]:
    return np.uint8 if class_count <= 256 else np.uint16


def _write_argmax(logits: np.ndarray, class_ids: np.ndarray, labels: np.ndarray) -> None:
    maxima, class_ids = logits[0].copy(), class_ids.astype(labels.dtype)
    labels[:] = class_ids[0]
    for class_id, plane in zip(class_ids[1:], logits[1:], strict=True):
        # class_ids ascend, so a maximum replaces the branch on plane > maxima.
        np.maximum(labels, (plane > maxima) * class_id, out=labels)
        np.maximum(maxima, plane, out=maxima)


def _find_candidate_classes(logits: np.ndarray) -> np.ndarray:
    """Exclude each class whose maximum over every 2x2 cell is below another class's minimum there."""
    high = low = logits
    if logits.shape[1] > 1:
        high, low = np.maximum(high[:, 1:], high[:, :-1]), np.minimum(low[:, 1:], low[:, :-1])
    if logits.shape[2] > 1:
        high, low = np.maximum(high[..., 1:], high[..., :-1]), np.minimum(low[..., 1:], low[..., :-1])
    return np.flatnonzero((high >= low.max(axis=0)).any(axis=(1, 2)))


def _interpolate(array_chw: np.ndarray, axis: int, taps: ResizeTaps) -> np.ndarray:
    start, result = array_chw.take(taps.lower, axis), array_chw.take(taps.upper, axis)
    result -= start
    result *= taps.weight[:, None] if axis == 1 else taps.weight
    result += start
    return result
