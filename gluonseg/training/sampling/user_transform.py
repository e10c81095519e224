"""The user's ``transform``, which has albumentations' calling convention."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gluonseg.errors import UserError

type Transform = Callable[..., Mapping[str, Any]]

MAX_RESIZE_HISTOGRAM_DISTANCE = 0.02


def apply_transform(
    transform: Transform, image: np.ndarray, labels: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the transformed image and labels, and the factor by which ``transform`` resized them.

    An output of another size was resized if it has the input's class fractions, and was cropped otherwise.
    """
    result = transform(image=image.copy(), mask=labels.copy())
    if not isinstance(result, Mapping) or not {"image", "mask"} <= result.keys():
        raise UserError(
            "transform(image=, mask=) must return a dict with 'image' and 'mask', "
            f"not {type(result).__name__}."
        )
    new_image, new_labels = np.asarray(result["image"]), np.asarray(result["mask"])
    if new_image.dtype != image.dtype or new_image.shape != (*new_labels.shape, image.shape[2]):
        raise UserError(
            f"transform returned a {new_image.dtype} image of shape {new_image.shape} with a mask of shape "
            f"{new_labels.shape}. Expected {image.dtype} (height, width, {image.shape[2]}) and (height, "
            "width). "
            "Remove Normalize and ToTensor: the model normalises its own input."
        )
    if (
        new_labels.min() < -1
        or new_labels.max() >= class_count
        or np.any(new_labels != new_labels.astype(np.int16))
    ):
        raise UserError(
            f"transform returned mask values from {new_labels.min()} to {new_labels.max()}. "
            f"Expected integer class ids from 0 to {class_count - 1}, or -1 for ignored pixels."
        )
    new_labels = new_labels.astype(np.int16)
    old_fractions, new_fractions = (
        np.bincount(mask.ravel() + 1, minlength=class_count + 1) / mask.size for mask in (labels, new_labels)
    )
    is_resized = np.abs(old_fractions - new_fractions).sum() <= MAX_RESIZE_HISTOGRAM_DISTANCE
    return new_image, new_labels, math.sqrt(new_labels.size / labels.size) if is_resized else 1.0
