import cv2
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import get_named_label_map
from tests.data.labels.support import draw_scene, open_masks, read_all_labels, write_masks
from tests.data.saving import create_encoder, make_pairs

CITYSCAPES_NAMES = "gtFine/train/a/a_{i}_gtFine_labelIds.png", "leftImg8bit/train/a/a_{i}_leftImg8bit.png"
VOC_NAMES = "SegmentationClass/2007_{i:06}.png", "JPEGImages/2007_{i:06}.jpg"
CAMVID_NAMES = "CamVid/trainannot/{i}.png", "CamVid/train/{i}.png"


def open_values(root, values, names, **options):
    ids = np.array([mask for _, mask in make_pairs(classes=len(values))])
    return open_masks(write_masks(root, create_encoder(values)(ids), *names), **options), ids


@pytest.mark.parametrize(
    ("names", "values", "expected_ids", "name"),
    [
        (CITYSCAPES_NAMES, [7, 11, 26, 4], [0, 2, 13, -1], "Cityscapes"),
        (VOC_NAMES, [0, 15, 255], [0, 15, -1], "PASCAL VOC"),
        (CAMVID_NAMES, [0, 3, 8, 11], [0, 3, 8, -1], "CamVid"),
        (("y/gt{i:06}.png", "x/in{i:06}.png"), [0, 85, 170, 255], [0, -1, -1, 1], "CDnet"),
        ((), [0, 50, 170, 255], [0, 0, -1, 1], "CDnet"),
    ],
)
def test_a_known_table_that_fits_is_applied_and_named(tmp_path, names, values, expected_ids, name):
    dataset, ids = open_values(tmp_path, values, names)
    assert np.array_equal(read_all_labels(dataset), np.array(expected_ids)[ids])
    assert any(f"class table of {name}," in problem.summary for problem in dataset.problems)


@pytest.mark.parametrize(
    ("names", "values"),
    [
        (CITYSCAPES_NAMES, range(4)),
        (CITYSCAPES_NAMES, range(19)),
        (CITYSCAPES_NAMES, range(40)),
        (CITYSCAPES_NAMES, [0, 255]),
        (VOC_NAMES, range(4)),
        (VOC_NAMES, range(24)),
        (CAMVID_NAMES, range(3)),
        (CAMVID_NAMES, range(16)),
        ((), [0, 50, 255]),
    ],
)
def test_own_classes_under_known_names_are_kept(tmp_path, names, values):
    dataset, ids = open_values(tmp_path, list(values), names)
    assert len(dataset.label_map.classes) == len(values) and not dataset.label_map.named
    assert np.array_equal(read_all_labels(dataset), ids)


def test_cdnet_is_recognized_by_the_band_around_its_objects(tmp_path):
    disc = draw_scene(0, 1)
    ids = disc + cv2.dilate(disc, np.ones((7, 7)))
    dataset = open_masks(write_masks(tmp_path, [create_encoder([0, 170, 255])(ids)]))
    assert np.array_equal(read_all_labels(dataset)[0], np.array([0, -1, 1])[ids])


def test_a_cityscapes_model_never_reads_train_ids_as_label_ids(tmp_path):
    model = get_named_label_map("citys")
    names = CITYSCAPES_NAMES[0].replace("labelIds", "labelTrainIds"), CITYSCAPES_NAMES[1]
    dataset, ids = open_values(tmp_path / "a", list(range(8)), names, label_map_of_model=model)
    assert np.array_equal(read_all_labels(dataset), ids)
    with pytest.raises(UserError, match="ignores most pixels.*classes"):
        open_values(tmp_path / "b", list(range(8)), (), label_map_of_model=model)
