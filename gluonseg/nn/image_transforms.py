"""Resizing and normalisation of images on the host."""

from collections.abc import Sequence

import cv2
import numpy as np

from gluonseg.nn.interpolation import compute_antialiased_taps


def resize_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize an HWC image with anti-aliased bilinear filtering and no rounding, as an exported graph does."""
    if image.shape[:2] == size:
        return image
    image_chw = np.empty((image.shape[2], *size), np.float32)
    for channel, plane in enumerate(image_chw):
        columns = cv2.transpose(_resize_rows(np.ascontiguousarray(image[..., channel]), size[0]))
        cv2.transpose(_resize_rows(columns, size[1]), plane)
    return np.moveaxis(image_chw, 0, -1)


def _resize_rows(plane: np.ndarray, row_count: int) -> np.ndarray:
    """OpenCV has no such filter, and Pillow takes three times as long on floats."""
    indices, weights = compute_antialiased_taps(len(plane), row_count)
    return (weights[:, None] @ plane[indices].astype(np.float32, copy=False))[:, 0]


def normalize_images(images: np.ndarray, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
    """Convert ``(..., H, W, C)`` pixels to standardised ``(..., C, H, W)`` float32, with NaN as 0."""
    normalized = np.moveaxis(images, -1, -3).astype(np.float32, order="C")
    normalized -= np.array(mean, np.float32)[:, None, None]
    normalized /= np.array(std, np.float32)[:, None, None]
    if images.dtype.kind == "f":
        normalized[np.isnan(normalized)] = 0
    return normalized
