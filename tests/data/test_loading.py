import subprocess
import sys

import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, LabelMap, open_dataset
from tests.data.saving import CLASS_NAMES, create_encoder, make_pairs, serialize_pairs, write_pairs

PAIRS = make_pairs(10)
NAMED = DataOptions(classes=CLASS_NAMES)


@pytest.mark.parametrize("form", ["list", "directory", "Dataset", "Split"])
@pytest.mark.parametrize("is_open", [False, True])
def test_val_dataset_is_used_whole_and_nothing_is_held_out(tmp_path, form, is_open):
    val_dataset = {
        "list": PAIRS[6:],
        "directory": write_pairs(tmp_path, PAIRS[6:]),
        "Dataset": open_dataset(PAIRS[6:]),
        "Split": open_dataset(PAIRS[6:]).split("trainval"),
    }[form]
    dataset = open_dataset(open_dataset(PAIRS[:6]) if is_open else PAIRS[:6], val_dataset=val_dataset)
    assert serialize_pairs(dataset.split("train")) == serialize_pairs(PAIRS[:6]) and not dataset.held_out
    assert serialize_pairs(dataset.split("val")) == serialize_pairs(PAIRS[6:])
    assert serialize_pairs(dataset.split("trainval")) == serialize_pairs(PAIRS)


def test_val_dataset_is_matched_to_the_training_classes_by_name(tmp_path):
    (write_pairs(tmp_path / "a", PAIRS[:6]) / "classes.txt").write_text("road\ncar\ntree")
    write_pairs(tmp_path / "b", PAIRS[6:], encode=create_encoder([2, 0, 1]))
    (tmp_path / "b/classes.txt").write_text("car\ntree\nroad")
    dataset = open_dataset(tmp_path / "a", val_dataset=tmp_path / "b")
    assert serialize_pairs(dataset.split("val")) == serialize_pairs(PAIRS[6:])
    with pytest.raises(UserError, match="cannot be joined"):
        dataset.split("trainval")


@pytest.mark.parametrize(
    ("val_pairs", "message"),
    [
        (PAIRS[5:], r"dataset\[5\] \(train\) is val_dataset\[0\]"),
        (make_pairs(2, classes=4, seed=1), r"val_dataset\[0\]"),
        ([(np.dstack([image, image]), mask) for image, mask in PAIRS[6:]], "6 bands"),
    ],
)
def test_val_dataset_is_checked(val_pairs, message):
    with pytest.raises(UserError, match=message):
        open_dataset(PAIRS[:6], val_dataset=val_pairs)


def test_an_open_data_set_keeps_its_split_unless_another_is_requested():
    dataset = open_dataset(PAIRS, DataOptions(classes=CLASS_NAMES, val_fraction=0.3))
    assert open_dataset(dataset) is dataset and open_dataset(dataset, NAMED) is dataset
    assert len(open_dataset(dataset, DataOptions(val_fraction=0)).split("train")) == 10
    assert len(open_dataset(dataset, DataOptions(val_fraction=0.5)).split("val")) == 5
    with pytest.raises(UserError, match="ignore=.* already open"):
        open_dataset(dataset, DataOptions(ignore=("car",)))


def test_an_open_data_set_is_put_in_the_class_ids_of_a_model():
    dataset = open_dataset(PAIRS, NAMED)
    scored = open_dataset(dataset, label_map=LabelMap.of_classes(["tree", "sky", "road", "car"]))
    expected = [(image, np.array([2, 3, 0])[labels]) for image, labels in dataset.split("val")]
    assert serialize_pairs(scored.split("val")) == serialize_pairs(expected)


def test_an_open_data_set_gives_the_bands_of_a_model():
    dataset = open_dataset([(np.dstack([image, image]) / 2, mask) for image, mask in PAIRS])
    scored = open_dataset(dataset, DataOptions(bands=(5, 1)), dataset.label_map)
    assert np.array_equal(scored.split("val")[0][0], dataset.split("val")[0][0][..., [4, 0]])


def test_a_sequence_or_a_directory_named_test_is_scored_whole(tmp_path):
    label_map = LabelMap.of_classes(CLASS_NAMES)
    assert len(open_dataset(PAIRS, label_map=label_map).split("val")) == 10
    assert len(open_dataset(write_pairs(tmp_path / "test", PAIRS), label_map=label_map).split("test")) == 10


def test_invalid_arguments(tmp_path):
    with pytest.raises(UserError, match="There is no directory .*Did you mean 'camvid'"):
        open_dataset("camvd")
    with pytest.raises(UserError, match="val_fraction=1 must be"):
        open_dataset(PAIRS, DataOptions(val_fraction=1))
    with pytest.raises(UserError, match="masks=.* does not apply to the named set camvid"):
        open_dataset("camvid", DataOptions(masks="labels", data_root=tmp_path))


def test_the_check_does_not_import_mxnet(tmp_path):
    code = "import sys, gluonseg.cli as c; sys.exit(c.main(['check', sys.argv[1]]) or 'mxnet' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, write_pairs(tmp_path, PAIRS)], check=True)
