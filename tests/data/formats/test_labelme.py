import base64

import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from gluonseg.data import DataOptions, get_named_label_map, open_dataset
from tests.data.formats.support import (
    create_labelme,
    create_scenes,
    encode_png,
    read_masks,
    write_file,
    write_labelme,
)


def draw_shape(root, shape_type, points, **fields):
    create_scenes(root, 1)
    write_file(
        root / "0.json", {"shapes": [{"label": "a", "shape_type": shape_type, "points": points, **fields}]}
    )
    return read_masks(root)[0] == 1


def test_circle(tmp_path):
    is_inside, distances = (
        draw_shape(tmp_path, "circle", [[8, 8], [8, 14]]),
        np.hypot(*(np.indices((24, 32)) - 8)),
    )
    assert is_inside[distances <= 6].all() and not is_inside[distances > 7].any()


def test_lines_are_ten_pixels_wide_with_round_joints(tmp_path):
    assert draw_shape(tmp_path, "line", [[24, 0], [24, 23]]).sum() == 10 * 24
    is_inside = draw_shape(tmp_path, "linestrip", [[0, 8], [20, 8], [20, 23]])
    assert is_inside[6, 22] and not is_inside[3, 25]


def test_the_origin_of_a_mask_is_rounded(tmp_path):
    mask = base64.b64encode(encode_png(np.eye(3, dtype=np.uint8))).decode()
    is_inside = draw_shape(tmp_path, "mask", [[0.6, 19.7], [2.6, 21.7]], mask=mask)
    assert np.argwhere(is_inside).tolist() == [[20, 1], [21, 2], [22, 3]]


def test_embedded_images_need_no_image_file(tmp_path):
    expected = []
    for scene in create_scenes(tmp_path, 3):
        content = create_labelme(scene, "photo.png") | {
            "imageData": base64.b64encode(scene.path.read_bytes()).decode()
        }
        write_file(scene.path.with_suffix(".json"), content)
        expected.append((np.array(Image.open(scene.path)), scene.labels))
        scene.path.unlink()
    split = open_dataset(tmp_path).split("trainval")
    np.testing.assert_equal([split[split.names.index(name)] for name in "012"], expected)


def test_a_class_table_must_cover_the_labels(tmp_path):
    scenes = create_scenes(tmp_path / "images")
    write_labelme(tmp_path / "labels", "", scenes)
    write_file(tmp_path / "labels.txt", "__ignore__\n_background_\ntree\n")
    with pytest.raises(UserError, match="'car'"):
        open_dataset(tmp_path)
    split = open_dataset(tmp_path, DataOptions(ignore=("car",))).split("trainval")
    np.testing.assert_array_equal(split[split.names.index("0")][1], np.array([0, -1, 1])[scenes[0].labels])


def test_real_files_match_labelmes_own_masks(real_data):
    split = open_dataset(real_data / "own/labelme", label_map=get_named_label_map("pascal_voc")).split(
        "trainval"
    )
    assert len(split) == 3
    for name, (_, labels) in zip(split.names, split, strict=True):
        expected = np.array(Image.open(real_data / f"own/labelme_expected/{name}.png"))
        assert (labels.astype(np.uint8) == expected).mean() >= 0.995
