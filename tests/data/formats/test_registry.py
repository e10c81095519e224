import json
import random
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from gluonseg.data.formats import mark_prediction
from tests.data.formats import support
from tests.data.formats.support import (
    WRITERS,
    create_scene,
    create_scenes,
    load_annotations,
    read_masks,
    write_file,
)

each_writer = pytest.mark.parametrize("write", WRITERS)
JSON_JUNK = (
    None,
    True,
    -1,
    0,
    10**30,
    1e308,
    float("nan"),
    2.5,
    "",
    "x",
    "\0",
    "o" * 99,
    [],
    [[]],
    [1, 2],
    {},
    {"a": 1},
)
TEXT_JUNK = (
    "",
    "-1",
    "0",
    "1e308",
    "nan",
    "9" * 30,
    "x",
    '"',
    "\0",
    "\n",
    ",",
    "<",
    "&",
    "[",
    "*a",
    "!!python/name:os.x",
)


def list_text_files(root):
    return sorted(path for path in root.rglob("*") if path.is_file() and path.suffix != ".png")


@each_writer
@pytest.mark.parametrize("seed", range(6))
def test_any_names_give_the_same_samples_and_splits(tmp_path, write, seed):
    rng = random.Random(f"{write.__name__}{seed}")
    images, labels, stem = (
        "".join(rng.choices("bcdfgkqzéЖ", k=5)) + rng.choice(["", " 2", "_v1.0"]) for _ in range(3)
    )
    image_pattern, label_pattern = rng.choice(
        [("{s}/{n}", "{s}/{n}"), ("{n}/{s}", "{n}/{s}"), ("{n}_{s}", "{n}_{s}"), ("x1/{s}", "x1/{s}")]
    )
    prefix, suffix = rng.choice(["", "IMG_", "a b."]), rng.choice(["", "_rgb", ".v2", " (1)"])
    aliases = {"train": ["train", "Training"], "val": ["val", "valid"], "test": ["test", "TEST"]}
    expected = {}
    for split_index, (split, names) in enumerate(aliases.items()):
        name = rng.choice(names)
        # Every split uses the same file names, so a name alone identifies no image.
        directory = tmp_path / image_pattern.format(s=name, n=images)
        scenes = [
            create_scene(directory / f"{prefix}{i}{suffix}.png", 10 * split_index + i) for i in range(2)
        ]
        write(tmp_path / label_pattern.format(s=name, n=labels), stem, scenes)
        expected[split] = [(np.array(Image.open(scene.path)), scene.labels) for scene in scenes]
    dataset = open_dataset(tmp_path)
    assert dataset.label_map.classes == support.NAMES
    np.testing.assert_equal({name: list(split) for name, split in dataset.splits.items()}, expected)


@each_writer
@pytest.mark.parametrize(
    "vary",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n\n") + "\n \n",
        lambda text: text.replace("\n", "  \n").rstrip(),
        lambda text: text.replace(".png", ".PNG") if "segments_info" not in text else text,
    ],
    ids=["bom", "crlf", "empty lines", "trailing spaces", "letter case"],
)
def test_text_variations_read_alike(tmp_path, write, vary):
    scenes = create_scenes(tmp_path / "images")
    write(tmp_path / "labels", "all", scenes)
    for path in list_text_files(tmp_path):
        path.write_bytes(vary(path.read_text()).encode())
    support.assert_reads_as(tmp_path, scenes)


def corrupt_text(text, rng):
    if rng.random() < 0.1:
        return rng.choice([text[: rng.randrange(len(text))], "[" * 9999])
    if not text.startswith("{"):
        token = rng.choice(list(re.finditer(r"[\w.]+|\W", text)))
        return text[: token.start()] + rng.choice(TEXT_JUNK) + text[token.end() :]
    content = node = json.loads(text)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.2:
            break
        node = node[key]
    node[key] = rng.choice(JSON_JUNK)
    if rng.random() < 0.2:
        del node[key]
    return json.dumps(content)


