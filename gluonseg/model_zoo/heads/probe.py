"""A linear classifier of backbone features, from which a new head can be initialised."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

LOGIT_SCALE = 6.0  # from a class's fraction of a cell to its logit
RESIDUAL_SCALE = 0.1  # of randomly initialised branches, whose outputs would mask the probe's


class LinearProbe(NamedTuple):
    """Estimates a cell's class fractions as ``weights @ (features - feature_means) + class_fractions``."""

    weights: np.ndarray
    feature_means: np.ndarray
    class_fractions: np.ndarray
    deviations: np.ndarray
    """The standard deviation of each class's estimate."""

    def write_parameters(
        self,
        arrays: Mapping[str, np.ndarray],
        projection_names: Sequence[str],
        norm_name: str,
        classifier_name: str,
        offset: float = 0.0,
    ) -> np.ndarray:
        """Write the probe into 1x1 projections, the BatchNorm of their sum, and a classifier.

        Each class takes one channel, in order of decreasing deviation, up to half of the channels. Return
        those channels, which BatchNorm gives a mean of ``offset`` and a variance of 1.
        """
        kernels = [arrays[f"{name}.weight"][..., 0, 0] for name in projection_names]
        class_ids = np.argsort(-self.deviations)[: min(np.sum(self.deviations > 0), len(kernels[0]) // 2)]
        weights, deviations = self.weights[class_ids], self.deviations[class_ids]
        channels = np.arange(len(class_ids))
        # BatchNorm cancels a filter's norm, which is kept because it sets the effective learning rate.
        scales = np.linalg.norm(np.hstack(kernels)[channels], axis=1) / np.linalg.norm(weights, axis=1)
        boundaries = np.cumsum([kernel.shape[1] for kernel in kernels])[:-1]
        for kernel, part in zip(kernels, np.hsplit(weights * scales[:, None], boundaries), strict=True):
            kernel[channels] = part
        means = scales * (weights @ self.feature_means)
        set_normalization(arrays, norm_name, channels, means, scales * deviations, offset)
        arrays[f"{classifier_name}.weight"][class_ids, channels, 0, 0] = LOGIT_SCALE * deviations
        arrays[f"{classifier_name}.bias"][:] = LOGIT_SCALE * self.class_fractions
        arrays[f"{classifier_name}.bias"][class_ids] -= LOGIT_SCALE * offset * deviations
        return channels


@runtime_checkable
class ProbedHead(Protocol):
    probed_features: tuple[int, ...]
    """The indices of the backbone's features that the probe reads."""

    def embed_probe(self, probe: LinearProbe) -> None:
        """Initialise the coarse logits from ``probe``."""


def set_normalization(
    arrays: Mapping[str, np.ndarray],
    name: str,
    channels: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
    offset: float,
) -> None:
    """Make ``channels`` of BatchNorm ``name`` standardise their input and add ``offset``."""
    values = {"running_mean": means, "running_var": deviations**2, "gamma": 1, "beta": offset}
    for parameter_name, value in values.items():
        arrays[f"{name}.{parameter_name}"][channels] = value
