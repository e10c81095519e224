import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from gluonseg.inference.writers.registry import FORMATS
from tests.data.formats.support import load_annotations, read_masks, write_file
from tests.inference.writers.label_maps import CLASSES, create_labels, create_prediction, write_predictions

each_format = pytest.mark.parametrize("name", ["geojson", "coco", "labelme", "yolo"])


def write_format(root, name, label_maps, classes=CLASSES):
    rng = np.random.default_rng(0)
    predictions = [
        create_prediction(
            labels,
            write_file(root / f"photos/{index}.png", rng.integers(0, 256, labels.shape, np.uint8)),
            classes,
        )
        for index, labels in enumerate(label_maps)
    ]
    for writer in FORMATS[name]:
        if not writer.suffix.startswith("."):
            write_predictions(writer, root / "out" / writer.suffix, *predictions)
            continue
        for index, prediction in enumerate(predictions):
            write_predictions(writer, root / f"out/{index}{writer.suffix}", prediction)


@each_format
@pytest.mark.parametrize("classes", [CLASSES, ("sky", "no: é", "010")])
def test_our_readers_draw_every_pixel_again(tmp_path, name, classes):
    label_maps = [create_labels(0), create_labels(1), create_labels(4), np.zeros((1, 3), np.uint8)]
    write_format(tmp_path, name, label_maps, classes)
    names = load_annotations(tmp_path, selected=True).classes.names
    assert names == tuple(dict.fromkeys(["background", *classes, *names[-1:]]))
    for mask, labels in zip(read_masks(tmp_path, selected=True), label_maps, strict=True):
        np.testing.assert_array_equal(np.char.strip(names, "_")[mask], np.array(classes)[labels])


@each_format
def test_files_train_once_they_are_edited(tmp_path, name):
    label_maps = [create_labels(2, seed) for seed in range(2)]
    write_format(tmp_path, name, label_maps)
    with pytest.raises(UserError, match="unedited predictions"):
        open_dataset(tmp_path)
    expected = {labels.astype(np.int16).tobytes() for labels in label_maps}
    assert {
        labels.tobytes() for _, labels in open_dataset(tmp_path, DataOptions(masks="out")).split("trainval")
    } == expected
    for path in (tmp_path / "out").iterdir():
        path.write_text(path.read_text() + "\n")
    dataset = open_dataset(tmp_path)
    assert dataset.label_map.classes == CLASSES
    assert {labels.tobytes() for _, labels in dataset.split("trainval")} == expected


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pycocotools_draws_every_pixel_again(tmp_path):
    label_maps = [create_labels(smoothing) for smoothing in (0, 1, 4)]
    write_format(tmp_path, "coco", label_maps)
    oracle = COCO(tmp_path / "out/annotations.json")
    for index, labels in enumerate(label_maps):
        assert oracle.imgs[index + 1]["file_name"] == f"{index}.png"
        drawn = np.zeros_like(labels)
        for annotation in oracle.imgToAnns[index + 1]:
            is_inside = oracle.annToMask(annotation)
            rows, columns = is_inside.nonzero()
            assert annotation["area"] == len(rows)
            assert annotation["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
            drawn += is_inside * annotation["category_id"]
        np.testing.assert_array_equal(drawn, labels)


def test_labelme_refers_to_its_photo_and_ignores_nodata(tmp_path):
    label_maps = [create_labels(3, seed) for seed in range(2)]
    label_maps[0][20:, 30:] = 255
    write_format(tmp_path, "labelme", label_maps)
    for path in (tmp_path / "out").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    split = open_dataset(tmp_path / "out").split("trainval")
    np.testing.assert_array_equal(split[split.names.index("0")][1], label_maps[0].view(np.int8))


def test_labelling_tools_take_no_sequence():
    prediction = create_prediction(create_labels(4))
    with pytest.raises(UserError, match="has 5 frames"):
        FORMATS["yolo"][0].check_source(replace(prediction.source, frame_count=5), prediction.label_map)
