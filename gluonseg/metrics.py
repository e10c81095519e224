"""Segmentation scores: region scores from a confusion matrix, and Boundary IoU."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gluonseg.errors import UserError

CHUNK_PIXELS = 1 << 20  # bounds the temporary arrays for a very large mask
_BAND_FRACTION, _MAX_BAND_WIDTH = 0.02, 50


@dataclass(frozen=True)
class ClassScores:
    """Fractions, or None where they are undefined. ``pixels`` is the class's pixel count in the truth."""

    name: str
    iou: float | None
    dice: float | None
    precision: float | None
    recall: float | None
    pixels: int
    boundary_iou: float | None = None


@dataclass(frozen=True)
class Scores:
    """Fractions. The means skip classes with an undefined score, and are NaN if no pixel is labelled."""

    miou: float
    pixel_accuracy: float
    mean_accuracy: float
    frequency_weighted_iou: float
    per_class: list[ClassScores]
    boundary_iou: float | None = None
    """The mean over classes, or None if it was not measured."""

    def to_dict(self) -> dict[str, Any]:
        """Return the scores as strict JSON, with None in place of NaN."""
        return {
            name: None if isinstance(value, float) and math.isnan(value) else value
            for name, value in asdict(self).items()
        }

    def get_summary(self) -> dict[str, float]:
        """Return the overall scores by display name."""
        return {
            "mIoU": self.miou,
            "Pixel accuracy": self.pixel_accuracy,
            "Mean accuracy": self.mean_accuracy,
            "Frequency-weighted IoU": self.frequency_weighted_iou,
        } | ({} if self.boundary_iou is None else {"Boundary IoU": self.boundary_iou})


def percent(fraction: float | None) -> str:
    """Format a score as a percentage with one decimal, or as ``n/a``."""
    return "n/a" if fraction is None or math.isnan(fraction) else f"{100 * fraction:.1f}"


