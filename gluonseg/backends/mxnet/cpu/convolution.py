"""Convolution algorithms, and the selection of the fastest one for a layer."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu import winograd, winograd_operator
from gluonseg.backends.mxnet.cpu.arrays import ConstantPool
from gluonseg.backends.mxnet.cpu.fusion import ADD, ConvolutionOutput, create_operation
from gluonseg.backends.mxnet.cpu.value import Value, create_depthwise_operands, matmul_transposed
from gluonseg.graph import Node
from gluonseg.graph.shapes import Shape
from gluonseg.runtime.cpu import VECTOR_WIDTH


@dataclass
class DirectConvolution:
    """oneDNN's convolution of ``x``, and the base class of all algorithms. ``shape`` is the output's."""

    node: Node
    x: Value
    shape: Shape
    constants: ConstantPool

    @property
    def filter_count(self) -> int:
        return self.shape[1]

    @property
    def dilation(self) -> int:
        return self.node.get("pad")[0]

    def transform_parameters(self, F: Any, weight: Any, *bias: Any) -> list[Any]:
        """Return the arrays that :meth:`build` reads. They must not depend on the input size."""
        return [weight, *bias]

    def build(self, arrays: list[Symbol]) -> Value:
        operation = create_operation("Convolution", self._get_attrs(arrays))
        return ConvolutionOutput(self.shape, "plain", [self.x.plain, *arrays], operation)

    def _get_attrs(self, arrays: list[Symbol]) -> dict[str, Any]:
        return {**self.node.attrs, "no_bias": len(arrays) == 1}

    def _convolve(self, x: Symbol, arrays: list[Symbol], **overrides: Any) -> Symbol:
        return mx.sym.Convolution(x, *arrays, **self._get_attrs(arrays) | overrides)


class NamedConvolution(DirectConvolution):
    """Keeps the node's name, which is the key of its int8 calibration."""

    def build(self, arrays: list[Symbol]) -> Value:
        return Value(self.shape, "plain", self._convolve(self.x.plain, arrays, name=self.node.name))


class FilterPaddedConvolution(DirectConvolution):
    """Pads the filter count to a multiple of the vector width. Otherwise MXNet uses a much slower kernel."""

    def transform_parameters(self, F: Any, weight: Any, *bias: Any) -> list[Any]:
        padding = -self.filter_count % VECTOR_WIDTH
        shapes = [(padding, self.x.shape[1], *self.node.get("kernel")), (padding,)]
        return [
            F.concat(array, self.constants.create_operand(F, np.zeros(shape)), dim=0)
            for array, shape in zip((weight, *bias), shapes, strict=False)
        ]

    def build(self, arrays: list[Symbol]) -> Value:
        padded_count = self.filter_count + -self.filter_count % VECTOR_WIDTH
        result = self._convolve(self.x.plain, arrays, num_filter=padded_count)
        return Value(self.shape, "plain", result.slice_axis(1, 0, self.filter_count))


class InputPaddedConvolution(DirectConvolution):
    """Pads explicitly. For an input smaller than the kernel, oneDNN's gradient can be 100 times slower."""

    def build(self, arrays: list[Symbol]) -> Value:
        padded = self.x.plain.pad("constant", (0, 0, 0, 0, *np.repeat(self.node.get("pad"), 2).tolist()))
        return Value(self.shape, "plain", self._convolve(padded, arrays, pad=(0, 0)))


class SplitDepthwiseConvolution(DirectConvolution):
    """A wide depthwise kernel as a sum of narrow ones, for which oneDNN's weight gradient is 10x as fast."""

    MAX_KERNEL_WIDTH = 3

    @classmethod
    def is_profitable(cls, convolution: Node, input_shape: Shape) -> bool:
        return (
            len(input_shape) == 4
            and convolution.get("num_group", 1) == convolution.get("num_filter") == input_shape[1]
            and convolution.get("kernel")[1] > cls.MAX_KERNEL_WIDTH
            and (convolution.get("dilate") or (1, 1)) == (1, 1)
        )

    def build(self, arrays: list[Symbol]) -> Value:
        (weight, *bias), (height, width) = arrays, self.node.get("kernel")
        row_padding, column_padding = self.node.get("pad") or (0, 0)
        terms = []
        for start in range(0, width, self.MAX_KERNEL_WIDTH):
            stop = min(start + self.MAX_KERNEL_WIDTH, width)
            # A one-hot kernel pads and shifts the input without leaving oneDNN's layout.
            shift = np.eye(width - (stop - start) + 1)[None, start]
            inputs, attrs = create_depthwise_operands(self.x, shift, 0, self.constants)
            shifted = mx.sym.Convolution(*inputs, pad=(0, column_padding), **attrs)
            part = [weight.slice_axis(3, start, stop), *(() if start else bias)]
            terms.append(self._convolve(shifted, part, kernel=(height, stop - start), pad=(row_padding, 0)))
        return Value(self.shape, "plain", sum(terms[1:], terms[0]))


