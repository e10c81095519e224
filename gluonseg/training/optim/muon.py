"""Muon's orthogonalisation (Jordan et al., 2024), which brings a gradient's singular values near to 1.

Rare directions then count as much as common ones, so thin and rare classes are learnt in far fewer steps.
"""

from gluonseg.backends import Tensor

# Each Newton-Schulz iteration maps a singular value s to A * s + B * s**3 + C * s**5.
_A, _B, _C = 3.4445, -4.775, 2.0315
_ITERATION_COUNT = 4
_ADAM_UPDATE_RMS = 0.2  # matching it lets Muon and Adam share one learning rate


def orthogonalize(gradient: Tensor) -> Tensor:
    """Return the update direction for a NumPy or PyTorch ``gradient``.

    The iteration runs on the Gram matrix, which is symmetric and much smaller than a wide kernel.
    """
    matrix = gradient.reshape(len(gradient), -1)
    gram = matrix @ matrix.T
    squared_norm = gram.trace() + 1e-30
    gram /= squared_norm
    product = factor = _compute_factor(gram)
    for _ in range(_ITERATION_COUNT - 1):
        gram = factor @ gram @ factor
        factor = _compute_factor(gram)
        product = factor @ product
    scale = _ADAM_UPDATE_RMS * max(matrix.shape) ** 0.5 * squared_norm**-0.5
    return ((scale * product) @ matrix).reshape(gradient.shape)


def _compute_factor(gram: Tensor) -> Tensor:
    factor = _B * gram + _C * (gram @ gram)
    factor.reshape(-1)[:: len(gram) + 1] += _A  # the diagonal
    return factor
