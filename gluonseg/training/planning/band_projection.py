"""The projection of many bands to the three colours that a pretrained backbone reads."""

import numpy as np

from gluonseg.data import Split
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.training.planning.dataset_statistics import (
    WINDOW_SIDE,
    read_central_window,
    sample_indices,
    sample_labeled_pixels,
)

IMAGE_COUNT, PIXELS_PER_IMAGE = 16, 4000
# The columns are the RGB colours of one standard deviation in brightness and along each discriminant.
_AXIS_COLORS = np.array([[0.8, 0.7, 0], [0.8, -0.35, 0.35], [0.8, -0.35, -0.35]])
_RIDGE, _VARIANCE_WEIGHT = 0.02, 1e-3


def compute_band_projection(split: Split, preprocessing: Preprocessing) -> np.ndarray | None:
    """Return the 3 x bands matrix that shows mean brightness as grey, and class differences as hue.

    The hues are linear discriminants. Where there are too few classes, a principal component follows them.
    Return None if the sampled windows have no labelled pixel.
    """
    rng, samples = np.random.default_rng(0), []
    for index in sample_indices(split, IMAGE_COUNT):
        image, labels = read_central_window(split, index, WINDOW_SIDE)
        indices = sample_labeled_pixels(labels, PIXELS_PER_IMAGE, rng)
        bands = preprocessing.normalise(image).reshape(image.shape[2], -1)
        samples.append((bands[:, indices].T, labels.ravel()[indices]))
    pixels, labels = map(np.concatenate, zip(*samples, strict=True))
    if not len(labels):
        return None
    pixels = pixels - pixels.mean(axis=0)
    identity = np.eye(pixels.shape[1])
    covariance = pixels.T @ pixels / len(pixels)
    class_means = np.array([pixels[labels == class_id].mean(axis=0) for class_id in np.unique(labels)])
    brightness = np.ones(len(identity)) / np.sqrt(covariance.sum() + _RIDGE)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance + _RIDGE * identity))
    # Removing the part that brightness explains keeps the three axes uncorrelated.
    residual = identity - np.outer(covariance @ brightness, brightness)
    scatter = np.cov(class_means.T, bias=True) + _VARIANCE_WEIGHT * covariance @ covariance
    directions = np.linalg.eigh(whitening @ residual @ scatter @ residual.T @ whitening.T).eigenvectors
    return (_AXIS_COLORS @ np.vstack([brightness, directions[:, :-3:-1].T @ whitening])).astype(np.float32)