class FlattenedConvolution(DirectConvolution):
    """A 1x1 layer on a single row. At sizes such as 2048x512, oneDNN's AVX-512 kernel divides by zero."""

    @staticmethod
    def is_required(convolution: Node, input_shape: Shape) -> bool:
        """Return whether a 32-bit product in that kernel overflows to zero."""
        height, width = input_shape[2], input_shape[-1]
        return (
            convolution.get("kernel") == (1, 1)
            and (convolution.get("stride") or (1, 1), convolution.get("pad") or (0, 0)) == ((1, 1), (0, 0))
            and any(
                height**2 * width * math.ceil(convolution.get("num_filter") / block_size) % 2**32 == 0
                for block_size in (16, 32, 48, 64)
            )
        )

    def build(self, arrays: list[Symbol]) -> Value:
        result = self._convolve(self.x.plain.reshape((0, 0, 1, -1)), arrays, name=self.node.name)
        return Value(self.shape, "plain", result.reshape(self.shape))


class SubpixelConvolution(DirectConvolution):
    """Nearest-neighbour 2x upsampling of ``x`` and a 3x3 layer, with 4 taps per output pixel in place of 9.

    A small convolution computes each filter's phases, and a constant transposed one interleaves them.
    One transposed convolution could do both, but MXNet crashes on the gradient of its computed weight.
    """

    # Along one axis: the kernel taps that each phase applies to each input, and the outputs of each phase.
    PHASE_TAPS: np.ndarray = np.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]])
    PHASE_OUTPUTS: np.ndarray = np.eye(2)

    def transform_parameters(self, F: Any, weight: Any, *bias: Any) -> list[Any]:
        phase_count, size, _ = self.PHASE_TAPS.shape
        sums = np.einsum("aiy,bjx->abijyx", self.PHASE_TAPS, self.PHASE_TAPS).reshape(-1, 9)
        matrix = self.constants.create_operand(F, sums)
        kernels = F.FullyConnected(weight.reshape((-1, 9)), matrix, num_hidden=len(sums), no_bias=True)
        kernels = kernels.reshape((self.filter_count, -1, phase_count**2, size**2)).transpose((0, 2, 1, 3))
        return [kernels.reshape((self.filter_count * phase_count**2, -1, size, size))]

    def build(self, arrays: list[Symbol]) -> Value:
        phase_count, size, _ = self.PHASE_TAPS.shape
        attrs = {"kernel": (size,) * 2, "pad": (size - 1,) * 2}
        phases = self._convolve(self.x.plain, arrays, num_filter=self.filter_count * phase_count**2, **attrs)
        group_count = self.filter_count // VECTOR_WIDTH
        identity = np.tile(np.eye(VECTOR_WIDTH), (group_count, 1))
        weight = np.einsum("kl,ay,bx->kablyx", identity, self.PHASE_OUTPUTS, self.PHASE_OUTPUTS)
        result = mx.sym.Deconvolution(
            phases,
            self.constants.add(weight.reshape(-1, *weight.shape[3:])),
            num_filter=self.filter_count,
            num_group=group_count,
            kernel=weight.shape[4:],
            stride=(2, 2),
            pad=(1, 1),
        )
        return Value(self.shape, "plain", result)


class WideSubpixelConvolution(SubpixelConvolution):
    """Has one phase per tap: 2.25 taps per output pixel, but a costlier interleaving."""

    MIN_CHANNELS = 256
    PHASE_TAPS = np.eye(3)[:, None]
    PHASE_OUTPUTS = np.array([[0, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 0]])


class TapwiseConvolution(DirectConvolution):
    """A highly dilated 3x3 layer as nine matrix products, each over the pixels where its tap is in bounds.

    In an atrous pyramid most taps read padding, which the direct and Winograd algorithms would multiply.
    """

    TAP_COUNT, CENTER_TAP = 9, 4
    MAX_COST_RATIO = 1.0
    """Multiplications relative to Winograd's. Gathering and summing costs about as much as its transforms."""

    @classmethod
    def is_profitable(cls, convolution: Node, input_shape: Shape) -> bool:
        if not winograd.is_size_preserving_3x3(convolution) or (dilation := convolution.get("pad")[0]) == 1:
            return False
        tiling, (batch, _, *size) = winograd.TILING_4X4, input_shape
        cost = batch * math.prod(length + 2 * max(length - dilation, 0) for length in size)
        return cost < cls.MAX_COST_RATIO * tiling.product_count * tiling.count_tiles(input_shape, dilation)

    def transform_parameters(self, F: Any, weight: Any, *bias: Any) -> list[Any]:
        """Split the (K, C, 3, 3) weight into nine (K, C) matrices."""
        taps = weight.reshape((-1, self.TAP_COUNT)).transpose()
        matrices = F.split(taps.reshape((self.TAP_COUNT * self.filter_count, -1)), self.TAP_COUNT, axis=0)
        return [*matrices, *bias]

    def build(self, arrays: list[Symbol]) -> Value:
        (batch, _, height, width), dilation, bias = self.x.shape, self.dilation, arrays[self.TAP_COUNT :]
        total = mx.sym.FullyConnected(
            self.x.rows, arrays[self.CENTER_TAP], *bias, num_hidden=self.filter_count, no_bias=not bias
        )
        pixels = np.arange(batch * height * width).reshape(batch, height, width)
        padded = np.pad(pixels, [(0, 0), (dilation, dilation), (dilation, dilation)], constant_values=-1)
        for tap, (top, left) in enumerate(product((0, dilation, 2 * dilation), repeat=2)):
            sources = padded[:, top : top + height, left : left + width].ravel()
            is_inside = sources >= 0
            if tap != self.CENTER_TAP and is_inside.any():
                rows = mx.sym.take(self.x.rows, self.constants.add(sources[is_inside]))
                terms = matmul_transposed(rows, arrays[tap], self.filter_count)
                indices = np.where(is_inside, np.cumsum(is_inside), 0) - 1
                total = total + winograd.gather_rows(terms, self.filter_count, indices, self.constants)
        return Value(self.shape, "rows", total)