class ConfusionMatrix:
    """``counts[t, p]`` is the number of pixels of class ``t`` that were predicted as ``p``."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = tuple(classes)
        self.counts = np.zeros((len(classes), len(classes)), np.int64)

    def update(self, truth: np.ndarray, prediction: np.ndarray) -> None:
        """Count two arrays of class ids, except the pixels where ``truth`` is -1."""
        self.counts += compute_confusion_counts(truth, prediction, len(self.classes))

    def scores(self, boundary: BoundaryIoU | None = None) -> Scores:
        """Return the scores of everything counted so far, with those of ``boundary`` if it is given."""
        intersections = self.counts.diagonal().tolist()
        truth_areas, predicted_areas = self.counts.sum(1).tolist(), self.counts.sum(0).tolist()
        boundary_ious = boundary.get_per_class() if boundary else [None] * len(self.classes)
        per_class = [
            ClassScores(
                name,
                iou=_divide(intersection, truth_area + predicted_area - intersection),
                dice=_divide(2 * intersection, truth_area + predicted_area),
                precision=_divide(intersection, predicted_area),
                recall=_divide(intersection, truth_area),
                pixels=truth_area,
                boundary_iou=boundary_iou,
            )
            for name, intersection, truth_area, predicted_area, boundary_iou in zip(
                self.classes, intersections, truth_areas, predicted_areas, boundary_ious, strict=True
            )
        ]
        pixel_count = sum(truth_areas) or math.nan
        return Scores(
            miou=_average([row.iou for row in per_class]),
            pixel_accuracy=sum(intersections) / pixel_count,
            mean_accuracy=_average([row.recall for row in per_class]),
            frequency_weighted_iou=sum((row.iou or 0) * row.pixels for row in per_class) / pixel_count,
            per_class=per_class,
            boundary_iou=boundary.get_mean() if boundary else None,
        )


class BoundaryIoU:
    """The IoU of each class's inner band: its pixels that lie near another class or an ignored pixel.

    The band's width is 2% of the image's diagonal, from 1 to 50 pixels. The image's border is no boundary.
    ``counts`` holds each class's intersection, band area in the truth, and band area in the prediction.
    """

    def __init__(self, class_count: int) -> None:
        self.counts = np.zeros((3, class_count), np.int64)

    def update(self, truth: np.ndarray, prediction: np.ndarray) -> None:
        """Count two HxW arrays of class ids, except the pixels where ``truth`` is -1."""
        class_count = self.counts.shape[1]
        truth, prediction = _validate_pair(truth, prediction, class_count)
        height, width = truth.shape
        band_width = min(max(round(_BAND_FRACTION * math.hypot(height, width)), 1), _MAX_BAND_WIDTH)
        row_count = max(4 * CHUNK_PIXELS // width, 4 * band_width)
        for start in range(0, height, row_count):
            margin = min(start, band_width)
            rows = slice(start - margin, start + row_count + band_width)
            true_ids = truth[rows].astype(np.int16)
            predicted_ids = np.where(true_ids < 0, np.int16(-1), prediction[rows].astype(np.int16))
            true_band, predicted_band = (
                _select_band(ids, band_width)[margin : margin + row_count]
                for ids in (true_ids, predicted_ids)
            )
            intersection = np.where(true_band == predicted_band, true_band, np.int16(-1))
            self.counts += [_count_ids(ids, class_count) for ids in (intersection, true_band, predicted_band)]

    def get_per_class(self) -> list[float | None]:
        return [
            _divide(intersection, truth_area + predicted_area - intersection)
            for intersection, truth_area, predicted_area in self.counts.T.tolist()
        ]

    def get_mean(self) -> float:
        """Return the mean over the classes that have a boundary, or NaN if none has."""
        return _average(self.get_per_class())


def _select_band(ids: np.ndarray, band_width: int) -> np.ndarray:
    """Return ``ids`` with -1 at the pixels that have no other id within ``band_width`` rows and columns."""
    import cv2

    is_edge = cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    is_band = cv2.dilate(is_edge.view(np.uint8), np.ones((2 * band_width - 1,) * 2, np.uint8))
    return np.where(is_band, ids, np.int16(-1))


def _count_ids(ids: np.ndarray, class_count: int) -> np.ndarray:
    """Count runs instead of pixels, which is several times faster on label maps."""
    flat = ids.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return np.bincount(flat[starts] + 1, np.diff(starts, append=flat.size), class_count + 1)[1:].astype(
        np.int64
    )


def compute_confusion_counts(truth: np.ndarray, prediction: np.ndarray, class_count: int) -> np.ndarray:
    """Return the confusion counts of one pair of arrays."""
    truth, prediction = (ids.ravel() for ids in _validate_pair(truth, prediction, class_count))
    size = class_count + 1  # row and column 0 count the -1s, which is faster than masking them
    counts = np.zeros(size * size, np.int64)
    for start in range(0, truth.size, CHUNK_PIXELS):
        cells = truth[start : start + CHUNK_PIXELS].astype(np.intp) * size + (size + 1)
        cells += prediction[start : start + CHUNK_PIXELS].astype(np.intp)
        counts += np.bincount(cells, minlength=size * size)
    labeled = counts.reshape(size, size)[1:]
    if missing_count := labeled[:, 0].sum():
        raise UserError(
            f"The prediction is -1 (ignore) at {missing_count:,} labelled pixels. Excluding them would "
            "inflate the score, so predict a class for each."
        )
    return labeled[:, 1:]


def _validate_pair(
    truth: np.ndarray, prediction: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    truth, prediction = (
        validate_class_ids(truth, class_count, "truth"),
        validate_class_ids(prediction, class_count, "prediction"),
    )
    if truth.shape != prediction.shape:
        raise UserError(
            f"The truth has shape {truth.shape}, but the prediction has shape {prediction.shape}."
        )
    return truth, prediction


def validate_class_ids(ids: np.ndarray, class_count: int, name: str) -> np.ndarray:
    """Return ``ids`` as an array, or raise UserError about ``name`` unless each is a class id or -1."""
    ids = np.asarray(ids)
    if ids.dtype.kind == "f" and (ids != np.rint(ids)).any():
        raise UserError(f"The {name} must hold class ids, but not all of its values are whole numbers.")
    for value in (ids.min(), ids.max()) if ids.size else ():
        if not -1 <= value < class_count:
            raise UserError(
                f"The {name} holds {value:g}, but class ids are 0 to {class_count - 1}, or -1 to ignore."
            )
    return ids


def to_numpy(array: Any) -> np.ndarray:
    """Convert an NDArray or any array-like object, without importing MXNet."""
    return array.asnumpy() if hasattr(array, "asnumpy") else np.asarray(array)


class SegmentationMetric:
    """Pixel accuracy and mIoU, accumulated over batches, with GluonCV's interface."""

    def __init__(self, nclass: int) -> None:
        self.nclass = nclass
        self.reset()

    def reset(self) -> None:
        """Discard everything counted so far."""
        self.confusion = ConfusionMatrix([str(index) for index in range(self.nclass)])

    def update(self, labels: Any, preds: Any) -> None:
        """Count NDArrays, arrays, or equally long lists of them.

        ``preds`` holds class ids, ``(..., C, H, W)`` logits, or a model's tuple of logits, main first.
        """
        if isinstance(labels, list | tuple):
            if len(labels) != len(preds):
                raise UserError(f"Got {len(labels)} arrays of labels but {len(preds)} of predictions.")
            for label, pred in zip(labels, preds, strict=True):
                self.update(label, pred)
            return
        truth, prediction = to_numpy(labels), to_numpy(preds[0] if isinstance(preds, tuple) else preds)
        if prediction.ndim > max(truth.ndim, 2) and prediction.shape[-3] == self.nclass:
            prediction = prediction.argmax(-3)
        self.confusion.update(truth.squeeze(), prediction.squeeze())

    def get(self) -> tuple[float, float]:
        """Return pixel accuracy and mIoU."""
        scores = self.confusion.scores()
        return scores.pixel_accuracy, scores.miou


def _divide(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


def _average(values: Sequence[float | None]) -> float:
    defined = [value for value in values if value is not None]
    return sum(defined) / len(defined) if defined else math.nan
