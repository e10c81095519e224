import numpy as np
import pytest

from gluonseg import UserError
from tests.data.formats.support import (
    NAMES,
    create_scenes,
    format_yolo,
    load_annotations,
    read_masks,
    write_file,
)


def write_split(root, name, count=2):
    scenes = create_scenes(root / "images" / name, count)
    for scene in scenes:
        write_file(root / "labels" / name / f"{scene.path.stem}.txt", format_yolo(scene))
    return scenes


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("path: /stale/root\ntrain: images/a\nval: images/b", ["train", "val"]),
        ("train: ../images/b\ntest: ['D:\\old\\images\\a']\nval:", ["test", "train"]),
        ("path: images\ntrain: a\nval: [a, b]", ["train", "val"]),
        ("train: first.txt\nval: images/b", ["train", "val"]),
    ],
)
def test_data_yaml_assigns_the_splits(tmp_path, config, expected):
    for name in "ab":
        write_split(tmp_path, name, 1)
    write_file(tmp_path / "first.txt", "./images/a/0.png\n")
    write_file(tmp_path / "data.yaml", f"{config}\nnames: [car, tree]\n")
    assert [sample.split for sample in load_annotations(tmp_path).samples] == expected


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("set.yml", "names:\n  1: tree\n  0: car\n", NAMES),
        ("data.yaml", "names: [no, 010]", ("background", "no", "010")),
        ("labels/a/classes.txt", "car\r\ntree\r\n\r\n", NAMES),
        ("README.txt", "No names.", ("background", "class 0", "class 1")),
    ],
)
def test_class_names(tmp_path, name, content, expected):
    write_split(tmp_path, "a")
    write_file(tmp_path / name, content)
    assert load_annotations(tmp_path).classes.names == expected


def test_small_objects_cover_large_ones(tmp_path):
    write_split(tmp_path, "a", 1)
    write_file(tmp_path / "labels/a/0.txt", "1 0 0 .5 0 .5 .5 0 .5\n0 0 0 1 0 1 1 0 1\n")
    assert np.bincount(read_masks(tmp_path)[0].ravel()).tolist() == [0, 576, 192]


def test_a_missing_or_empty_label_file_is_background_unless_most_are_missing(tmp_path):
    write_split(tmp_path, "train", 4)
    write_file(tmp_path / "data.yaml", "train: images/train\nnames: [car, tree]")
    write_file(tmp_path / "labels/train/1.txt", "")
    (tmp_path / "labels/train/2.txt").unlink()
    assert [mask.any() for mask in read_masks(tmp_path)] == [True, False, False, True]
    create_scenes(tmp_path / "images/train", 9)
    with pytest.raises(UserError, match="Images with no annotation"):
        read_masks(tmp_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0 0 1 0 1 1", "class id 2 is not in"),
        ("0 0 0 30 0 30 20", "fractions of the image's size"),
        ("0 0 0 1 0 1 1 0.9", "7 coordinates"),
        ("0 .5 .5 .2 .2", "box but no segmentation"),
    ],
)
def test_errors_name_the_cause(tmp_path, line, message):
    write_split(tmp_path, "a")
    write_file(tmp_path / "data.yaml", "names: [car, tree]")
    write_file(tmp_path / "labels/a/1.txt", line)
    with pytest.raises(UserError, match=message):
        read_masks(tmp_path)


def test_yaml_constructs_no_object_and_expands_no_alias(tmp_path):
    write_split(tmp_path, "a")
    aliases = "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}, *a{i}]\n" for i in range(30))
    call = f"x: !!python/object/apply:os.mkdir ['{tmp_path}/created']\n"
    write_file(tmp_path / "data.yaml", f"a0: &a0 [a]\n{aliases}{call}names: *a30\ntrain: *a30")
    with pytest.raises(UserError, match="nested"):
        read_masks(tmp_path)
    assert not (tmp_path / "created").exists()
