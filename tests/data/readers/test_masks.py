import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from gluonseg import UserError
from gluonseg.data.readers.mask_values import pack_colors
from gluonseg.data.readers.masks import IGNORE, MaskFile, read_mask
from tests.data.readers.support import create_exif, create_samples, save_image, save_with_gdal

IDS = np.kron(np.arange(12).reshape(3, 4) % 3, np.ones((8, 10))).astype(np.uint8)
COLORS = np.array([(10, 20, 30), (200, 30, 40), (20, 190, 60)], np.uint8)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">i2", "u4", "i4", "u8", "i8", "f2", "f4", ">f8"])
def test_tiff_is_read_by_stored_value(tmp_path, dtype, photometric):
    tifffile.imwrite(tmp_path / "a.tif", IDS.astype(dtype), photometric=photometric)
    values = MaskFile(tmp_path / "a.tif").read().values
    assert values.dtype.kind in "ui" and np.array_equal(values, IDS)


def test_true_is_255_in_every_binary_format(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IDS == 1)
    for source in (tmp_path / "a.tif", save_image(tmp_path / "a.png", IDS == 1), IDS == 1):
        assert np.array_equal(read_mask(source).values, 255 * (IDS == 1))


@pytest.mark.parametrize(
    ("dtype", "nodata", "expected_nodata"),
    [("uint8", 200, 200), ("int16", -9999, -9999), ("uint32", 2**32 - 1, None), ("float32", np.nan, None)],
)
def test_nodata_is_ignored(tmp_path, dtype, nodata, expected_nodata):
    samples = IDS.astype(dtype)
    samples[IDS == 2] = nodata
    mask = read_mask(save_with_gdal(tmp_path / "a.tif", samples, nodata=nodata))
    assert np.array_equal(mask.values, np.array([0, 1, IGNORE])[IDS]) and mask.nodata == expected_nodata


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_palette_file_gives_indices_and_their_colors(tmp_path, suffix):
    image = Image.fromarray(IDS)
    image.putpalette(COLORS.tobytes())
    mask = read_mask(save_image(tmp_path / f"a.{suffix}", image))
    assert np.array_equal(mask.values, IDS)
    assert np.array_equal(mask.palette_values[mask.values], pack_colors(COLORS[IDS]))


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (np.dstack([IDS] * 3), IDS),
        (COLORS[IDS], pack_colors(COLORS[IDS])),
        (COLORS[IDS].astype(np.uint16) * 257, pack_colors(COLORS[IDS])),
        (np.dstack([IDS, 0 * IDS, 0 * IDS]).astype(np.uint16) * 300, IDS.astype(int) * 300),
    ],
)
def test_color_files(tmp_path, samples, expected):
    cv2.imwrite(tmp_path / "a.png", samples[..., ::-1])
    assert np.array_equal(read_mask(tmp_path / "a.png").values, expected)


@pytest.mark.parametrize("color", [(0,), (255,), (0, 0, 0), (255, 255, 255)])
def test_alpha_of_a_plain_layer_is_passed_on(tmp_path, color):
    alpha = np.array([0, 1, 200], np.uint8)[IDS]
    samples = np.dstack([np.full((*IDS.shape, len(color)), color, np.uint8), alpha])
    mask = read_mask(save_image(tmp_path / "a.png", samples))
    assert mask.is_alpha and np.array_equal(mask.values, alpha)


def test_alpha_of_a_cut_out_photo_is_passed_on():
    alpha = np.array([0, 100, 255], np.uint8)[IDS]
    mask = read_mask(np.dstack([create_samples((*IDS.shape, 3), np.uint8), alpha]))
    assert mask.is_alpha and np.array_equal(mask.values, alpha)


@pytest.mark.parametrize("opacity", [255, 100])
def test_colored_layer_is_cut_at_half_opacity(tmp_path, opacity):
    alpha = np.array([0.45 * opacity, 0.55 * opacity, opacity], np.uint8)[IDS]
    mask = read_mask(save_image(tmp_path / "a.png", np.dstack([COLORS[IDS], alpha])))
    assert not mask.is_alpha and np.array_equal(mask.values, pack_colors(COLORS[IDS]) * (IDS > 0))


def test_float_matte_is_cut_at_half():
    matte = np.tile(np.linspace(0, 1, 40), (24, 1))
    assert np.array_equal(read_mask(matte).values, matte >= 0.5)


@pytest.mark.parametrize("samples", [IDS / 2, IDS * np.int64(2**30), np.dstack([IDS] * 5)])
def test_fractions_huge_ids_and_many_bands_are_refused(samples):
    with pytest.raises(UserError, match="class ids"):
        read_mask(samples)


def test_frame_and_window(tmp_path):
    stack = IDS + np.arange(5, dtype=np.uint8)[:, None, None]
    tifffile.imwrite(tmp_path / "a.tif", stack)
    assert np.array_equal(MaskFile(tmp_path / "a.tif", 3).read(np.s_[4:9, 7:]).values, stack[3, 4:9, 7:])


def test_orientation_and_compression_are_reported(tmp_path):
    mask = read_mask(save_image(tmp_path / "a.png", IDS, exif=create_exif(3)))
    assert mask.has_orientation and not mask.is_lossy and np.array_equal(mask.values, IDS[::-1, ::-1])
    assert read_mask(save_image(tmp_path / "a.jpg", IDS)).is_lossy


def test_runs_reproduce_the_mask():
    assert np.array_equal(np.repeat(*read_mask(IDS).encode_runs()), IDS.ravel())
