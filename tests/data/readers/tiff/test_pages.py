import numpy as np
import pytest
import tifffile
from PIL import Image

from gluonseg import UserError
from gluonseg.data.readers.images import open_raster, read_image
from tests.data.readers.support import GREY, RGB, create_samples, save_image, save_with_gdal

VOLUME = create_samples((6, 2, 20, 36), np.uint16)  # Frames, bands, height, width.


def read_frames(path):
    with open_raster(path) as raster:
        return np.stack(list(raster.iterate_frames()))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zlib"},
        {"metadata": None},
        {"truncate": True},
        {"volumetric": True},
        {"volumetric": True, "tile": (4, 16, 16), "compression": "zlib"},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}},
        {"ome": True, "metadata": {"axes": "ZYX"}},
    ],
)
def test_stack_pages_are_frames(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME[:, 0], **options)
    assert np.array_equal(read_frames(tmp_path / "a.tif"), VOLUME[:, 0, ..., None])


@pytest.mark.parametrize(
    ("axes", "flavor"), [("ZCYX", "imagej"), ("ZCYX", "ome"), ("CZYX", "ome"), ("ZYXC", "")]
)
def test_channel_axis_gives_bands(tmp_path, axes, flavor):
    stored = VOLUME.transpose(["ZCYX".index(axis) for axis in axes])
    tifffile.imwrite(
        tmp_path / "a.tif", stored, metadata={"axes": axes}, **({flavor: True} if flavor else {})
    )
    assert np.array_equal(read_frames(tmp_path / "a.tif"), VOLUME.transpose(0, 2, 3, 1))


def test_pages_written_separately_form_one_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(RGB)
        writer.write(GREY)
    assert np.array_equal(read_frames(tmp_path / "a.tif"), [RGB, GREY])


def test_bands_last_array_saved_with_default_options(tmp_path):
    samples = create_samples((24, 32, 5), np.float32)
    tifffile.imwrite(tmp_path / "a.tif", samples)
    assert np.array_equal(read_image(tmp_path / "a.tif"), samples)


def test_unlabeled_pages_can_be_selected_as_bands(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME[:, 0])
    assert np.array_equal(read_image(tmp_path / "a.tif", bands=(6, 1)), np.dstack(VOLUME[[5, 0], 0]))


def test_thumbnail_is_skipped_and_another_large_page_is_refused(tmp_path):
    for name, page in {"thumbnail.tif": RGB[::4, ::4], "mixed.tif": RGB[1:]}.items():
        save_image(tmp_path / name, RGB, save_all=True, append_images=[Image.fromarray(page)])
    assert np.array_equal(read_image(tmp_path / "thumbnail.tif"), RGB)
    with pytest.raises(UserError, match="different shapes"):
        open_raster(tmp_path / "mixed.tif")


def test_truncated_stack_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", VOLUME[:, 0], metadata=None)
    path.write_bytes(path.read_bytes()[: VOLUME[:, 0].nbytes])
    with pytest.raises(UserError, match="truncated"):
        open_raster(path)


def test_band_names_come_from_gdal_and_ome(tmp_path):
    save_with_gdal(tmp_path / "gdal.tif", np.dstack(VOLUME[0]), descriptions=("a & b", "NIR"))
    metadata = {"axes": "CYX", "Channel": {"Name": ["a & b", "NIR"]}}
    tifffile.imwrite(tmp_path / "ome.tif", VOLUME[0], ome=True, metadata=metadata)
    for name in ("gdal.tif", "ome.tif"):
        with open_raster(tmp_path / name, bands=(2, 1)) as raster:
            assert raster.band_names == ("NIR", "a & b")


@pytest.mark.parametrize("options", [{"photometric": "miniswhite"}, {"bitspersample": 4}])
def test_inverted_and_4bit_grey_match_pillow(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", RGB[..., 0] >> 4, **options)
    with Image.open(tmp_path / "a.tif") as image:
        assert np.array_equal(read_image(tmp_path / "a.tif"), image.convert("RGB"))


def test_internal_mask_is_nodata(tmp_path):
    validity = RGB[..., 0] > 50
    image = read_image(save_with_gdal(tmp_path / "a.tif", RGB, validity=validity))
    assert np.array_equal(image, np.where(validity[..., None], RGB, np.nan), equal_nan=True)
