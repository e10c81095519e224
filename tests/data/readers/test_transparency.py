import numpy as np
import pytest
from PIL import Image

from gluonseg.data.readers.images import read_image
from tests.data.readers.support import RGB, create_placement, create_samples, save_image, save_with_gdal

ALPHA = np.zeros(RGB.shape[:2], np.uint8)
ALPHA[4:20, 8:24] = 255
ALPHA[4, 8:24] = np.arange(16) * 16


def composite_with_pillow(rgba, background):
    layer = Image.fromarray(rgba)
    return np.array(
        Image.alpha_composite(Image.new("RGBA", layer.size, background), layer).convert("RGB"), int
    )


@pytest.mark.parametrize("source_type", ["png", "tif", "webp", "jp2", "array", "pillow"])
@pytest.mark.parametrize(("color", "background"), [(0 * RGB, "white"), (RGB, "white"), (RGB | 255, "black")])
def test_transparent_pixels_show_a_contrasting_background(tmp_path, source_type, color, background):
    rgba = np.dstack([color, ALPHA])
    source = {"array": rgba, "pillow": Image.fromarray(rgba)}.get(source_type)
    if source is None:
        source = save_image(tmp_path / f"a.{source_type}", rgba, lossless=True)
    assert np.abs(read_image(source) - composite_with_pillow(rgba, background)).max() <= 1


def test_grey_palette_and_float_ink(tmp_path):
    expected = np.dstack([255 - ALPHA] * 3)
    palette_image = Image.fromarray(ALPHA)
    palette_image.putpalette(bytes(768))
    save_image(tmp_path / "palette.png", palette_image, transparency=bytes(range(256)))
    assert np.array_equal(read_image(tmp_path / "palette.png"), expected)
    assert np.array_equal(
        read_image(save_image(tmp_path / "grey.png", np.dstack([0 * ALPHA, ALPHA]))), expected
    )
    assert np.allclose(read_image(np.dstack([0 * RGB, ALPHA]) / 255), expected / 255, atol=1e-6)


@pytest.mark.parametrize("alpha", [0, 255])
def test_unused_alpha_is_dropped(tmp_path, alpha):
    assert np.array_equal(
        read_image(save_image(tmp_path / "a.png", np.dstack([RGB, 0 * ALPHA + alpha]))), RGB
    )


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_data_band_that_is_declared_as_alpha_is_kept(tmp_path, dtype):
    samples = create_samples((24, 32, 4), dtype)
    samples[:20] = 0  # Mostly outside the scene's footprint.
    path = save_with_gdal(tmp_path / "a.tif", samples, photometric="rgb", alpha="yes")
    assert np.array_equal(read_image(path), samples) and np.array_equal(read_image(samples), samples)


@pytest.mark.parametrize("options", [{}, {"nodata": 255}])
def test_constant_tile_of_a_four_band_scene_keeps_its_bands(tmp_path, options):
    samples = np.full((24, 32, 4), 100, np.uint8)
    samples[:20] = options.get("nodata", 0)
    assert (
        read_image(save_with_gdal(tmp_path / "a.tif", samples, **create_placement(), **options)).shape[2] == 4
    )


def test_alpha_can_be_selected_as_a_band(tmp_path):
    rgba = np.dstack([RGB, ALPHA])
    assert np.array_equal(read_image(save_image(tmp_path / "a.png", rgba), bands=(1, 2, 3, 4)), rgba)


@pytest.mark.parametrize("options", [{}, {"nodata": 0}])
def test_transparency_in_a_georeferenced_image_is_nodata(tmp_path, options):
    path = save_with_gdal(tmp_path / "a.tif", np.dstack([RGB, ALPHA]), **create_placement(), **options)
    assert np.array_equal(read_image(path), np.where(ALPHA[..., None] > 0, RGB, np.nan), equal_nan=True)
