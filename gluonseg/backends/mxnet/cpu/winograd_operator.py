"""Winograd's convolution as a custom operator that saves only its input and weight for the backward pass.

Autograd would save the transformed tiles and kernels, which nearly doubles the memory of training.
"""

import ast
import atexit
import os
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu.arrays import ConstantPool
from gluonseg.backends.mxnet.cpu.value import Value
from gluonseg.backends.mxnet.cpu.winograd import TILING_4X4, TiledInput, split_into_panels
from gluonseg.backends.mxnet.internals import restart_engine_threads
from gluonseg.graph.shapes import Shape

MAX_CHUNK_CHANNELS = 512
"""A wider input is processed in sequential chunks, which reuse the same buffers."""

_OPERATOR_NAME = "gluonseg_winograd"
_INPUT_NAMES = ("rows", "panels", "layer_input_rows")
_LOCK = threading.Lock()  # MXNet calls custom operators from several threads, and CachedOp is not thread-safe

# A thread that runs or frees a custom operator needs the GIL, which a fork or an exit never releases.
os.register_at_fork(before=restart_engine_threads)
atexit.register(restart_engine_threads)


def build_convolution(x: Value, weight: Symbol, filter_count: int, dilation: int) -> Symbol:
    """Return the output rows of a size-preserving convolution."""
    attrs = {"op_type": _OPERATOR_NAME, "size": x.shape, "dilation": dilation}
    # A custom operator cannot take oneDNN's layouts, so both operands are matrices.
    return mx.sym.Custom(x.rows, weight.reshape((filter_count, -1)), **attrs)


@lru_cache(64)
def _compile_graph(
    shape: Shape, filter_count: int, dilation: int, is_transposed: bool, context: mx.Context
) -> Callable[..., Any]:
    """Compile the layer, or its transpose and weight gradient. Callers reshape, as the graph would copy."""
    constants, (rows, panels, layer_input_rows) = ConstantPool(context), map(mx.sym.var, _INPUT_NAMES)
    tiled = TiledInput(Value(shape, "rows", rows), TILING_4X4, filter_count, dilation, constants)
    symbol = tiled.convolve(TILING_4X4.transform_kernels(mx.sym, panels, constants, is_transposed))
    if is_transposed:
        symbol = mx.sym.Group([symbol, tiled.build_transposed_weight_gradient(layer_input_rows)])
    cached_op, names = nd.CachedOp(symbol), symbol.list_inputs()

    def run_graph(*inputs: NDArray) -> Any:
        arrays = constants.arrays | dict(zip(_INPUT_NAMES, inputs, strict=False))
        return cached_op(*map(arrays.__getitem__, names))

    return run_graph


class _WinogradOperator(mx.operator.CustomOp):
    def __init__(self, shape: Shape, filter_count: int, dilation: int, context: mx.Context) -> None:
        batch, channel_count, *size = shape
        self.chunks = []
        for start in range(0, channel_count, MAX_CHUNK_CHANNELS):
            stop = min(start + MAX_CHUNK_CHANNELS, channel_count)
            convolve = _compile_graph((batch, stop - start, *size), filter_count, dilation, False, context)
            transpose = _compile_graph((batch, filter_count, *size), stop - start, dilation, True, context)
            self.chunks.append((np.s_[:, start:stop], np.s_[:, 9 * start : 9 * stop], convolve, transpose))

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        (x, weight), (y,) = in_data, out_data
        for index, (channel_slice, tap_slice, convolve, _) in enumerate(self.chunks):
            rows = x[channel_slice]
            with _LOCK:
                result = convolve(rows, split_into_panels(weight[tap_slice], y.shape[1], rows.shape[1]))
                self.assign(y, "add" if index else req[0], result.reshape(y.shape))
                y.wait_to_read()

    def backward(self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any) -> None:
        # <convolve(x), dy> equals <x, transpose(dy)>, so both have the same weight gradient.
        (x, weight), (dy,) = in_data, out_grad
        for channel_slice, tap_slice, _, transpose in self.chunks:
            rows, kernels = x[channel_slice], weight[tap_slice]
            panels = split_into_panels(kernels, rows.shape[1], dy.shape[1], is_transposed=True)
            with _LOCK:
                dx, dw = transpose(dy, panels, rows)
                dw.wait_to_read()
            results = [(channel_slice, dx.reshape(rows.shape)), (tap_slice, dw.reshape(kernels.shape))]
            for gradient, request, (region, value) in zip(in_grad, req, results, strict=True):
                if request != "null":
                    gradient[region] = gradient[region] + value if request == "add" else value


@mx.operator.register(_OPERATOR_NAME)
class _WinogradProperties(mx.operator.CustomOpProp):
    def __init__(self, size: str, dilation: str) -> None:
        super().__init__(need_top_grad=True)
        self.shape, self.dilation = ast.literal_eval(size), int(dilation)

    def list_arguments(self) -> list[str]:
        return ["rows", "weight"]

    def infer_shape(self, in_shape: Any) -> Any:
        return in_shape, [(in_shape[0][0], in_shape[1][0])], []

    def declare_backward_dependency(self, out_grad: Any, in_data: Any, out_data: Any) -> Any:
        return [*out_grad, *in_data]

    def create_operator(self, ctx: mx.Context, in_shapes: Any, in_dtypes: Any) -> _WinogradOperator:
        return _WinogradOperator(self.shape, in_shapes[1][0], self.dilation, ctx)
