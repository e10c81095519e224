"""A tensor of the lowered graph, with lazy conversions between memory layouts."""

import math
from functools import cached_property
from typing import Any, Literal

import mxnet as mx
import numpy as np
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu.arrays import ConstantPool
from gluonseg.graph.shapes import Shape
from gluonseg.runtime.cpu import VECTOR_WIDTH

type Layout = Literal["plain", "rows", "channels", "matrices"]


class Value:
    """Produced in ``layout``, and converted only when a consumer reads the attribute of another layout.

    - ``plain``: as the model defines it, with ``shape``.
    - ``rows``: an NCHW tensor as a (pixels, channels) matrix.
    - ``channels``: a (batch, tokens, channels) tensor as NCHW with a height of 1.
    - ``matrices``: a batch of matrices as a list.
    """

    def __init__(self, shape: Shape, layout: Layout, content: Symbol | list[Symbol]) -> None:
        self.shape, self.layout = shape, layout
        setattr(self, layout, content)

    def has_layout(self, layout: Layout) -> bool:
        return layout in vars(self)

    @cached_property
    def plain(self) -> Symbol:
        if self.layout == "matrices":
            return mx.sym.stack(*self.matrices).reshape(self.shape)
        if self.layout == "channels":
            return self.channels.transpose((0, 2, 3, 1)).reshape(self.shape)
        batch, channels, height, width = self.shape
        # oneDNN's transpose is fast only for multiples of 8. Two blocked transposes satisfy that, but their
        # backward pass fails on a gradient in oneDNN's layout.
        if height * width % 8 and channels % 8 == 0 and not mx.autograd.is_recording():
            blocks = self.rows.reshape((batch, height * width, -1, 8)).transpose((0, 2, 1, 3))
            return blocks.transpose((0, 1, 3, 2)).reshape(self.shape)
        return self.rows.reshape((batch, height, width, channels)).transpose((0, 3, 1, 2))

    @cached_property
    def rows(self) -> Symbol:
        return self.plain.transpose((0, 2, 3, 1)).reshape((-1, self.shape[1]))

    @cached_property
    def channels(self) -> Symbol:
        return self.plain.reshape((self.shape[0], 1, *self.shape[1:])).transpose((0, 3, 1, 2))

    @cached_property
    def matrices(self) -> list[Symbol]:
        return split_rows(self.plain.reshape((-1, self.shape[-1])), math.prod(self.shape[:-2]))

    def to_blocked_layout(self, constants: ConstantPool) -> Value:
        """Convert the value and its gradient to oneDNN's blocked layout, where BatchNorm is 5x as fast."""
        return self.crop_in_blocked_layout(self.shape, constants) or self

    def crop_in_blocked_layout(self, shape: Shape, constants: ConstantPool) -> Value | None:
        """Drop at most the last row and column with a depthwise convolution, or return None."""
        kernel = tuple(1 + old - new for old, new in zip(self.shape[2:], shape[2:], strict=True))
        if self.shape[:2] != shape[:2] or shape[1] % VECTOR_WIDTH or max(kernel) > 2:
            return None
        weight = np.zeros((shape[1], 1, *kernel))
        weight[..., 0, 0] = 1
        attrs = {"kernel": kernel, "num_filter": shape[1], "num_group": shape[1], "no_bias": True}
        return Value(shape, "plain", mx.sym.Convolution(self.plain, constants.add(weight), **attrs))


def create_depthwise_operands(
    x: Value, kernel: np.ndarray, bias: float, constants: ConstantPool
) -> tuple[list[Symbol], dict[str, Any]]:
    """Return the inputs and attributes of a convolution with one constant 2-D kernel for all channels."""
    # Without a bias, MXNet sometimes computes the gradient of a constant weight.
    count = x.shape[1]
    arrays = np.tile(kernel, (count, 1, 1, 1)), np.full(count, float(bias))
    attrs = {"kernel": kernel.shape, "num_filter": count, "num_group": count}
    return [x.plain, *map(constants.add, arrays)], attrs


def concatenate(symbols: list[Symbol], axis: int = 0) -> Symbol:
    return mx.sym.concat(*symbols, dim=axis) if len(symbols) > 1 else symbols[0]


def split_rows(matrix: Symbol, part_count: int) -> list[Symbol]:
    return list(mx.sym.split(matrix, part_count, axis=0)) if part_count > 1 else [matrix]


def matmul_transposed(left: Symbol, right: Symbol, column_count: int) -> Symbol:
    """Return ``left @ right.T`` through oneDNN, which is up to twice as fast as ``dot`` through OpenBLAS."""
    return mx.sym.FullyConnected(left, right, num_hidden=column_count, no_bias=True)
