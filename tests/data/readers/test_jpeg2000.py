import numpy as np
import pytest

from gluonseg.data.readers.images import open_raster, read_image
from tests.data.readers.support import GREY, RGB, create_placement, create_samples, save_image, save_with_gdal


@pytest.mark.parametrize("suffix", ["jp2", "j2k"])
def test_8bit_files_from_pillow(tmp_path, suffix):
    assert np.array_equal(read_image(save_image(tmp_path / f"a.{suffix}", RGB)), RGB)
    assert np.array_equal(read_image(save_image(tmp_path / f"b.{suffix}", GREY[..., 0])), GREY)


@pytest.mark.parametrize(("band_count", "dtype"), [(1, "uint16"), (3, "uint16"), (4, "uint16"), (6, "int16")])
def test_deep_georeferenced_files_from_gdal(tmp_path, band_count, dtype):
    samples = create_samples((24, 32, band_count), dtype)
    options = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100, **create_placement()}
    with open_raster(save_with_gdal(tmp_path / "a.jp2", samples, **options)) as raster:
        assert np.array_equal(raster.read(), samples)
        assert raster.ground_resolution == 10