@each_writer
@pytest.mark.filterwarnings("error")
def test_fuzzed_files_give_a_mask_or_an_error_that_names_them(tmp_path, write):
    write(tmp_path / "labels", "all", create_scenes(tmp_path / "images", 1))
    originals = {path: path.read_text() for path in list_text_files(tmp_path)}
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        path = rng.choice(list(originals))
        path.write_text(corrupt_text(originals[path], rng))
        try:
            if load_annotations(tmp_path):
                outcomes.update(mask.shape for mask in read_masks(tmp_path))
        except UserError as error:
            assert str(tmp_path / "labels") in str(error)
            outcomes.add("refused")
        path.write_text(originals[path])
    assert outcomes == {(support.HEIGHT, support.WIDTH), "refused"}


def test_unrelated_files_are_no_annotations(tmp_path):
    create_scenes(tmp_path)
    write_file(tmp_path / "0.txt", "A car beside a tree.")
    write_file(tmp_path / "1.json", [1, 2])
    write_file(tmp_path / "0.xml", "<annotation><object/></annotation>")
    write_file(tmp_path / "notes.csv", "id,annotation\n0,blurred\n")
    write_file(tmp_path / "train.txt", "0.png\n1.png\n")
    assert load_annotations(tmp_path) is None


@pytest.mark.parametrize(
    ("write", "label_directory"),
    [
        (support.write_coco, "labels"),
        (support.write_yolo, "labels"),
        (support.write_yolo, "images"),
        (support.write_cvat, "images"),
    ],
)
def test_rival_sources_are_refused_with_values_that_select_each(tmp_path, write, label_directory):
    scenes = create_scenes(tmp_path / "images")
    rivals = [create_scene(tmp_path / "other" / scene.path.name, 9 + i) for i, scene in enumerate(scenes)]
    shutil.rmtree(tmp_path / "other")
    support.write_labelme(tmp_path / "images", "", scenes)
    write(tmp_path / label_directory, "all", rivals)
    with pytest.raises(UserError, match="Several sources of labels") as error:
        open_dataset(tmp_path)
    selections = re.findall(r"masks='(.*)'", str(error.value))
    for selection, expected in zip(selections, [scenes, rivals], strict=True):
        split = open_dataset(tmp_path, DataOptions(masks=selection)).split("trainval")
        assert {labels.tobytes() for _, labels in split} == {
            scene.labels.astype(np.int16).tobytes() for scene in expected
        }


def test_copies_of_the_same_labels_are_no_rivals(tmp_path):
    scenes = create_scenes(tmp_path)
    support.write_via_json(tmp_path, "regions", scenes)
    support.write_via_csv(tmp_path, "regions", scenes)
    support.assert_reads_as(tmp_path, scenes)


@pytest.mark.parametrize("write", [support.write_labelme, support.write_yolo, support.write_geojson])
def test_unedited_predictions_are_labels_only_when_selected(tmp_path, write):
    scenes = create_scenes(tmp_path, 3)
    write(tmp_path, "", scenes)
    paths = [path for path in list_text_files(tmp_path) if path.stem.isdecimal()]
    for path in paths:
        path.write_text(path.read_text().rstrip() + "\n")
        mark_prediction(path)
    with pytest.raises(UserError, match="only annotations are unedited predictions"):
        read_masks(tmp_path)
    np.testing.assert_array_equal(read_masks(tmp_path, selected=True), [scene.labels for scene in scenes])
    write(tmp_path, "", scenes[:1])
    np.testing.assert_array_equal(read_masks(tmp_path, missing_as_background=True), [scenes[0].labels])


@pytest.mark.parametrize(
    "write", [support.write_labelme, support.write_supervisely, support.write_run_lengths]
)
def test_an_image_without_annotation_is_background_only_on_request(tmp_path, write):
    scenes = create_scenes(tmp_path / "images")
    write(tmp_path / "labels", "all", scenes[:1])
    with pytest.raises(UserError, match=r"(?s)missing_masks='background'.*1\.png"):
        read_masks(tmp_path)
    np.testing.assert_array_equal(
        read_masks(tmp_path, missing_as_background=True), [scenes[0].labels, 0 * scenes[1].labels]
    )


def test_an_image_with_an_unreadable_annotation_is_never_background(tmp_path):
    support.write_labelme(tmp_path, "", create_scenes(tmp_path))
    write_file(tmp_path / "1.json", '{"shapes": [')
    annotations = load_annotations(tmp_path, missing_as_background=True)
    assert [sample.image.name for sample in annotations.samples] == ["0.png"]
