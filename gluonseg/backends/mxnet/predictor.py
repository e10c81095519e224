"""Predictors that run on MXNet."""

import threading
from collections.abc import Iterable

import mxnet as mx
import numpy as np

from gluonseg.backends.base import Parameters
from gluonseg.backends.mxnet.cpu import Program
from gluonseg.backends.mxnet.cpu.int8 import Int8Program, Ranges
from gluonseg.errors import UserError
from gluonseg.graph import Graph
from gluonseg.options import format_option

MXNET_LOCK = threading.RLock()
"""Serialises calls into MXNet, whose front end is not thread-safe."""


class MXNetPredictor:
    def __init__(self, program: Program, context: mx.Context) -> None:
        self._program, self._context = program, context

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        with MXNET_LOCK:
            outputs = self._program(*(mx.nd.array(array, self._context) for array in inputs))
            return [output.asnumpy() for output in outputs]


class Int8Predictor(MXNetPredictor):
    """Runs a graph of one input in 8-bit integers. Give ``ranges``, or call :meth:`calibrate` first."""

    _program: Int8Program

    def __init__(self, graph: Graph, parameters: Parameters, ranges: Ranges | None = None) -> None:
        context = next(iter(parameters.values())).list_ctx()[0]
        if context.device_type != "cpu" or not mx.runtime.Features().is_enabled("MKLDNN"):
            raise UserError(
                f"{format_option('int8', True)} needs a CPU and a build of MXNet that has oneDNN."
            )
        super().__init__(Int8Program(graph, parameters, parameters), context)
        self._program.ranges = ranges or {}

    def calibrate(self, inputs: Iterable[np.ndarray]) -> Ranges:
        """Measure, keep and return the activation ranges on normalised NCHW ``inputs``."""
        with MXNET_LOCK:
            self._program.calibrate(mx.nd.array(array, self._context) for array in inputs)
        return self._program.ranges
