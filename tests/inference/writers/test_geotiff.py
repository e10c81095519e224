import numpy as np
import pytest
import tifffile

from gluonseg.inference import predict_files
from tests.inference.support import FOUR_BANDS, create_segmenter, draw_blocks


@pytest.mark.parametrize(
    ("crs", "coefficients"),
    [
        ("EPSG:32633", (10, 0, 500000, 0, -10, 4600000)),
        ("EPSG:4326", (1e-4, 2e-5, 12.5, 2e-5, -1e-4, 41.9)),
        ("+proj=laea +lat_0=50 +lon_0=11 +ellps=GRS80", (30, 0, 0, 0, 30, 0)),
    ],
)
def test_gdal_places_the_output_on_the_input(tmp_path, crs, coefficients):
    rasterio = pytest.importorskip("rasterio")
    image, labels = draw_blocks(270, 300)
    bands = np.dstack([image, image[..., 0]]).transpose(2, 0, 1).astype(np.uint16) * 4
    bands[:, :20], labels[:20] = 0, 255
    profile = {"crs": crs, "transform": rasterio.Affine(*coefficients), "nodata": 0, "dtype": "uint16"}
    with rasterio.open(tmp_path / "scene.tif", "w", "GTiff", 300, 270, 4, **profile) as file:
        file.write(bands)
    segmenter = create_segmenter(FOUR_BANDS)
    assert predict_files(segmenter, [tmp_path / "scene.tif"], tmp_path / "out") == {}
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["scene.png", "scene.tif"]
    segmenter.predict(tmp_path / "scene.tif").save(tmp_path / "saved.tif")
    for path in (tmp_path / "out" / "scene.tif", tmp_path / "saved.tif"):
        with rasterio.open(tmp_path / "scene.tif") as expected, rasterio.open(path) as actual:
            assert (actual.crs, actual.transform, actual.nodata) == (expected.crs, expected.transform, 255)
            assert actual.block_shapes == [(256, 256)] and actual.compression
            assert [actual.colormap(1)[index][:3] for index in range(3)] == list(segmenter.label_map.palette)
            assert np.array_equal(actual.read(1), labels)


def test_a_stack_gives_a_stack(segmenter, tmp_path):
    images, labels = zip(*(draw_blocks(seed=seed) for seed in range(5)), strict=True)
    tifffile.imwrite(tmp_path / "stack.tif", np.stack(images), photometric="rgb")
    predict_files(segmenter, [tmp_path / "stack.tif"], tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["stack.tif"]
    assert np.array_equal(tifffile.imread(tmp_path / "out" / "stack.tif"), labels)


@pytest.mark.parametrize("class_count", [255, 256, 300])
def test_many_classes(tmp_path, class_count):
    segmenter = create_segmenter(classes=tuple(map(str, range(class_count))))
    result = segmenter.predict(draw_blocks()[0])
    result.labels[0, :2] = class_count - 1, result.nodata
    result.save(tmp_path / "a.tif")
    assert result.nodata >= class_count
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), result.labels)
