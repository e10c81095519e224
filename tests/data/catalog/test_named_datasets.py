import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from gluonseg import UserError
from gluonseg.data import DataOptions, get_named_label_map, inspect_dataset, open_dataset
from tests.data.saving import create_encoder, make_pairs, save_image, serialize_pairs, write_pairs, write_voc

PAIRS = make_pairs(6)


@pytest.mark.parametrize(
    ("name", "directory", "pairs", "classes", "ids"),
    [
        ("pascal_voc", "voc", {"train": 622, "val": 323}, 21, lambda raw: np.where(raw == 255, -1, raw)),
        (
            "camvid",
            "camvid",
            {"train": 367, "val": 101, "test": 233},
            11,
            lambda raw: np.where(raw == 11, -1, raw),
        ),
        ("ade20k", "ade", {"train": 1, "val": 31}, 150, lambda raw: raw - 1),
        (None, "own/balloons", {"train": 56, "val": 10, "test": 8}, 2, lambda raw: raw),
        (
            None,
            "own/cdnet2014",
            {"train": 20, "val": 5, "test": 10},
            2,
            lambda raw: np.select([raw < 85, raw == 255], [0, 1], -1),
        ),
    ],
)
def test_real_sets_by_name_and_as_directories(real_data, name, directory, pairs, classes, ids):
    for source in filter(None, (name, real_data / directory)):
        dataset = open_dataset(source, DataOptions(data_root=real_data))
        assert dataset.to_dict()["pairs"] == pairs and len(dataset.label_map.classes) == classes
        val = dataset.split("val")
        for index in range(3):
            assert np.array_equal(
                val.read_labels(index), ids(np.array(Image.open(val.samples[index].mask.path), int))
            )


def test_pascal_aug_never_trains_on_a_val_image(tmp_path):
    write_voc(tmp_path / "voc", PAIRS[:3], val=1)
    sbd = tmp_path / "voc/VOCaug/dataset"
    (sbd / "cls").mkdir(parents=True)
    for number, (image, ids) in list(enumerate(PAIRS))[1:]:
        save_image(sbd / f"img/{number}.jpg", image)
        savemat(sbd / f"cls/{number}.mat", {"GTcls": {"Segmentation": ids + 5, "CategoriesPresent": [5]}})
    (sbd / "train.txt").write_text("1\n2\n3\n")
    (sbd / "val.txt").write_text("4\n5\n")
    dataset = open_dataset("pascal_aug", DataOptions(data_root=tmp_path))
    train = dataset.split("train")
    assert train.names == ["0", "1", "3", "4", "5"] and dataset.split("val").names == ["2"]
    assert np.array_equal(train.read_labels(1), PAIRS[1][1]) and np.array_equal(
        train.read_labels(2), PAIRS[3][1] + 5
    )
    (sbd / "cls/3.mat").write_text("damaged")
    with pytest.raises(UserError, match="3.mat"):
        train.read_labels(2)


def test_cityscapes_ids_become_19_classes(tmp_path):
    for split, pairs in (("train", PAIRS[:3]), ("val", PAIRS[3:5]), ("test", PAIRS[5:])):
        for kind, values in (("labelIds", [7, 33, 4]), ("instanceIds", [1, 2, 3]), ("color", [9, 99, 199])):
            names = "leftImg8bit/{s}/ulm/ulm_{i}_leftImg8bit.png", "gtFine/{s}/ulm/ulm_{i}_gtFine_{k}.png"
            write_pairs(tmp_path / "citys", pairs, *names, create_encoder(values), s=split, k=kind)
    for source in ("citys", tmp_path / "citys"):
        dataset = open_dataset(source, DataOptions(data_root=tmp_path))
        assert len(dataset.label_map.classes) == 19 and ("test" in dataset.splits) == (source != "citys")
        assert serialize_pairs(dataset.split("val")) == serialize_pairs(
            (x, np.array([0, 18, -1])[y]) for x, y in PAIRS[3:5]
        )


def test_a_label_out_of_range_is_raised_when_read_and_listed_by_check(tmp_path):
    write_voc(tmp_path / "voc", [(image, ids + 19) for image, ids in PAIRS])
    options = DataOptions(data_root=tmp_path)
    with pytest.raises(UserError, match="0.png holds values that belong to no class: 21"):
        open_dataset("pascal_voc", options).split("train")[0]
    assert "0.png: 256 pixels of 21" in str(inspect_dataset("pascal_voc", options).problems[0])


def test_a_missing_set_names_the_expected_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GLUONSEG_DATA", str(tmp_path))
    with pytest.raises(UserError, match=f"{tmp_path}/ade.*gluonseg prepare ade20k"):
        open_dataset("ade20k")
    for call in (open_dataset, get_named_label_map):
        with pytest.raises(UserError, match="Did you mean 'camvid'"):
            call("camvit")
