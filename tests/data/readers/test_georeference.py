import math
import sys

import pytest

from gluonseg import UserError
from gluonseg.data.readers.images import open_raster
from tests.data.readers.support import RGB, create_placement, save_image, save_with_gdal

METRES_PER_DEGREE = 111_320
MERCATOR_Y_AT_60_DEGREES = 8_399_738


@pytest.mark.parametrize(
    ("crs", "pixel_size", "origin", "expected_area"),
    [
        ("EPSG:32633", 10, (500_000, 5_000_000), 100),
        ("EPSG:2263", 1, (1_000_000, 200_000), pytest.approx(0.3048006**2)),  # US survey feet.
        ("EPSG:4326", 1e-4, (10, 60), pytest.approx((METRES_PER_DEGREE * 1e-4) ** 2 / 2, rel=0.01)),
        ("EPSG:3857", 10, (0, MERCATOR_Y_AT_60_DEGREES), pytest.approx(25, rel=0.01)),
        (None, 10, (5, 5), None),
    ],
)
def test_pixel_area_is_in_square_metres_on_the_ground(tmp_path, crs, pixel_size, origin, expected_area):
    placement = create_placement(crs, pixel_size, origin)
    with open_raster(save_with_gdal(tmp_path / "a.tif", RGB, **placement)) as raster:
        georeference = raster.georeference
        assert (georeference.crs, georeference.transform) == (crs, placement["transform"])
        assert georeference.pixel_area == expected_area
        assert raster.ground_resolution == (crs and math.sqrt(georeference.pixel_area))


def test_sidecar_files(tmp_path):
    placement = create_placement()
    save_with_gdal(tmp_path / "auxiliary.png", RGB, driver="PNG", **placement)
    save_image(tmp_path / "world.jpg", RGB).with_suffix(".jgw").write_text("10\n0\n0\n-10\n500005\n4999995\n")
    for name in ("auxiliary.png", "world.jpg"):
        with open_raster(tmp_path / name) as raster:
            assert raster.georeference.transform == placement["transform"]


def test_only_the_georeference_needs_rasterio(tmp_path, monkeypatch):
    path = save_with_gdal(tmp_path / "a.tif", RGB, **create_placement())
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with open_raster(path) as raster, open_raster(save_image(tmp_path / "b.tif", RGB)) as plain_raster:
        assert (raster.read() == RGB).all() and raster.is_georeferenced and raster.ground_resolution is None
        assert plain_raster.georeference is None
        with pytest.raises(UserError, match=r'pip install "\.\[geo\]"'):
            _ = raster.georeference
