import numpy as np
import pytest

from gluonseg.viz.display import compute_display_range, render_rgb
from tests.data.readers.support import GREY, RGB

RAMP = np.tile(np.linspace(0, 1, 200, dtype=np.float32), (50, 1))[..., None]


@pytest.mark.parametrize("image", [RGB, RGB.astype(np.float32), RGB.astype(int), RGB.transpose(2, 0, 1)])
def test_rgb_from_0_to_255_is_unchanged(image):
    assert np.array_equal(render_rgb(image), RGB)


def test_nodata_is_black():
    assert np.array_equal(render_rgb(np.where(GREY > 99, RGB, np.nan)), np.where(GREY > 99, RGB, 0))


@pytest.mark.parametrize("band_count", [1, 2, 3, 7])
@pytest.mark.parametrize(("scale", "offset"), [(4000, 20_000), (0.01, -0.5)])
def test_any_units_are_stretched_despite_a_hot_pixel(band_count, scale, offset):
    image = RAMP.repeat(band_count, axis=2) * scale + offset
    image[0, 0] = 1e30
    rgb = render_rgb(image)
    assert rgb.shape == (50, 200, 3) and np.abs(rgb - 255 * RAMP)[1:].max() < 7


def test_sparse_bright_objects_keep_the_background_dark():
    image = np.random.default_rng(0).normal(100, 5, (100, 100, 1))
    image[:5, :10] = 3000
    rgb = render_rgb(image)
    assert rgb[5:].max() < 10 and rgb[:5, :10].min() == 255


def test_display_range_makes_windows_consistent():
    assert np.array_equal(render_rgb(RAMP[:, :50], compute_display_range(RAMP)), render_rgb(RAMP)[:, :50])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [5, np.nan])
def test_constant_image(value):
    assert not render_rgb(np.full((9, 9, 4), value, np.float32)).any()