class WinogradConvolution(DirectConvolution):
    """Winograd's algorithm with fixed weights, which are transformed once."""

    TILING = winograd.TILING_4X4

    def transform_parameters(self, F: Any, weight: Any, *bias: Any) -> list[Any]:
        panels = winograd.split_into_panels(weight, self.filter_count, self.x.shape[1])
        return [self.TILING.transform_kernels(F, panels, self.constants), *bias]

    def build(self, arrays: list[Symbol]) -> Value:
        rows = self._convolve_rows(self._prepare_input(), arrays[0]).reshape((-1, self.filter_count))
        for bias in arrays[1:]:  # Repeated with take, because broadcasting and its gradient are slow.
            indices = np.zeros(math.prod(self.shape) // self.filter_count, int)
            rows = rows + mx.sym.take(bias.reshape((1, -1)), self.constants.add(indices))
        return Value(self.shape, "rows", rows)

    def _prepare_input(self) -> Value:
        return self.x

    def _convolve_rows(self, x: Value, kernels: Symbol) -> Symbol:
        tiled = winograd.TiledInput(x, self.TILING, self.filter_count, self.dilation, self.constants)
        return tiled.convolve(kernels)


class DequantizedWinogradConvolution(WinogradConvolution):
    """A float32 layer with many input channels that follows an int8 layer."""

    TILING = winograd.TILING_6X6

    def _prepare_input(self) -> Value:
        # Dequantisation outputs plain NCHW. With this many channels, two transposes are faster than one.
        batch, channel_count = self.x.shape[:2]
        blocks = self.x.plain.reshape((batch, channel_count // VECTOR_WIDTH, VECTOR_WIDTH, -1))
        rows = blocks.transpose((0, 1, 3, 2)).transpose((0, 2, 1, 3)).reshape((-1, channel_count))
        return Value(self.x.shape, "rows", rows)


class TrainableWinogradConvolution(WinogradConvolution):
    transform_parameters = DirectConvolution.transform_parameters

    def _prepare_input(self) -> Value:
        # A plain-layout gradient would propagate through a chain of residual additions, reordered at each.
        source = self.node.source
        is_residual = self.x.layout == "plain" and source.op == "Activation" and source.source.op == ADD
        return self.x.to_blocked_layout(self.constants) if is_residual else self.x

    def _convolve_rows(self, x: Value, kernels: Symbol) -> Symbol:
        return winograd_operator.build_convolution(x, kernels, self.filter_count, self.dilation)


def select_algorithm(convolution: Node, input_shape: Shape, is_inference: bool) -> type[DirectConvolution]:
    """Return the fastest convolution algorithm for ``input_shape``."""
    if TapwiseConvolution.is_profitable(convolution, input_shape):
        return TapwiseConvolution
    if winograd.is_profitable(convolution, input_shape, is_inference):
        return WinogradConvolution if is_inference else TrainableWinogradConvolution
    if not is_inference and np.less(input_shape[2:], convolution.get("kernel")).any():
        return InputPaddedConvolution
    if not is_inference and SplitDepthwiseConvolution.is_profitable(convolution, input_shape):
        return SplitDepthwiseConvolution
    is_spatial = convolution.get("num_group", 1) == 1 and convolution.get("kernel") != (1, 1)
    if is_spatial and convolution.get("num_filter") % VECTOR_WIDTH:
        return FilterPaddedConvolution
    return DirectConvolution


def select_subpixel_algorithm(convolution: Node, input_shape: Shape) -> type[SubpixelConvolution] | None:
    """Return the algorithm that absorbs the 2x upsampling before ``convolution``, if there is one."""
    source = convolution.source
    if not (
        (source.op, source.get("sample_type"), source.get("scale")) == ("UpSampling", "nearest", 2)
        and (len(source.inputs), len(convolution.inputs)) == (1, 2)
        and winograd.is_size_preserving_3x3(convolution)
        and convolution.get("pad") == (1, 1)
        and convolution.get("num_filter") % VECTOR_WIDTH == 0
    ):
        return None
    is_wide = input_shape[1] >= WideSubpixelConvolution.MIN_CHANNELS
    return WideSubpixelConvolution if is_wide else SubpixelConvolution
