"""The division of an image into overlapping tiles, and the blending of their logits."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gluonseg.backends.base import Backend, Tensor
from gluonseg.data.readers.decoder import Window, get_window_size
from gluonseg.nn.interpolation import Resampling

OVERLAP_FRACTION = 1 / 6


class LogitTile(NamedTuple):
    """CHW ``logits`` at any resolution, which ``resampling`` resizes to ``window``.

    A padded tile at the edge of a grid extends past ``window``.
    """

    window: Window
    logits: Tensor
    resampling: Resampling


class TileGrid(NamedTuple):
    """Overlapping tiles of one size that cover ``working_size``, the resized ``image_size``."""

    image_size: tuple[int, int]
    working_size: tuple[int, int]
    tile_size: tuple[int, int]
    overlap: int

    @classmethod
    def create(
        cls, image_size: tuple[int, int], working_size: tuple[int, int], max_side: int, stride: int
    ) -> TileGrid:
        """Return the fewest and smallest tiles that start and end on multiples of ``stride``."""
        overlap = max(round(max_side * OVERLAP_FRACTION / stride), 1) * stride
        step = max(max_side - overlap, overlap)

        def get_tile_length(length: int) -> int:
            count = max(-(-(length - overlap) // step), 1)
            tile_length = -(-(length + (count - 1) * overlap) // (count * stride)) * stride
            return tile_length if count == 1 else max(tile_length, 2 * overlap)

        height, width = map(get_tile_length, working_size)
        return cls(image_size, working_size, (height, width), overlap)

    def get_windows(self) -> list[Window]:
        """Return the tiles in row-major order, clipped to ``working_size``."""
        rows, columns = (
            [
                slice(start, min(start + side, length))
                for start in range(0, max(length - self.overlap, 1), max(side - self.overlap, 1))
            ]
            for length, side in zip(self.working_size, self.tile_size, strict=True)
        )
        return list(itertools.product(rows, columns))

    def to_image_window(self, window: Window) -> Window:
        rows, columns = (
            slice(round(part.start * full / length), round(part.stop * full / length))
            for part, full, length in zip(window, self.image_size, self.working_size, strict=True)
        )
        return rows, columns


class _Span(NamedTuple):
    """A part of a tile along one axis. ``is_final`` is false if the next tile overlaps it."""

    in_tile: slice
    in_grid: slice
    weights: Tensor | None
    is_final: bool


def blend_tiles(tiles: Iterable[LogitTile], grid: TileGrid | None, backend: Backend) -> Iterator[LogitTile]:
    """Cross-fade the ``tiles`` of ``grid`` into disjoint tiles in image coordinates.

    Only unfinished overlaps are held, so memory follows the image's width and not its area.
    """
    if grid is None:
        yield from tiles
        return
    ramp = (np.arange(grid.overlap, dtype=np.float32) + 0.5) / grid.overlap
    ramps = [
        [backend.from_numpy(weights.reshape(shape)) for weights in (ramp, 1 - ramp)]
        for shape in ((-1, 1), (1, -1))
    ]
    pending: dict[tuple[int, int], Tensor] = {}
    for tile in tiles:
        logits = backend.resize_logits(tile.logits, tile.resampling)
        spans = (
            _split_axis(part, length, grid.overlap, *weights)
            for part, length, weights in zip(tile.window, grid.working_size, ramps, strict=True)
        )
        for rows, columns in itertools.product(*spans):
            part = logits[:, rows.in_tile, columns.in_tile]
            for weights in (rows.weights, columns.weights):
                if weights is not None:
                    part = part * weights
            if (key := (rows.in_grid.start, columns.in_grid.start)) in pending:
                part = part + pending.pop(key)
            if not (rows.is_final and columns.is_final):
                pending[key] = part
                continue
            window = grid.to_image_window((rows.in_grid, columns.in_grid))
            if all(size := get_window_size(window)):
                yield LogitTile(window, part, Resampling(size))


def _split_axis(part: slice, length: int, overlap: int, fade_in: Tensor, fade_out: Tensor) -> list[_Span]:
    start = part.start + overlap * (part.start > 0)
    stop = part.stop - overlap * (part.stop < length)
    spans = [
        (part.start, start, fade_in, True),
        (start, stop, None, True),
        (stop, part.stop, fade_out, False),
    ]
    return [
        _Span(slice(low - part.start, high - part.start), slice(low, high), weights, is_final)
        for low, high, weights, is_final in spans
        if high > low
    ]
