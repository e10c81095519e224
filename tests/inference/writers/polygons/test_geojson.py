import json
import shutil
import subprocess

import numpy as np
import pytest

from gluonseg.inference.writers.polygons.geojson import GeoJsonWriter
from tests.data.formats.support import read_masks
from tests.inference.writers.label_maps import (
    CLASSES,
    create_labels,
    create_prediction,
    write_geotiff,
    write_predictions,
)

rasterio = pytest.importorskip("rasterio")
features = pytest.importorskip("rasterio.features")
warp = pytest.importorskip("rasterio.warp")
shapely = pytest.importorskip("shapely")
GRIDS = {
    "north up": ("EPSG:32616", (0.5, 0, 733600, 0, -0.5, 3725100)),
    "rotated and south up": ("EPSG:32616", (10, 2, 733600, -2, 10, 3725100)),
    "geographic": ("EPSG:4326", (1e-4, 0, 8.5, 0, -1e-4, 47.4)),
    "antimeridian": ("EPSG:32760", (10, 0, 819200, 0, -10, 8118000)),
}


def write_scene(directory, labels, grid):
    path = write_geotiff(directory / "a.tif", labels.shape, *GRIDS[grid])
    return write_predictions(GeoJsonWriter, directory / "a.geojson", create_prediction(labels, path))


@pytest.mark.parametrize("grid", GRIDS)
def test_features_follow_rfc_7946_and_cover_their_pixels(tmp_path, grid):
    labels, (crs, transform) = create_labels(2, size=(30, 300)), GRIDS[grid]
    labels[-1] = 1
    content = json.loads(write_scene(tmp_path, labels, grid).read_text())
    assert "crs" not in content
    shapes, geometry_types = [], set()
    for feature in content["features"]:
        geometry, properties = feature["geometry"], feature["properties"]
        geometry_types.add(geometry["type"])
        assert properties["class_name"] == CLASSES[properties["class_id"]]
        for polygon in shapely.get_parts(shapely.geometry.shape(geometry)):
            assert (
                polygon.is_valid
                and polygon.exterior.is_ccw
                and not any(hole.is_ccw for hole in polygon.interiors)
            )
            assert -180 <= polygon.bounds[0] < polygon.bounds[2] <= min(180, polygon.bounds[0] + 1)
        equal_area = shapely.geometry.shape(warp.transform_geom("EPSG:4326", "EPSG:6933", geometry))
        assert properties["area"] == pytest.approx(equal_area.area, rel=0.01)
        shapes.append((warp.transform_geom("EPSG:4326", crs, geometry), properties["class_id"]))
    assert ("MultiPolygon" in geometry_types) == (grid == "antimeridian")
    np.testing.assert_array_equal(
        features.rasterize(shapes, labels.shape, transform=rasterio.Affine(*transform)), labels
    )
    np.testing.assert_array_equal(read_masks(tmp_path, selected=True), [labels])


@pytest.mark.skipif(not shutil.which("gdal_rasterize"), reason="needs GDAL's commands")
def test_gdal_places_the_features_on_the_input(tmp_path):
    labels = create_labels(2)
    path = write_scene(tmp_path, labels, "north up")
    subprocess.run(["gdal_rasterize", "-q", "-add", "-a", "class_id", path, tmp_path / "a.tif"], check=True)
    with rasterio.open(tmp_path / "a.tif") as file:
        np.testing.assert_array_equal(file.read(1) - 1, labels)
