"""Dense layers, resizing, pooling, broadcasting and batched products as matrix products in oneDNN."""

import math
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu.arrays import ConstantPool
from gluonseg.backends.mxnet.cpu.fusion import ConvolutionOutput, create_operation
from gluonseg.backends.mxnet.cpu.value import Value, concatenate, matmul_transposed
from gluonseg.graph import Node, SizedGraph
from gluonseg.graph.shapes import Shape
from gluonseg.nn.interpolation import compute_resize_matrix
from gluonseg.runtime.cpu import VECTOR_WIDTH

MAX_MATRIX_RESIZE = 512
"""The source length above which a resize by matrix products is slower than MXNet's operator."""

MIN_SEPARATE_PRODUCT = 2**20
"""The multiplication count from which the products of a batch run separately."""

MIN_CONVOLUTION_TOKENS = 400
"""The token count that amortises the two layout conversions around an MLP that runs as convolutions."""


def is_convolution_profitable(layer: Node, x: Value, graph: SizedGraph) -> bool:
    """Return whether dense ``layer`` is half of an MLP on many tokens. Only convolutions prepack weights."""
    consumer = graph.get_sole_consumer(layer)
    return (
        (x.layout == "channels" or (consumer is not None and consumer.op == "LeakyReLU"))
        and len(graph.get_shape(layer)) == 3
        and x.shape[1] >= MIN_CONVOLUTION_TOKENS
        and x.shape[2] % VECTOR_WIDTH == layer.get("num_hidden") % VECTOR_WIDTH == 0
    )


def fold_scale(scaling: Node, *arrays: Any) -> list[Any]:
    """Scale a dense layer's weight and bias. Any factor array of ``scaling`` is the last of ``arrays``."""
    *layer_arrays, scale = arrays if len(scaling.inputs) > 1 else (*arrays, scaling.get("scalar"))
    return [(array.T * scale).T for array in layer_arrays]


def build_dense_convolution(x: Value, shape: Shape, arrays: list[Symbol]) -> Value:
    attrs = {"kernel": (1, 1), "num_filter": shape[2], "no_bias": len(arrays) == 1}
    return ConvolutionOutput(shape, "channels", [x.channels, *arrays], create_operation("Convolution", attrs))


def build_resize(x: Value, shape: Shape, align_corners: bool, constants: ConstantPool) -> Value:
    if shape == x.shape:
        return x
    if max(x.shape[2:]) > MAX_MATRIX_RESIZE:
        attrs = {"height": shape[2], "width": shape[3], "align_corners": align_corners}
        return Value(shape, "plain", mx.sym.contrib.BilinearResize2D(x.plain, **attrs))
    planes = x.plain
    # Each product resizes one axis and transposes the planes.
    for source, target, other in ((x.shape[2], shape[2], x.shape[3]), (x.shape[3], shape[3], shape[2])):
        lines = planes.reshape((-1, source, other)).transpose((0, 2, 1)).reshape((-1, source))
        matrix = constants.add(compute_resize_matrix(source, target, align_corners))
        planes = matmul_transposed(lines, matrix, target).reshape((-1, other, target))
    return Value(shape, "plain", planes.reshape(shape))


def build_global_average(x: Value, shape: Shape, constants: ConstantPool) -> Value:
    pixel_count = math.prod(x.shape[2:])
    weights = constants.add(np.full((1, pixel_count), 1 / pixel_count))
    return Value(
        shape, "plain", matmul_transposed(x.plain.reshape((-1, pixel_count)), weights, 1).reshape(shape)
    )


def scale_slices(x: Symbol, scales: Symbol, shape: Shape, slice_size: int, constants: ConstantPool) -> Symbol:
    """Multiply each run of ``slice_size`` elements by its scale. Broadcasting and its gradient are slow."""
    ones = constants.add(np.ones((slice_size, 1)))
    return x * matmul_transposed(scales.reshape((-1, 1)), ones, slice_size).reshape(shape)


def build_channel_scaling(x: Value, scale: Value, constants: ConstantPool) -> Value | None:
    if len(x.shape) != 4 or scale.shape != (*x.shape[:2], 1, 1):
        return None
    product = scale_slices(x.plain, scale.plain, x.shape, math.prod(x.shape[2:]), constants)
    return Value(x.shape, "plain", product)


def build_channel_dropout(x: Value, probability: float, constants: ConstantPool) -> Value | None:
    shape = (*x.shape[:2], 1, 1)
    mask = mx.sym.Dropout(constants.add(np.ones(shape)), probability)
    return build_channel_scaling(x, Value(shape, "plain", mask), constants)


def build_batch_product(node: Node, shape: Shape, left: Value, right: Value) -> Value | None:
    """Return ``batch_dot`` as separate products, or None where that is not faster."""
    if (
        node.get("transpose_a")
        or len(shape) != 3
        or math.prod(left.shape[1:]) * shape[2] < MIN_SEPARATE_PRODUCT
    ):
        return None
    transposed = right.matrices if node.get("transpose_b") else [m.transpose() for m in right.matrices]
    pairs = zip(left.matrices, transposed, strict=True)
    return Value(shape, "matrices", [matmul_transposed(*pair, shape[2]) for pair in pairs])


def build_head_permutation(node: Node, x: Value, default: Value) -> Value:
    """Convert between one image's tokens and its heads with one copy. ``default`` is ``node`` as traced."""
    shape = default.shape
    if node.op == "Reshape" and shape[-2:] == x.shape[-2:]:
        if x.layout == "matrices":
            return Value(shape, "matrices", x.matrices)
        if x.has_layout("matrices"):
            default.matrices = x.matrices
    elif node.get("axes") == (0, 2, 1, 3) and shape[0] == 1:
        if x.layout == "matrices":
            return Value(shape, "plain", concatenate(x.matrices, axis=1).reshape(shape))
        _, head_count, token_count, width = shape
        rows = x.plain.reshape((token_count, -1))
        starts = range(0, head_count * width, width)
        default.matrices = [rows.slice((0, start), (token_count, start + width)) for start in starts]
    return default
