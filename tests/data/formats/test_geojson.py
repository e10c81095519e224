import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from tests.data.formats.support import create_scenes, get_corners, load_annotations, read_masks, write_file

rasterio = pytest.importorskip("rasterio")
warp = pytest.importorskip("rasterio.warp")
UTM = "EPSG:32616"
TRANSFORM = rasterio.Affine(0.5, 0.1, 733600, 0.1, -0.5, 3725100)
RINGS = [get_corners(2, 3, 40, 20), get_corners(6, 8, 10, 12)]
EXPECTED = np.zeros((24, 64), int)
EXPECTED[3:20, 2:40], EXPECTED[8:12, 6:10] = 1, 0


def write_tile(path, left=0):
    profile = {"height": 24, "width": 32, "count": 1, "dtype": "uint8", "crs": UTM}
    with rasterio.open(
        path, "w", transform=TRANSFORM @ rasterio.Affine.translation(left, 0), **profile
    ) as file:
        file.write(np.ones((1, 24, 32), np.uint8))


def create_feature(rings, properties=None):
    return {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": "MultiPolygon", "coordinates": [rings]},
    }


def write_layer(path, crs=UTM, crs_name=None):
    rings = [
        np.transpose(warp.transform(UTM, crs, *(TRANSFORM @ tuple(np.transpose(ring))))).tolist()
        for ring in RINGS
    ]
    member = crs_name and {"type": "name", "properties": {"name": crs_name}}
    write_file(path, {"type": "FeatureCollection", "crs": member, "features": [create_feature(rings)]})


@pytest.mark.parametrize(
    ("crs", "crs_name"),
    [
        ("EPSG:4326", None),
        ("EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"),
        ("EPSG:4326", "EPSG:4326"),
        ("EPSG:3857", "urn:ogc:def:crs:EPSG::3857"),
        ("EPSG:32617", "urn:ogc:def:crs:EPSG:6.6:32617"),
        ("+proj=laea +lat_0=33 +lon_0=-84 +datum=WGS84",) * 2,
        (UTM, None),
    ],
)
def test_any_crs(tmp_path, crs, crs_name):
    write_tile(tmp_path / "a.tif")
    write_layer(tmp_path / "a.geojson", crs, crs_name)
    np.testing.assert_array_equal(read_masks(tmp_path), [EXPECTED[:, :32]])


def test_one_layer_labels_the_tiles_that_it_overlaps(tmp_path):
    for index in range(3):
        write_tile(tmp_path / f"{index}.tif", 32 * index)
    write_layer(tmp_path / "buildings.json", "EPSG:4326")
    with pytest.raises(UserError, match=r"(?s)no annotation.*2\.tif"):
        read_masks(tmp_path)
    np.testing.assert_array_equal(np.hstack(read_masks(tmp_path, missing_as_background=True)[:2]), EXPECTED)


@pytest.mark.parametrize(
    ("image_name", "crs", "crs_name", "message"),
    [
        ("0.tif", "EPSG:3857", None, "polygons are outside"),
        ("0.tif", UTM, "local.prj", "or an authority code"),
        ("0.png", "EPSG:4326", None, "not georeferenced"),
    ],
)
def test_errors_name_the_cause(tmp_path, image_name, crs, crs_name, message):
    write_tile(tmp_path / image_name) if image_name == "0.tif" else create_scenes(tmp_path, 1)
    write_layer(tmp_path / "0.geojson", crs, crs_name)
    with pytest.raises(UserError, match=message):
        read_masks(tmp_path)


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ([{"classification": {"name": "Tumor", "color": [1, 2, 3]}}], ["Tumor"]),
        ([{"class_id": 2, "class_name": "a"}, {"class_id": 1, "class_name": "b"}], ["b", "a"]),
        ([{"crop": crop, "id": str(i)} for i, crop in enumerate(["rye", "oat", "rye"])], ["oat", "rye"]),
        ([{"building": "yes", "name": "Town hall"}, {"building": "yes", "name": ""}], ["foreground"]),
    ],
)
def test_the_class_property(tmp_path, properties, expected):
    create_scenes(tmp_path, 1)
    write_file(tmp_path / "0.geojson", [create_feature(RINGS, each) for each in properties])
    assert load_annotations(tmp_path).classes.names == ("background", *expected)


def test_a_property_that_may_be_the_class_is_not_guessed(tmp_path):
    create_scenes(tmp_path, 1)
    write_file(tmp_path / "0_labels.geojson", [create_feature(RINGS, {"owner": name}) for name in "abab"])
    with pytest.raises(UserError, match="'owner' could be the class"):
        read_masks(tmp_path)


def test_real_file_matches_the_mask_that_solaris_draws(real_data):
    (labels,) = read_masks(real_data / "formats/geojson-labels")
    expected = np.array(Image.open(real_data / "formats/geojson-labels-expected.tif")) > 0
    assert (labels == expected).mean() >= 0.9999
