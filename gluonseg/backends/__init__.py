"""Backends, which execute traced graphs. Importing this package loads neither MXNet nor PyTorch."""

from gluonseg.backends.base import Backend, Executor, NonFiniteOutputError, Predictor, Tensor
from gluonseg.backends.selection import BACKEND_NAMES, select_backend

__all__ = [
    "BACKEND_NAMES",
    "Backend",
    "Executor",
    "NonFiniteOutputError",
    "Predictor",
    "Tensor",
    "select_backend",
]
