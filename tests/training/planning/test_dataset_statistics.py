import json
import sys

import numpy as np
import pytest

from gluonseg import train
from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.model_zoo import load_model
from gluonseg.training.planning.dataset_statistics import CPU_SCALE_LIMITS, select_scale


def create_striped_pairs(stripe_width, side=64):
    mask = np.tile(np.arange(side) // stripe_width % 2, (side, 1)).astype(np.uint8)
    noise = np.random.default_rng(0).integers(0, 50, (4, side, side, 3), np.uint8)
    return [(image + 200 * mask[..., None], mask) for image in noise]


@pytest.mark.parametrize(
    ("stripe_width", "is_frozen", "side"), [(3, True, 96), (3, False, 64), (32, True, 64)]
)
def test_thin_structures_are_enlarged_for_a_frozen_backbone_and_stay_so(
    options, stripe_width, is_frozen, side
):
    options |= {"dataset": create_striped_pairs(stripe_width), "epochs": 1, "val": False}
    first = train(**options, freeze_backbone=is_frozen)
    tuned = train(**options, resume=first.best, checkname="tuned")
    for run in (first, tuned):
        assert load_model(run.best).spec.preprocessing.get_working_size(64, 64) == (side, side)


def test_the_realtime_model_does_not_enlarge_thin_structures(options):
    options |= {"dataset": create_striped_pairs(3), "epochs": 1, "val": False, "output_stride": None}
    run = train(**options | {"model": "realtime", "backbone": "mobilenetv3_small"}, freeze_backbone=True)
    assert load_model(run.best).spec.preprocessing.get_working_size(64, 64) == (64, 64)


@pytest.mark.parametrize(("labelled_row_count", "expected_factor"), [(1024, 448 / 1024), (20, 1)])
def test_strokes_do_not_set_the_scale(labelled_row_count, expected_factor):
    pairs = create_striped_pairs(512, 1024)
    pairs[0][1][labelled_row_count:] = 255
    split = open_dataset(pairs, DataOptions(classes=("a", "b"), val_fraction=0)).split("train")
    assert select_scale(split, Preprocessing(), 0, CPU_SCALE_LIMITS).size == pytest.approx(expected_factor)


@pytest.mark.parametrize("has_rasterio", [True, False])
@pytest.mark.parametrize(
    ("flags", "expected"), [({}, [True, 0.2]), ({"rot90": False, "color_jitter": 0}, [False, 0])]
)
def test_georeferenced_images_get_all_orientations(
    options, tmp_path, monkeypatch, has_rasterio, flags, expected
):
    rasterio = pytest.importorskip("rasterio")
    for index, (image, mask) in enumerate(create_striped_pairs(32)):
        for role, bands in (("images", image.transpose(2, 0, 1)), ("masks", mask[None])):
            (path := tmp_path / "map" / role / f"{index}.tif").parent.mkdir(parents=True, exist_ok=True)
            transform = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
            with rasterio.open(
                path, "w", "GTiff", 64, 64, len(bands), "EPSG:32611", transform, "uint8"
            ) as file:
                file.write(bands)
    if not has_rasterio:
        monkeypatch.setitem(sys.modules, "rasterio", None)
    run = train(**options | {"dataset": tmp_path / "map", "epochs": 1}, val=False, **flags)
    assert list(map(json.loads(run.config.read_text()).get, ("rot90", "color_jitter"))) == expected
