import json
import random
from collections import Counter

import pytest

from gluonseg import UserError
from gluonseg.data import LabelMap, open_dataset
from gluonseg.data.labels.class_files import read_class_table
from gluonseg.data.labels.mask_statistics import MaskHistogram
from gluonseg.data.labels.options import LabelOptions
from gluonseg.data.labels.resolution import resolve_label_map
from gluonseg.data.readers.masks import MaskFile
from tests.data.labels.support import BINARY, PAIRS, serialize_relabeled
from tests.data.labels.tables import COLOR_TABLES, ID_TABLES, METADATA
from tests.data.saving import (
    CLASS_NAMES,
    COLORS,
    create_encoder,
    save_image,
    serialize_dataset,
    serialize_pairs,
    write_pairs,
)


@pytest.mark.parametrize(("name", "text"), METADATA)
def test_metadata_names_the_classes(tmp_path, name, text):
    (write_pairs(tmp_path, BINARY) / name).write_bytes(text.encode())
    dataset = open_dataset(tmp_path)
    assert dataset.label_map.classes == ("dry land", "café")
    assert serialize_dataset(dataset) == serialize_pairs(BINARY)


@pytest.mark.parametrize(
    ("name", "text", "classes", "expected_ids"),
    [
        ("dataset.json", '{"labels": {"a": 0, "b": 1, "ignore": 2}}', "ab", [0, 1, -1]),
        ("dataset.json", '{"labels": {"a": 0, "b": [1, 2], "c": [2]}}', "abc", [0, 1, 2]),
        ("data.yaml", "names: [no, on, 'null']", ("no", "on", "null"), [0, 1, 2]),
        ("data.yaml", "names: [a, b]\nignore_index: 2", "ab", [0, 1, -1]),
        ("data.yaml", "names: [a, b]\nlabel_mapping: {0: ignore_label, 1: 1, 2: 0}", "ab", [-1, 1, 0]),
        ("data.yaml", "train: images", ("class 0", "class 1", "class 2"), [0, 1, 2]),
        ("dataset.json", '[{"file": "0.png"}]', ("class 0", "class 1", "class 2"), [0, 1, 2]),
    ],
)
def test_ignored_ids_regions_and_mappings(tmp_path, name, text, classes, expected_ids):
    (write_pairs(tmp_path, PAIRS) / name).write_text(text)
    dataset = open_dataset(tmp_path)
    assert dataset.label_map.classes == tuple(classes)
    assert serialize_dataset(dataset) == serialize_relabeled(PAIRS, expected_ids)


@pytest.mark.parametrize(
    "document",
    [
        {"labels": dict(zip(CLASS_NAMES, COLORS.tolist(), strict=True))},
        {"label_map": dict(enumerate(CLASS_NAMES)), "segmentation_colors": COLORS.tolist()},
        {
            "labels": [
                {"name": name, "color": color}
                for name, color in zip(CLASS_NAMES, COLORS.tolist(), strict=True)
            ]
        },
    ],
)
def test_metadata_gives_the_order_of_colors(tmp_path, document):
    write_pairs(tmp_path, PAIRS, encode=create_encoder(COLORS))
    (tmp_path / "dataset_meta.json").write_text(json.dumps(document))
    dataset = open_dataset(tmp_path)
    assert dataset.label_map.classes == CLASS_NAMES and serialize_dataset(dataset) == serialize_pairs(PAIRS)


def test_yaml_constructs_no_objects_and_expands_no_aliases(tmp_path):
    path, marker = tmp_path / "data.yaml", tmp_path / "marker"
    path.write_text(f"names: !!python/object/apply:os.mkdir ['{marker}']")
    assert read_class_table(path).names == [str(marker)] and not marker.exists()
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    for names in ("*a30", "{x: *a30}"):
        path.write_text(f"a0: &a0 [x]\n{levels}names: {names}")
        with pytest.raises(UserError, match="'<list>' is not"):
            read_class_table(path)
    path.write_text("names: " + "[" * 5000)
    with pytest.raises(UserError, match="data.yaml"):
        read_class_table(path)


def test_fuzzed_tables_give_only_user_errors(tmp_path):
    masks = [MaskFile(save_image(tmp_path / "mask.png", BINARY[0][1]))]
    histograms = [MaskHistogram.from_mask(masks[0], masks[0].read())]
    rng, outcomes = random.Random(0), Counter()
    fragments = [bytes([byte]) for byte in b',;:\t\n\r"#-0 9\0\xff[]{}&*!']
    fragments += [b"", b"9" * 30, b"-5", b"ignore", b"name", b"255", b"null", b"1.5", b"[0, 1]", b"{}"]
    samples = [("classes.csv", text) for text in ID_TABLES + COLOR_TABLES] + METADATA * 3
    for _ in range(800):
        name, text = rng.choice(samples)
        content = bytearray(text.encode())
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(content) + 1)
            content[start : start + rng.choice([0, 1, 8])] = rng.choice(fragments)
        (tmp_path / name).write_bytes(content)
        try:
            table = read_class_table(tmp_path / name)
            label_map, _ = resolve_label_map(histograms, table, LabelOptions(exact_masks=True))
            assert LabelMap.from_dict(label_map.to_dict()) == label_map
            outcomes["accepted"] += 1
        except UserError as error:
            assert "Invalid label map" not in str(error)
            outcomes["rejected"] += 1
    assert min(outcomes["accepted"], outcomes["rejected"]) > 100
