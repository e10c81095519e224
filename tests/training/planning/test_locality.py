import cv2
import numpy as np
import pytest

from gluonseg.data import DataOptions, open_dataset
from gluonseg.training.initial_state import find_initial_state
from gluonseg.training.planning.dataset_statistics import does_illumination_vary
from gluonseg.training.planning.locality import measure_locality
from gluonseg.training.planning.planner import complete_config

SIDE = 192


def create_dataset(blob_size, contrast, row_step=1, brightness_step=0):
    """Blobs of ``blob_size`` that are ``contrast`` levels brighter, labelled in every ``row_step``-th row."""
    rng, pairs = np.random.default_rng(0), []
    for index in range(4):
        field = cv2.resize(
            rng.normal(size=(SIDE // blob_size,) * 2), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
        )
        image = 80 + contrast * (field > 0) + rng.normal(0, 8, field.shape) + brightness_step * index
        mask = np.full(field.shape, 255, np.uint8)
        mask[::row_step] = field[::row_step] > 0
        pairs.append((image.astype(np.uint8), mask))
    return open_dataset(pairs, DataOptions(val_fraction=0))


@pytest.mark.parametrize(
    ("blob_size", "contrast", "row_step", "expected"),
    [(6, 40, 1, True), (6, 0, 1, False), (96, 40, 1, False), (6, 40, 20, True), (6, 0, 20, False)],
    ids=["fine", "fine but invisible", "coarse", "strokes", "invisible strokes"],
)
def test_only_fine_labels_that_follow_local_appearance_select_full_resolution(
    blob_size, contrast, row_step, expected
):
    locality = measure_locality(create_dataset(blob_size, contrast, row_step).split("train"))
    assert locality.favors_full_resolution == expected
    assert (locality.patch_miou is None) == (row_step > 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"max_minutes": 1}, "tiny"),
        ({"model": "detail", "rot90": False}, "tiny"),
        ({"backbone": "dinov2_small"}, "dinov2_small"),
        ({"epochs": 3}, "dinov2_small"),
        ({"lr": 1e-3}, "dinov2_small"),
        ({"model": "unet"}, "resnet18"),
    ],
    ids=str,
)
def test_the_probe_decides_only_what_the_options_leave_open(options, expected):
    initial = find_initial_state(options | {"cuda": False})
    assert initial.select_backbone(create_dataset(6, 40)).config.backbone == expected


@pytest.mark.parametrize(("brightness_step", "expected"), [(0, 0), (15, 0.2)])
def test_colours_are_jittered_only_if_the_images_differ_in_brightness(brightness_step, expected):
    dataset = create_dataset(6, 40, brightness_step=brightness_step)
    initial = find_initial_state({"backbone": "tiny", "cuda": False})
    split, spec = dataset.split("train"), initial.create_model(dataset).spec
    config = complete_config(initial.config, spec, split, initial.backend)
    assert does_illumination_vary(split) == bool(expected)
    assert (config.color_jitter, config.rot90) == (expected, True)
