"""Adaptation of trained input convolutions to other bands."""

import numpy as np


def adapt_input_weights(weights: np.ndarray, band_count: int, mixing: np.ndarray | None = None) -> np.ndarray:
    """Convert OIHW ``weights`` to ``band_count`` input channels.

    Each row of ``mixing`` gives an old band from the new ones. By default, a grey image keeps its response.
    """
    if weights.shape[1] == band_count:
        return weights
    if mixing is None:
        mixing = compute_band_mixing(weights.shape[1], band_count)
    return np.einsum("oshw,st->othw", weights, mixing)


def compute_band_mixing(source_count: int, target_count: int) -> np.ndarray:
    """Return the matrix whose rows give each source band as a mean of target bands, assigned cyclically.

    Adjacent bands are correlated, so a long cycle would make every row equal. Many target bands are therefore
    merged into contiguous groups first, two for each source band.
    """
    if target_count < source_count:
        return np.eye(target_count, dtype=np.float32)[np.arange(source_count) % target_count]
    groups = np.arange(target_count) * min(target_count, 2 * source_count) // target_count
    mixing = np.eye(source_count, dtype=np.float32)[:, groups % source_count]
    return mixing / mixing.sum(axis=1, keepdims=True)
