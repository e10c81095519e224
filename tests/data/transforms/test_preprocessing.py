import json

import numpy as np
import pytest

from gluonseg.data.readers.images import open_raster
from gluonseg.data.transforms.band_statistics import compute_band_statistics
from gluonseg.data.transforms.preprocessing import Preprocessing
from tests.data.readers.support import RGB, create_samples

SCENE = create_samples((40, 50, 5), np.float32)
SCENE[..., 0] = 7
STATISTICS = compute_band_statistics([open_raster(SCENE, (5, 1))])
MULTIBAND = Preprocessing().with_band_statistics(STATISTICS, (5, 1))
IMAGE = MULTIBAND.convert_raster(open_raster(SCENE)).read()


def test_8bit_rgb_uses_the_imagenet_statistics():
    expected = (RGB / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    assert np.allclose(Preprocessing().normalise(RGB), expected.transpose(2, 0, 1), atol=1e-6)


def test_selected_bands_are_standardised():
    band = SCENE[..., 4]
    assert np.allclose(MULTIBAND.normalise(IMAGE), [(band - band.mean()) / band.std(), 0 * band], atol=1e-5)


@pytest.mark.parametrize(("value", "limit"), [(1e30, 12), (np.nan, 3)])
def test_hot_or_missing_pixel_has_a_local_and_bounded_effect(value, limit):
    image = IMAGE.copy()
    image[0, 0] = value
    difference = MULTIBAND.prepare_input(image, (80, 100)) - MULTIBAND.prepare_input(IMAGE, (80, 100))
    assert (
        0 < np.abs(difference).max() < limit and not difference[:, 3:].any() and not difference[..., 3:].any()
    )


def test_isolated_outlier_gets_the_mean_of_its_neighbors_and_a_cluster_is_clipped():
    images = np.stack([IMAGE, IMAGE])
    images[0, 0, 0, 0], images[0, 9, 9, 0], images[1, 9, 9:11, 0] = -1e9, 1e9, 1e9
    expected = images.copy()
    expected[0, 0, 0, 0] = (IMAGE[:2, :2, 0].sum() - IMAGE[0, 0, 0]) / 3
    expected[0, 9, 9, 0] = (IMAGE[8:11, 8:11, 0].sum() - IMAGE[9, 9, 0]) / 8
    expected[1, 9, 9:11, 0] = STATISTICS.high[0]
    assert np.allclose(MULTIBAND.replace_outliers(images), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("resize", "size", "expected"),
    [("factor", 0.5, (48, 96)), ("short", 64, (64, 128)), ("long", 64, (32, 64)), ("square", 5, (32, 32))],
)
def test_working_size(resize, size, expected):
    assert Preprocessing(resize=resize, size=size, multiple=16).get_working_size(100, 200) == expected


@pytest.mark.parametrize("preprocessing", [Preprocessing(), Preprocessing(bands=(2,)), MULTIBAND])
def test_json_round_trip(preprocessing):
    assert Preprocessing.from_dict(json.loads(json.dumps(preprocessing.to_dict()))) == preprocessing


def test_8bit_rgb_stores_no_band_fields():
    assert list(Preprocessing().to_dict()) == ["mean", "std", "resize", "size", "multiple"]


@pytest.mark.parametrize(
    "change",
    [
        {"std": [1, 0, 1]},
        {"mean": [0]},
        {"resize": "fit"},
        {"size": 1e9},
        {"multiple": 1.5},
        {"bands": [0, 1]},
        {"bands": [1, 2, 3]},
        {"unknown": 1},
        {"statistics": vars(STATISTICS) | {"mean": [np.nan, 7]}},
        {"statistics": vars(STATISTICS) | {"std": [1]}},
        {"statistics": vars(STATISTICS) | {"dtype": "object"}},
    ],
)
def test_invalid_json_is_refused(change):
    with pytest.raises((TypeError, ValueError)):
        Preprocessing.from_dict(MULTIBAND.to_dict() | change)
