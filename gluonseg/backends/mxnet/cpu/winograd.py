"""Winograd's 3x3 convolution in MXNet's operators (Lavin and Gray, 2016).

A 4x4 output block is computed from a 6x6 input tile with 36 multiplications, where a direct convolution
needs 144.

The transforms and the products are 1x1 convolutions. If their channel count is not a multiple of the vector
width, oneDNN runs them as matrix products without reordering, and assigns whole matrices to threads.
"""

import math
from functools import lru_cache
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu.arrays import ConstantPool
from gluonseg.backends.mxnet.cpu.value import Value, concatenate
from gluonseg.graph import Node
from gluonseg.graph.shapes import Shape
from gluonseg.runtime import cpu

# Break-even points. Wider vectors accelerate the products but not the memory-bound transforms.
MIN_EFFECTIVE_WIDTH = 96 if cpu.has_instruction_set("avx512f") else 64
MIN_PRODUCT_MULTIPLICATIONS = 1e6
MIN_INFERENCE_TILES = 14
MIN_TRAINING_TILES = 40  # amortises the kernel transform, which training repeats at every step

PANEL_SIZE = 8 * cpu.VECTOR_WIDTH
"""The number of filters per product. With all filters, the kernel's rows cause cache conflict misses."""

_POINTWISE = {"kernel": (1, 1), "no_bias": True}


class Tiling:
    """A tile size and its one-axis transforms, by Toom-Cook interpolation at ``points`` and infinity."""

    def __init__(self, *points: float) -> None:
        self.tile_size, self.block_size = len(points) + 1, len(points) - 1
        self.product_count = self.tile_size**2
        tile, kernel, block = (
            np.vstack([np.vander(points, term_count, increasing=True), np.eye(term_count)[-1]])
            for term_count in (self.tile_size, 3, self.block_size)
        )
        self.input_transform = np.linalg.inv(tile).T
        self.kernel_transform, self.output_transform = kernel, block.T

    def get_windows(self, shape: Shape, dilation: int) -> list[np.ndarray]:
        """Return each tile's row indices and each tile's column indices."""
        axes = (shape[0], shape[2]), (1, shape[3])
        return [_compute_windows(*axis, dilation, self.block_size) for axis in axes]

    def count_tiles(self, shape: Shape, dilation: int) -> int:
        return math.prod(map(len, self.get_windows(shape, dilation)))

    def transform_kernels(
        self, F: Any, panels: Any, constants: ConstantPool, is_transposed: bool = False
    ) -> Any:
        """Return each product's matrix for each panel of :func:`split_into_panels`."""
        taps = panels.transpose((1, 3, 0, 2) if is_transposed else (0, 3, 2, 1))
        planes = _apply_transform(F, taps, self.kernel_transform[:, :: -1 if is_transposed else 1], constants)
        return planes.reshape((0, -3, -4, 1, -1))


TILING_4X4 = Tiling(1, 0, -1, 1 / 2, -2)  # less rounding error than the usual points 0, ±1, ±2
# A fifth fewer multiplications, but more rounding error and 64 values per kernel in place of 36.
TILING_6X6 = Tiling(1, 0, -1, 1 / 2, -1 / 2, 2, -2)


class TiledInput:
    """The transformed input tiles of a size-preserving convolution, ordered by product and then by tile."""

    def __init__(
        self, x: Value, tiling: Tiling, filter_count: int, dilation: int, constants: ConstantPool
    ) -> None:
        self._tiling, self._constants, self._channel_count = tiling, constants, x.shape[1]
        self._panel_size = _get_panel_size(filter_count)
        self._panel_count = filter_count // self._panel_size
        ys, xs = tiling.get_windows(x.shape, dilation)
        ys, xs = ys.T[:, None, :, None], xs.T[None, :, None, :]
        pixels = np.where((ys < 0) | (xs < 0), -1, ys * x.shape[3] + xs)
        pixels = pixels.reshape(tiling.tile_size, tiling.tile_size, -1)
        # An odd tile count is no multiple of the vector width, and minimises cache conflict misses.
        pixels = np.pad(pixels, [(0, 0), (0, 0), (0, 1 - pixels.shape[2] % 2)], constant_values=-1)
        self._tile_count, self._output_pixels = pixels.shape[2], pixels[1:-1, 1:-1].ravel()
        tiles = gather_rows(x.rows, self._channel_count, pixels.ravel(), constants)
        if tiling.product_count % 8:
            planes = tiles.reshape((1, tiling.product_count, 1, -1))
            tiles = _apply_transform(mx.sym, planes, tiling.input_transform, constants)
        else:
            matrix = constants.add(np.kron(tiling.input_transform, tiling.input_transform))
            tiles = mx.sym.dot(matrix, tiles.reshape((tiling.product_count, -1)))
        # Each product is one group of a 1x1 convolution, whose weight operand is the tiles.
        self._tiles = tiles.reshape((-1, self._channel_count, 1, 1))
        self._attrs = {**_POINTWISE, "num_group": tiling.product_count}

    def convolve(self, kernels: Symbol) -> Symbol:
        """Return the output as a (pixels * panels, panel size) matrix."""
        tiling, pixels = self._tiling, self._output_pixels
        filter_count = tiling.product_count * self._tile_count
        products = mx.sym.Convolution(kernels, self._tiles, num_filter=filter_count, **self._attrs)
        planes = products.reshape((0, tiling.product_count, 1, -1))
        blocks = _apply_transform(mx.sym, planes, tiling.output_transform, self._constants)
        indices = np.argsort(pixels)[np.count_nonzero(pixels < 0) :]
        indices = indices[:, None] + np.arange(self._panel_count) * len(pixels)
        return mx.sym.take(blocks.reshape((-1, self._panel_size)), self._constants.add(indices.ravel()))

    def build_transposed_weight_gradient(self, row_gradient: Symbol) -> Symbol:
        """Return a transposed layer's weight gradient, by the steps of :meth:`convolve` in reverse.

        Autograd would copy more, and sometimes also compute the gradients of the constant transforms.
        """
        tiling, constants, panel_size = self._tiling, self._constants, self._panel_size
        indices = (self._output_pixels + 1) * self._panel_count + np.arange(self._panel_count)[:, None]
        rows = _prepend_zero_row(row_gradient, self._panel_count * panel_size, constants)
        blocks = mx.sym.take(rows.reshape((-1, panel_size)), constants.add(indices.ravel()))
        blocks = blocks.reshape((self._panel_count, tiling.block_size**2, 1, -1))
        products = _apply_transform(mx.sym, blocks, tiling.output_transform.T, constants)
        kernels = mx.sym.Deconvolution(
            products.reshape((0, -1, 1, panel_size)),
            self._tiles,
            num_filter=tiling.product_count * self._channel_count,
            **self._attrs,
        )
        planes = kernels.reshape((0, tiling.product_count, -1, panel_size))
        taps = _apply_transform(mx.sym, planes, tiling.kernel_transform.T[::-1], constants)
        return taps.transpose((2, 0, 3, 1))


