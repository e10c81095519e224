import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gluonseg.backends.devices import CPU
from gluonseg.backends.mxnet.backend import MXNetBackend
from gluonseg.inference.tiling import LogitTile, TileGrid, blend_tiles
from gluonseg.nn.interpolation import Resampling

lengths = st.integers(1, 400)


def assemble_tiles(grid, predict):
    tiles = (LogitTile(window, predict(window), Resampling(grid.tile_size)) for window in grid.get_windows())
    canvas, visit_counts = np.zeros((3, *grid.image_size)), np.zeros(grid.image_size)
    for (rows, columns), logits, _ in blend_tiles(tiles, grid, MXNetBackend([CPU])):
        if grid.image_size == grid.working_size:
            canvas[:, rows, columns] = logits
        visit_counts[rows, columns] += 1
    assert (visit_counts == 1).all()
    return canvas


@given(lengths, lengths, st.integers(64, 150), st.sampled_from([1, 14, 32, 64]))
def test_tiles_of_a_pointwise_model_equal_the_whole(height, width, max_side, stride):
    grid = TileGrid.create((height, width), (height, width), max_side, stride)
    padded = np.random.default_rng(0).random((3, height + 200, width + 200), np.float32)

    def predict(window):
        assert not any(part.start % stride for part in window)
        return padded[:, window[0].start :, window[1].start :][:, : grid.tile_size[0], : grid.tile_size[1]]

    np.testing.assert_allclose(assemble_tiles(grid, predict), padded[:, :height, :width], atol=1e-6)
    assert all(side % stride == 0 and side < max(max_side, 2 * stride) + stride for side in grid.tile_size)


@given(lengths, lengths, lengths, lengths)
def test_resized_tiles_cover_each_pixel_once(height, width, working_height, working_width):
    grid = TileGrid.create((height, width), (working_height, working_width), 96, 16)
    assemble_tiles(grid, lambda _: np.zeros((3, *grid.tile_size), np.float32))


def test_tiles_that_disagree_leave_no_seam():
    rng, grid = np.random.default_rng(0), TileGrid.create((300, 400), (300, 400), 120, 1)
    canvas = assemble_tiles(grid, lambda _: np.full((3, *grid.tile_size), rng.random()))
    assert np.ptp(canvas) > 0.5
    assert max(np.abs(np.diff(canvas, axis=axis)).max() for axis in (1, 2)) <= 1 / 20
