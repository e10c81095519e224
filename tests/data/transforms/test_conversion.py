import numpy as np
import pytest
import tifffile

from gluonseg import UserError
from gluonseg.data.readers.images import open_raster
from gluonseg.data.transforms.band_statistics import compute_band_statistics
from gluonseg.data.transforms.conversion import convert_to_8bit_rgb, match_band_statistics
from tests.data.readers.support import GREY, RGB, create_samples, save_with_gdal

BANDS = create_samples((24, 32, 5), np.uint16) >> 4
STATISTICS = compute_band_statistics([open_raster(BANDS)])


def read_as_8bit(source):
    with open_raster(source) as raster:
        return convert_to_8bit_rgb(raster).read()


@pytest.mark.parametrize("bit_count", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("band_count", [1, 3])
def test_integers_are_scaled_by_their_bit_depth(bit_count, band_count):
    image = read_as_8bit(np.rint(RGB[..., :band_count] / 255 * (2**bit_count - 1)).astype(np.uint16))
    assert image.dtype == np.uint8 and np.array_equal(image, RGB if band_count == 3 else GREY)


@pytest.mark.parametrize("array", [RGB / 255, (RGB / 255).astype("f2"), RGB.astype("f4"), RGB.astype(int)])
def test_floats_from_0_to_1_or_255(array):
    assert np.array_equal(read_as_8bit(array), RGB)


def test_overshoot_is_clipped_and_a_dark_widened_image_stays_dark():
    assert np.array_equal(read_as_8bit(RGB * 1.1 - 10), np.rint(np.float32(RGB * 1.1 - 10)).clip(0, 255))
    assert np.array_equal(read_as_8bit((RGB // 20).astype(np.uint16) * 257), RGB // 20)


@pytest.mark.parametrize(
    ("samples", "hot_value"),
    [
        (RGB.astype("u2") * 4, 65535),
        (RGB.astype("u2") * 257, 65534),
        (RGB.astype("i2") * 8 - 1000, -32768),
        (RGB.astype("i2") * 8, -1),
        (RGB / 255, 1e6),
        (RGB / 255, -9999),
        (RGB / 127.5 - 1, 50),
        (RGB * 1e4, 1e12),
    ],
)
def test_hot_pixel_changes_no_other_pixel(tmp_path, samples, hot_value):
    tifffile.imwrite(tmp_path / "clean.tif", samples, photometric="rgb")
    samples[0, 0] = hot_value
    tifffile.imwrite(tmp_path / "hot.tif", samples, photometric="rgb")
    clean, hot = read_as_8bit(tmp_path / "clean.tif"), read_as_8bit(tmp_path / "hot.tif")
    assert np.ptp(clean) > 100 and np.array_equal(clean.reshape(-1, 3)[1:], hot.reshape(-1, 3)[1:])


@pytest.mark.parametrize(
    "array", [RGB / 127.5 - 1, (RGB / 255 - 0.45) / 0.225, RGB / 255 - 0.5, RGB - 120.0, RGB / 58]
)
def test_normalised_arrays_are_refused(array):
    with pytest.raises(UserError, match="appears to be normalised"):
        read_as_8bit(array)


def test_isolated_hot_pixel_is_repaired_and_a_bright_object_is_kept():
    samples = np.full((90, 90), 1000, np.uint16)
    samples[0, 0] = samples[9, 9] = samples[20:22, 20:22] = 60_000
    expected = np.full((90, 90), 249)
    expected[20:22, 20:22] = 255
    assert np.array_equal(read_as_8bit(samples)[..., 0], expected)


def test_nodata_survives_scaling():
    image = read_as_8bit(np.where(GREY > 9, RGB / 255, np.nan))
    assert np.array_equal(image, np.where(GREY > 9, RGB, np.nan), equal_nan=True)


def test_rgb_model_refuses_other_band_counts():
    with pytest.raises(UserError, match="has 5 bands, but the model expects 3"):
        read_as_8bit(BANDS)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (BANDS[..., :3], "has 3 bands, but the model expects 5"),
        (RGB, "is an 8-bit image"),
        (BANDS / 4095, "units"),
        (BANDS * 16.0 + 20_000, "units"),
    ],
)
def test_multiband_model_refuses_other_bands_and_units(array, message):
    with pytest.raises(UserError, match=message):
        match_band_statistics(open_raster(array), STATISTICS)


@pytest.mark.parametrize("array", [BANDS, BANDS // 4, BANDS * 1.5, 0.0 * BANDS, np.nan * BANDS])
def test_multiband_model_accepts_dark_bright_and_empty_images(array):
    assert np.array_equal(match_band_statistics(open_raster(array), STATISTICS).read(), array, equal_nan=True)


def test_bands_are_matched_by_name(tmp_path):
    original = save_with_gdal(tmp_path / "a.tif", BANDS, descriptions=tuple("abcde"))
    reordered = save_with_gdal(tmp_path / "b.tif", BANDS[..., ::-1], descriptions=tuple("edcba"))
    statistics = compute_band_statistics([open_raster(original)])
    with open_raster(reordered) as raster:
        assert np.array_equal(match_band_statistics(raster, statistics).read(), BANDS)


def test_saturated_fourth_band_is_not_alpha_for_a_four_band_model():
    samples = create_samples((24, 32, 4), np.uint8)
    statistics = compute_band_statistics([open_raster(samples)])
    samples[..., 3] = 255
    assert np.array_equal(match_band_statistics(open_raster(samples), statistics).read(), samples)
