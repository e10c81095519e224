"""Selecting, during an evaluation, the few images that the report shows."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from gluonseg.metrics import compute_confusion_counts
from gluonseg.viz.display import ImageLike, render_rgb
from gluonseg.viz.overlays import resize_labels

WORST_COUNT = 6
MIN_SIDE_LIMIT, MAX_SIDE_LIMIT = 256, 768
TOTAL_PIXELS = 6_000_000
"""The pixel budget of all examples, which bounds the size of a report with many classes."""
MIN_SHORT_SIDE = 16
ERROR_COLOR = (235, 20, 60)


@dataclass(frozen=True, eq=False)
class Example:
    """Reduced copies of one image and its labels. ``iou`` is the mean over its true classes, at full size."""

    name: str
    iou: float
    image: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    error_density: np.ndarray
    """The fraction of wrong pixels under each pixel, from 0 to 255."""

    def render_errors(self) -> np.ndarray:
        """Return the image in pale grey, with the wrong pixels in red."""
        background = cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY)[..., None] * np.float32(0.45) + 130
        # The square root keeps an error visible that is thinner than one reduced pixel.
        opacity = np.sqrt(self.error_density[..., None] / np.float32(255))
        return (background + opacity * (np.array(ERROR_COLOR, np.float32) - background)).astype(np.uint8)


class Examples:
    """The worst images and one image of each class. Memory does not grow with the number of images."""

    def __init__(self, nclass: int) -> None:
        self.worst: list[Example] = []
        self.by_class: dict[int, Example] = {}
        self._prominences = np.full(nclass, -1.0)
        side = math.isqrt(TOTAL_PIXELS // (nclass + WORST_COUNT))
        self._max_side = min(max(side, MIN_SIDE_LIMIT), MAX_SIDE_LIMIT)

    def add(self, name: str, image: ImageLike, truth: np.ndarray, prediction: np.ndarray) -> None:
        """Keep a reduced copy of a scored image, of any bands, if the report will show it."""
        counts = compute_confusion_counts(truth, prediction, len(self._prominences))
        intersections, truth_areas = counts.diagonal(), counts.sum(1)
        class_ids = np.flatnonzero(truth_areas)
        if not class_ids.size:
            return
        unions = truth_areas + counts.sum(0) - intersections
        iou = float(np.mean(intersections[class_ids] / unions[class_ids]))
        # A class is most prominent where it covers half of the image. The prediction plays no part, so the
        # examples are unbiased and stay the same throughout a run.
        prominences = np.minimum(truth_areas, truth.size - truth_areas) / truth.size
        improved_ids = class_ids[prominences[class_ids] > self._prominences[class_ids]]
        if not improved_ids.size and len(self.worst) == WORST_COUNT and iou >= self.worst[-1].iou:
            return
        example = self._create_example(name, iou, image, truth, prediction)
        self._prominences[improved_ids] = prominences[improved_ids]
        self.by_class.update(dict.fromkeys(improved_ids.tolist(), example))
        self.worst = sorted([*self.worst, example], key=lambda each: each.iou)[:WORST_COUNT]

    def group_by_example(self) -> dict[Example, list[int]]:
        """Return each distinct entry of ``by_class`` with its class ids, in class order."""
        groups: dict[Example, list[int]] = {}
        for class_id in sorted(self.by_class):
            groups.setdefault(self.by_class[class_id], []).append(class_id)
        return groups

    def _create_example(
        self, name: str, iou: float, image: ImageLike, truth: np.ndarray, prediction: np.ndarray
    ) -> Example:
        scale = min(self._max_side / max(truth.shape), 1)
        # A very thin image is stretched, or nothing of it would be visible.
        width, height = (max(round(side * scale), min(side, MIN_SHORT_SIDE)) for side in truth.shape[::-1])
        # Subsampling first bounds the cost for a large scene.
        window = np.s_[:: max(truth.shape[0] // (4 * height), 1), :: max(truth.shape[1] // (4 * width), 1)]
        rgb = render_rgb(image if isinstance(image, Image.Image) else np.asarray(image)[window])
        errors = ((truth[window] != prediction[window]) & (truth[window] >= 0)) * np.uint8(255)
        rgb, errors = (
            cv2.resize(each, (width, height), interpolation=cv2.INTER_AREA) for each in (rgb, errors)
        )
        truth, prediction = (
            resize_labels(ids, (width, height)).astype(np.int16) for ids in (truth, prediction)
        )
        return Example(name, iou, rgb, truth, prediction, errors)
