"""The protocols through which the trainer and ``Segmenter`` execute traced graphs."""

from __future__ import annotations  # else help() fails on names that only type checkers import

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from gluonseg.backends.devices import Device
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.errors import UserError
from gluonseg.nn.interpolation import Resampling

if TYPE_CHECKING:
    from mxnet.gluon import Parameter

    from gluonseg.graph import Graph

type Tensor = Any
"""An array in the backend's memory. Callers may use only ``shape``, forward slices and arithmetic."""

type Parameters = Mapping[str, Parameter]
"""Gluon parameters under their checkpoint names."""


class NonFiniteOutputError(UserError):
    """A model's output contains NaN or infinity."""

    def __init__(
        self,
        message: str = "The model's output is not finite: its weights are corrupt, or training diverged.",
    ) -> None:
        super().__init__(message)


class Predictor(Protocol):
    """Runs a graph with fixed weights. It is thread-safe, and later calls do not modify its outputs."""

    def __call__(self, *inputs: Tensor) -> list[Tensor]: ...


class UpdateRule(Protocol):
    """An optimiser's update of one tensor, written in MXNet's operators."""

    @property
    def state_names(self) -> tuple[str, ...]: ...

    @property
    def is_elementwise(self) -> bool:
        """Whether a backend may update the concatenation of several parameters in one call."""

    def update(
        self, F: Any, weight: Any, gradient: Any, state: Sequence[Any], learning_rate: Any, step: Any
    ) -> None:
        """Update ``weight`` and ``state`` in place. ``step`` counts from 1.

        ``F`` has MXNet's update operators, and the context manager ``open_arrays``, which yields writable
        NumPy or PyTorch views of its arguments. The scalars may be on the device.
        """


class ParameterGroup(NamedTuple):
    names: tuple[str, ...]
    rule: UpdateRule
    learning_rate_factor: float


@dataclass(frozen=True)
class ExecutorOptions:
    """``kvstore`` applies only to MXNet, and ``compile`` only to PyTorch."""

    dtype: str = "float32"
    syncbn: bool = False
    kvstore: str = "device"
    compile: bool = False
    process_group: ProcessGroup = field(default_factory=ProcessGroup)


class StepOutput(NamedTuple):
    """The training graph's outputs, summed over micro-batches, devices and processes."""

    loss: Tensor
    confusion: Tensor


class Executor(Protocol):
    """Trains the parameters of a graph whose outputs are the fields of :class:`StepOutput`.

    It owns the weights, the devices, mixed precision, SyncBN and gradient reduction.
    """

    def accumulate_gradients(self, samples: Sequence[Tensor], constants: Sequence[Tensor], seed: int) -> None:
        """Add one micro-batch's gradients. The graph's inputs are ``samples`` and then ``constants``.

        ``samples`` are split over devices along their first axis.
        """

    def apply_gradients(self, learning_rate: float, step: int) -> StepOutput:
        """Reduce the accumulated gradients over processes and make update number ``step``, from 1."""

    def create_predictor(self, graph: Graph) -> Predictor:
        """Return a predictor with the current weights, and rank 0's BatchNorm statistics on every rank."""

    def are_parameters_finite(self) -> bool: ...

    def export_parameters(self) -> None:
        """Write the current weights to the Gluon parameters."""

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return the optimiser state, with MXNet's meaning on every backend."""

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None: ...


class Backend(Protocol):
    name: str
    devices: Sequence[Device]

    def describe(self) -> str:
        """Return the backend and its devices, such as "torch on gpu:0 (NVIDIA H100)"."""

    def create_predictor(self, graph: Graph, parameters: Parameters, dtype: str | None = None) -> Predictor:
        """Return a predictor on the first device. ``dtype=None`` selects its fastest type."""

    def create_executor(
        self, graph: Graph, parameters: Parameters, groups: Sequence[ParameterGroup], options: ExecutorOptions
    ) -> Executor:
        """Return an executor. Parameters that are in none of ``groups`` are frozen."""

    def resolve_dtype(self, dtype: str | None) -> str:
        """Return the compute type for ``dtype``, or raise UserError if the devices do not support it."""

    def from_numpy(self, array: np.ndarray) -> Tensor: ...

    def to_numpy(self, tensor: Tensor) -> np.ndarray: ...

    def prepare_images(
        self,
        images: np.ndarray,
        mean: Sequence[float],
        std: Sequence[float],
        size: tuple[int, int] | None = None,
        padded_size: tuple[int, int] | None = None,
    ) -> Tensor:
        """Resize NHWC ``images`` to ``size``, standardise them to NCHW float32, and pad them.

        NaN becomes 0. Padding repeats the last row and column.
        """

    def resize_logits(self, logits: Tensor, resampling: Resampling) -> Tensor:
        """Resize CHW logits."""

    def compute_labels(self, logits: Tensor, resampling: Resampling) -> np.ndarray:
        """Return the argmax of the resized CHW logits, or raise :class:`NonFiniteOutputError`."""
