import json
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from gluonseg.inference.options import InferenceOptions
from gluonseg.inference.scale_selection import ScaleSelector, describe_training_sizes
from tests.inference.support import UNIFORM, create_segmenter


def draw_grains(height, width, seed=100):
    """Return a texture of grains about 12 pixels wide, with noise."""
    rng = np.random.default_rng(seed)
    grains = cv2.GaussianBlur(rng.normal(size=(height, width)), (0, 0), 4) > 0
    return (grains[..., None] * 120 + rng.integers(0, 40, (height, width, 3))).astype(np.uint8)


def describe_grains(sizes):
    pairs = [(image := draw_grains(*size, seed), image[..., 0] // 100) for seed, size in enumerate(sizes)]
    split = open_dataset(pairs, DataOptions(val_fraction=0)).split("train")
    return json.loads(json.dumps(describe_training_sizes(split), allow_nan=False))


def select_factor(record, image, ground_resolution=None, options=InferenceOptions(), **resizing):  # noqa: B008
    selector = ScaleSelector(replace(UNIFORM, **resizing), record)
    return selector.select_scale(image, options, ground_resolution).factor


@pytest.fixture(scope="module")
def chips():
    return describe_grains([(96, 96)] * 12)


@pytest.mark.parametrize("resizing", [{"size": 2.0}, {"resize": "long", "size": 192}])
@pytest.mark.parametrize("size", [(96, 96), (400, 400), (300, 700)])
def test_a_scene_keeps_the_pixel_scale_of_its_chips(chips, size, resizing):
    assert select_factor(chips, draw_grains(*size), **resizing) == pytest.approx(2, rel=0.01)


def test_chips_of_several_sizes():
    record = describe_grains([(80 + 4 * index, 110 - 3 * index) for index in range(9)])
    assert select_factor(record, draw_grains(500, 600), resize="long", size=100) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("training_size", [(128, 128), (120, 160)])
@pytest.mark.parametrize("zoom", [0.5, 3, 6])
def test_a_resized_image_keeps_its_field_of_view(training_size, zoom):
    image = cv2.resize(draw_grains(*training_size), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
    assert select_factor(describe_grains([training_size] * 8), image) == pytest.approx(1 / zoom, rel=0.01)


@pytest.mark.parametrize(
    "image", [np.zeros((300, 500, 3), np.uint8), np.full((40, 96, 3), np.nan, np.float32)]
)
def test_an_image_without_texture_keeps_the_stored_factor(chips, image):
    assert select_factor(chips, image) == 1


@pytest.mark.parametrize(("ground_resolution", "expected"), [(10, 1), (11, 1), (20, 2), (2.5, 0.25)])
def test_ground_resolution_overrules_texture(chips, ground_resolution, expected):
    georeference = SimpleNamespace(ground_resolution=10.0)
    split = open_dataset([(draw_grains(96, 96), np.eye(96, dtype=np.uint8))], DataOptions(val_fraction=0))
    split = split.split("train")
    split.get_georeference = lambda _: georeference
    record = chips | {"ground_resolutions": describe_training_sizes(split)["ground_resolutions"]}
    image = cv2.resize(draw_grains(96, 96), None, fx=5, fy=5)
    assert select_factor(record, image, ground_resolution) == expected


@pytest.mark.parametrize(
    ("keywords", "expected"), [({"scale": 0.5}, 0.5), ({"base_size": 100}, 0.25), ({"tile": True}, 1)]
)
def test_options_set_the_scale(chips, keywords, expected):
    assert (
        select_factor(chips, draw_grains(400, 400), None, InferenceOptions(**keywords), size=2.0) == expected
    )


def test_runaway_enlargement_is_refused():
    image = np.broadcast_to(np.uint8(0), (3000, 4000, 3))
    with pytest.raises(UserError, match=r"588 megapixels.*scale=7"):
        select_factor(None, image, size=7.0)
    assert select_factor(None, image, None, InferenceOptions(scale=7), size=7.0) == 7


def test_an_inferred_scale_is_logged_once(chips, capsys):
    segmenter = create_segmenter(info={"training_sizes": chips})
    segmenter.predict([draw_grains(96, 96), *[cv2.resize(draw_grains(96, 96), None, fx=4, fy=4)] * 2])
    assert capsys.readouterr().err.count("is seen at 96x96 (scale 0.25") == 1


@pytest.mark.parametrize("change", [{"size": [0, 4]}, {"size": "ab"}, {"slope_stds": []}, {"other": 1}])
def test_an_invalid_record_is_refused(chips, change):
    with pytest.raises(UserError, match="invalid training_sizes"):
        ScaleSelector(UNIFORM, chips | change)
