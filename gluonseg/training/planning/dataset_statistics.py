"""The working scale and the class weights, from a sample of the training masks."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from gluonseg.data import Split
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError
from gluonseg.metrics import ConfusionMatrix
from gluonseg.options import format_option

MIN_TRANSFORMER_SIDE = 224  # below this, a transformer has too few patches
# A scale is sufficient if masks keep MIN_FIDELITY mIoU on a grid of FIDELITY_GRID working pixels.
FIDELITY_GRID, MIN_FIDELITY = 4, 0.9
MIN_DENSE_FRACTION = 0.1  # masks with fewer labelled pixels are strokes, whose width says nothing about scale
MAX_SAMPLED_SIDE, WINDOW_SIDE = 8192, 448
MIN_ILLUMINATION_RATIO = 0.3  # of the deviation between images to that within one


class ScaleLimits(NamedTuple):
    photo_side: int
    """The side of the square whose area is enough for everyday photos."""
    max_zoom: float


CPU_SCALE_LIMITS, GPU_SCALE_LIMITS = ScaleLimits(448, 1.5), ScaleLimits(560, 2.0)


def sample_indices(split: Split, count: int) -> list[int]:
    """Return at most ``count`` evenly spaced indices."""
    return sorted(set(np.linspace(0, len(split) - 1, count).round().astype(int).tolist()))


def get_median_size(split: Split) -> tuple[int, int]:
    """Return the size of the image of median area."""
    sizes = sorted(map(split.get_size, sample_indices(split, 32)), key=math.prod)
    return sizes[len(sizes) // 2]


def is_georeferenced(split: Split) -> bool:
    with split.open_raster(0) as raster:
        return raster.is_georeferenced


def read_central_window(split: Split, index: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most about ``side`` squared pixels of a pair."""
    size = split.get_size(index)
    return split.read_window(index, get_central_window(size, min(side / math.sqrt(math.prod(size)), 1)))


def are_labels_sparse(masks: list[np.ndarray]) -> bool:
    return bool(np.mean([np.mean(mask >= 0) for mask in masks]) < MIN_DENSE_FRACTION)


def sample_labeled_pixels(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the flat indices of at most ``count`` random labelled pixels."""
    return rng.permutation(np.flatnonzero(labels >= 0))[:count]


def does_illumination_vary(split: Split) -> bool:
    """Return False if the most frequent class is about equally bright in every image, as in a CT scan."""
    pairs = [read_central_window(split, index, WINDOW_SIDE) for index in sample_indices(split, 8)]
    class_id = np.bincount(np.concatenate([labels[labels >= 0] for _, labels in pairs]), minlength=1).argmax()
    samples = [image[::3, ::3][labels[::3, ::3] == class_id] for image, labels in pairs]
    if len(samples := [pixels for pixels in samples if len(pixels)]) < 2:
        return False
    between = np.std([np.median(pixels, axis=0) for pixels in samples], axis=0)
    return bool(
        (between > MIN_ILLUMINATION_RATIO * np.mean([pixels.std(axis=0) for pixels in samples], axis=0)).any()
    )


def select_scale(
    split: Split, default: Preprocessing, affordable_pixels: float, limits: ScaleLimits
) -> Preprocessing:
    """Shrink images as far as their masks allow, or enlarge thin structures up to ``affordable_pixels``.

    Weights that were trained on enlarged images may always continue at that size.
    """
    size = get_median_size(split)
    affordable_pixels = max(affordable_pixels, math.prod(default.get_working_size(*size)))
    side, has_patches = math.sqrt(math.prod(size)), default.multiple > 1
    factor = min(limits.photo_side / side, max(MIN_TRANSFORMER_SIDE / side if has_patches else 1, 1))
    max_factor = max(factor, 1, min(limits.max_zoom, math.sqrt(affordable_pixels) / side))
    if factor < max_factor:
        masks = [
            _read_central_labels(split, index) for index in sample_indices(split, 8 if side < 2000 else 3)
        ]
        if are_labels_sparse(masks):
            factor = max_factor = max(factor, 1)
        classes = split.label_map.classes
        while factor < max_factor and compute_fidelity(masks, factor / FIDELITY_GRID, classes) < MIN_FIDELITY:
            factor = min(factor * 1.25, max_factor)
    if 0.85 < factor < 1.1:
        factor = 1
    # Frames of one camera and map tiles have a physical scale. Photos do not, and Roboflow resizes them all.
    is_uniform = (
        len(set(map(split.get_size, sample_indices(split, 32)))) == 1 and ".rf." not in split.names[0]
    )
    if is_uniform or side * factor > 2 * limits.photo_side or is_georeferenced(split):
        return replace(default, resize="factor", size=factor)
    return replace(default, resize="long", size=round(max(size) * factor))


def resolve_class_weights(text: str | None, split: Split) -> list[float] | None:
    """Parse the weights in ``text``. "auto" is the square root of median-frequency balancing."""
    class_count = len(split.label_map.classes)
    if text is None:
        return None
    if text == "auto":
        counts = np.zeros(class_count)
        for index in sample_indices(split, 200):
            counts += np.bincount(_read_central_labels(split, index).ravel() + 1, minlength=class_count + 1)[
                1:
            ]
        return np.sqrt(np.median(counts[counts > 0]) / counts.clip(1)).clip(0.1, 10).tolist()
    try:
        weights = [float(word) for word in text.split(",")]
    except ValueError:
        weights = []
    if (
        len(weights) != class_count
        or not all(0 <= weight < math.inf for weight in weights)
        or not any(weights)
    ):
        raise UserError(
            f"{format_option('class_weights', text)}: expected 'auto', or {class_count} comma-separated "
            "numbers of 0 or more."
        )
    return weights


def get_central_window(size: tuple[int, int], fraction: float) -> tuple[slice, slice]:
    """Return the window that covers the central ``fraction`` of each side."""
    top, left = (int(length * (1 - fraction) / 2) for length in size)
    return slice(top, size[0] - top), slice(left, size[1] - left)


def _read_central_labels(split: Split, index: int) -> np.ndarray:
    size = split.get_size(index)
    if math.prod(size) <= MAX_SAMPLED_SIDE**2:
        return split.read_labels(index)
    return split.read_window(
        index, get_central_window(size, MAX_SAMPLED_SIDE / 2 / math.sqrt(math.prod(size)))
    )[1]


def compute_fidelity(masks: list[np.ndarray], factor: float, classes: tuple[str, ...]) -> float:
    """Return the mIoU of ``masks`` with their own copies after resizing by ``factor`` and back."""
    confusion = ConfusionMatrix(classes)
    for mask in masks:
        size = [max(round(length * factor), 1) for length in mask.shape[::-1]]
        coarse = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        restored = cv2.resize(coarse, mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        confusion.update(np.where(restored < 0, -1, mask), np.maximum(restored, 0))
    return confusion.scores().miou if confusion.counts.any() else 1.0