def gather_rows(rows: Symbol, width: int, indices: np.ndarray, constants: ConstantPool) -> Symbol:
    """Return ``rows[indices]``, with zeros where an index is -1."""
    return mx.sym.take(_prepend_zero_row(rows, width, constants), constants.add(indices + 1))


def split_into_panels(weight: Any, filter_count: int, channel_count: int, is_transposed: bool = False) -> Any:
    """Split the filter axis of a (K, C, 3, 3) weight, or of a transposed layer's (C, K, 3, 3) weight."""
    size = _get_panel_size(filter_count)
    return weight.reshape((channel_count, -1, size, 9) if is_transposed else (-1, size, channel_count, 9))


def is_size_preserving_3x3(convolution: Node) -> bool:
    """Return whether ``convolution`` is ungrouped and 3x3, with stride 1 and padded by its dilation."""
    dilation = convolution.get("dilate") or (1, 1)
    return (
        convolution.get("kernel") == (3, 3)
        and (convolution.get("stride") or (1, 1)) == (1, 1)
        and convolution.get("num_group", 1) == 1
        and convolution.get("pad") == dilation == dilation[::-1]
    )


def is_profitable(convolution: Node, input_shape: Shape, is_inference: bool) -> bool:
    """Return whether the saved multiplications outweigh the transforms."""
    if not is_size_preserving_3x3(convolution):
        return False
    filter_count, channel_count = convolution.get("num_filter"), input_shape[1]
    tile_count = TILING_4X4.count_tiles(input_shape, convolution.get("pad")[0])
    element_count = (tile_count + 1) * TILING_4X4.product_count * max(channel_count, filter_count)
    return (
        filter_count * channel_count / (filter_count + channel_count) >= MIN_EFFECTIVE_WIDTH
        and tile_count >= (MIN_INFERENCE_TILES if is_inference else MIN_TRAINING_TILES)
        and tile_count * filter_count * channel_count >= MIN_PRODUCT_MULTIPLICATIONS
        and element_count < 2**31  # MXNet's limit on a tensor
    )


@lru_cache(256)
def _compute_windows(image_count: int, length: int, dilation: int, block_size: int) -> np.ndarray:
    """Return each tile's indices along one axis of the concatenated images, with -1 for zero padding.

    A dilated convolution is an undilated one on each of ``dilation`` interleaved grids. One zero separates
    consecutive grids, so that a tile can span both.
    """
    indices = [-1]
    for image in np.arange(image_count * length).reshape(image_count, length).tolist():
        for offset in range(min(dilation, length)):
            indices += [*image[offset::dilation], -1]
    windows, start, end = [], 1, len(indices) - 1
    indices += [-1] * block_size
    while start < end:
        windows.append(indices[start - 1 : start + block_size + 1])
        start += block_size + (indices[start + block_size] < 0)
    return np.array(windows)


def _get_panel_size(filter_count: int) -> int:
    return filter_count if filter_count % PANEL_SIZE else PANEL_SIZE


def _prepend_zero_row(rows: Symbol, width: int, constants: ConstantPool) -> Symbol:
    return concatenate([constants.add(np.zeros((1, width))), rows])


def _apply_transform(F: Any, planes: Any, axis_transform: np.ndarray, constants: ConstantPool) -> Any:
    # Deconvolution, because on AVX-512 Convolution would dispatch to oneDNN's channels-last kernels.
    matrix = np.kron(axis_transform, axis_transform)
    weight = constants.create_operand(F, matrix.T[:, :, None, None])
    return F.Deconvolution(planes, weight, num_filter=len(matrix), **_POINTWISE)
