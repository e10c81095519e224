import numpy as np
import pytest
import tifffile

from gluonseg import UserError
from gluonseg.data.readers import decoder
from gluonseg.data.readers.images import open_raster, read_image
from gluonseg.data.readers.raster import SAMPLE_VALUE_COUNT, find_nodata
from tests.data.readers.support import GREY, RGB, create_samples, save_with_gdal


@pytest.mark.parametrize(("dtype", "expected_dtype"), [("uint8", np.uint8), ("uint16", np.float32)])
def test_bands_are_selected_and_ordered(dtype, expected_dtype):
    samples = create_samples((24, 32, 5), dtype)
    image = read_image(samples, bands=(4, 3, 2))
    assert image.dtype == expected_dtype and np.array_equal(image, samples[..., [3, 2, 1]])


def test_8bit_grey_has_three_selectable_bands():
    assert np.array_equal(read_image(GREY[..., 0], bands=(3, 2, 1)), GREY)
    assert np.array_equal(read_image(RGB, bands=(1,)), GREY)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bands": (0, 1)}, "numbered from 1"),
        ({"bands": (4,)}, r"bands=\[4\] is out of range: The array has 3 bands"),
        ({"frame": 1}, "frame=1 is out of range"),
        ({"window": np.s_[30:40, :]}, "must be non-empty"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        open_raster(RGB).read(**arguments)


def test_8bit_pixel_is_nodata_only_if_all_bands_are(tmp_path):
    samples = RGB | 1
    samples[0, 0], samples[0, 1, 0] = 0, 0
    with open_raster(save_with_gdal(tmp_path / "a.tif", samples, nodata=0)) as raster:
        image = raster.read()
        assert raster.is_8bit_rgb and raster.read(np.s_[1:, :]).dtype == np.uint8
    assert np.argwhere(find_nodata(image)).tolist() == [[0, 0]] and image[0, 1, 0] == 0


@pytest.mark.parametrize("nodata", [np.nan, -9999.9, float(np.finfo(np.float32).min)])
def test_float_nodata(tmp_path, nodata):
    samples = create_samples((24, 32, 2), np.float32)
    samples[3, 4], samples[5, 6, 0] = nodata, nodata
    image = read_image(save_with_gdal(tmp_path / "a.tif", samples, nodata=nodata))
    assert np.isnan(image).sum() == 3 and np.argwhere(find_nodata(image)).tolist() == [[3, 4]]


def test_scene_over_the_pixel_limit_is_read_by_window_and_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(decoder, "MAX_PIXELS", 10**6)
    scene = np.indices((1600, 1600), np.uint16).sum(axis=0, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", scene)
    with open_raster(tmp_path / "a.tif") as raster:
        assert raster.read(np.s_[-1:, -1:]).item() == scene[-1, -1]
        sample = raster.sample_pixels()
        assert sample.size <= 1.1 * SAMPLE_VALUE_COUNT and sample.mean() == pytest.approx(
            scene.mean(), rel=0.01
        )
        with pytest.raises(UserError, match="over the limit of 1 megapixels"):
            raster.read()
