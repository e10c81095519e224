import numpy as np
import pytest

from gluonseg.data.formats.common.rasterization import fill_rings, paste_patch


def test_fill_rings_matches_gdal():
    features = pytest.importorskip("rasterio.features")
    rng = np.random.default_rng(0)
    for _ in range(100):
        rings = [rng.uniform(-10, 40, (rng.integers(3, 9), 2)) for _ in range(rng.integers(1, 4))]
        canvas = np.zeros((24, 32), np.int16)
        fill_rings(canvas, rings, 1)
        polygon = {"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()] for ring in rings]}
        np.testing.assert_array_equal(canvas, features.rasterize([polygon], canvas.shape))


@pytest.mark.parametrize(("left", "top"), [(-2, -1), (3, 4), (-9, 0), (0, 9)])
def test_paste_patch_clips_to_the_canvas(left, top):
    patch, canvas, padded = np.tri(3, 4, dtype=bool), np.zeros((5, 5), int), np.zeros((25, 25), int)
    paste_patch(canvas, patch, left, top, 1)
    padded[10 + top : 13 + top, 10 + left : 14 + left] = patch
    np.testing.assert_array_equal(canvas, padded[10:15, 10:15])
