import numpy as np
import pytest
from pycocotools.coco import COCO

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from tests.data.formats.support import (
    NAMES,
    create_coco,
    create_scenes,
    load_annotations,
    read_masks,
    write_file,
)


def test_splits_may_number_their_categories_differently(tmp_path):
    expected = []
    for split, category_ids in (("train", (0, 90)), ("valid", (1.0, "2"))):
        scenes = create_scenes(tmp_path / split)
        write_file(tmp_path / f"annotations/{split}.json", create_coco(scenes, category_ids))
        expected += [scene.labels for scene in scenes]
    assert [sample.split for sample in load_annotations(tmp_path).samples] == ["train", "train", "val", "val"]
    np.testing.assert_array_equal(read_masks(tmp_path), expected)


def test_roboflows_project_category_is_no_class(tmp_path):
    content = create_coco(create_scenes(tmp_path))
    content["categories"] = [category | {"supercategory": "things"} for category in content["categories"]]
    content["categories"].append({"id": 0, "name": "things", "supercategory": "none"})
    write_file(tmp_path / "_annotations.coco.json", content)
    assert load_annotations(tmp_path).classes.names == NAMES


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("annotations", {"segmentation": [], "bbox": [0, 0, 4, 4]}, "box but no segmentation"),
        ("annotations", {"segmentation": []}, "neither a segmentation nor a bbox"),
        ("annotations", {"segmentation": [[0, 0, 1e12, 0, 5, 5]]}, "far outside"),
        ("annotations", {"segmentation": {"size": [24, 32], "counts": [5, 10**12]}}, "do not add up"),
        ("annotations", {"category_id": 7}, "category id 7"),
        ("images", {"width": 10**6}, "the image has 32x24"),
        ("images", {"file_name": "gone.png"}, "gone.png"),
    ],
)
def test_errors_name_the_cause(tmp_path, field, change, message):
    content = create_coco(create_scenes(tmp_path))
    content[field][0] |= change
    write_file(tmp_path / "a.json", content)
    with pytest.raises(UserError, match=message):
        read_masks(tmp_path)


def test_a_class_of_boxes_must_be_ignored_and_then_hides_no_outline(tmp_path):
    scenes = create_scenes(tmp_path)
    content = create_coco(scenes)
    content["categories"].append({"id": 3, "name": "ruler"})
    content["annotations"].append(
        {"image_id": 0, "category_id": 3, "segmentation": [], "bbox": [0, 0, 32, 12]}
    )
    write_file(tmp_path / "a.json", content)
    with pytest.raises(UserError, match=r"ignore=\['ruler'\]"):
        open_dataset(tmp_path)
    split = open_dataset(tmp_path, DataOptions(ignore=("ruler",))).split("trainval")
    expected = scenes[0].labels.astype(int)
    expected[:12][expected[:12] == 0] = -1
    np.testing.assert_array_equal(split[split.names.index("0")][1], expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_real_files_match_pycocotools(real_data):
    oracle = COCO(real_data / "coco/annotations/instances_val2017.json")
    annotations = load_annotations(real_data / "coco")
    samples = [sample for sample in annotations.samples if sample.split == "val"]
    named = open_dataset("coco", DataOptions(data_root=real_data)).split("val")
    voc_ids = [0, 5, 2, 16, 9, 44, 6, 3, 17, 62, 21, 67, 18, 19, 4, 1, 64, 20, 63, 7, 72]
    assert len(samples) == len(named) == 100
    for sample, (_, voc_labels) in zip(samples, named, strict=True):
        expected, expected_voc = np.zeros((2, *voc_labels.shape), int)
        for annotation in oracle.imgToAnns[int(sample.image.stem)]:
            is_inside, category_id = oracle.annToMask(annotation) > 0, annotation["category_id"]
            expected[is_inside] = annotations.classes.names.index(oracle.cats[category_id]["name"])
            expected_voc[is_inside & (expected_voc == 0)] = (
                voc_ids.index(category_id) if category_id in voc_ids else 0
            )
        assert np.array_equal(sample.mask.read().values, expected) and np.array_equal(
            voc_labels, expected_voc
        )
