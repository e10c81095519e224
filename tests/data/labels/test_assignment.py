import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gluonseg.data import DataOptions, create_default_palette, open_dataset
from tests.data.labels.support import (
    BINARY,
    COLOR_TABLE,
    PAIRS,
    open_masks,
    read_all_labels,
    serialize_relabeled,
    write_masks,
)
from tests.data.saving import (
    CLASS_NAMES,
    COLORS,
    create_encoder,
    create_palette_image,
    make_pairs,
    serialize_dataset,
    serialize_pairs,
    write_pairs,
)


def renumber_palette(ids):
    """A palette in order of appearance, as an optimiser writes it."""
    order = np.array(list(dict.fromkeys(ids.ravel().tolist())))
    return create_palette_image(np.argsort(order)[ids], COLORS[order])


ID_FORMS = {
    "grey": (lambda ids: ids, ("png", "tif", "bmp", "gif")),
    "palette": (lambda ids: create_palette_image(ids, COLORS), ("png", "tif", "bmp", "gif")),
    "blank palette": (lambda ids: create_palette_image(ids, [(0, 0, 0)] * 3), ("png",)),
    "16-bit": (lambda ids: ids.astype(np.uint16), ("png", "tif")),
    "32-bit": (lambda ids: ids.astype(np.int32), ("tif",)),
    "float": (lambda ids: ids.astype(np.float32), ("tif",)),
    "rgb": (lambda ids: Image.fromarray(ids).convert("RGB"), ("png", "tif", "bmp", "gif")),
    "rgba": (lambda ids: Image.fromarray(ids).convert("RGBA"), ("png", "tif")),
    "levels": (create_encoder([0, 128, 255]), ("png", "gif")),
    "deep levels": (create_encoder([0, 1000, 2000], np.uint16), ("png",)),
    "voc colours": (create_encoder(create_default_palette(3)), ("png", "gif")),
}


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(
    ("form", "suffix"), [(f, s) for f, (_, suffixes) in ID_FORMS.items() for s in suffixes]
)
def test_every_form_of_ids_gives_the_same_samples(tmp_path, form, suffix, table):
    write_pairs(tmp_path, PAIRS, mask="masks/{i}." + suffix, encode=ID_FORMS[form][0])
    if table:
        (tmp_path / "classes.txt").write_text("\n".join(CLASS_NAMES))
    dataset = open_dataset(tmp_path)
    assert serialize_dataset(dataset) == serialize_pairs(PAIRS)
    assert len(dataset.label_map.classes) == 3 and (dataset.label_map.classes == CLASS_NAMES) == table


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.sampled_from(["grey", "palette", "16-bit", "rgb", "rgba"]), min_size=3, max_size=3),
    st.integers(0, 99),
)
def test_forms_may_be_mixed_in_one_set(forms, seed):
    pairs = make_pairs(3, seed=seed)
    with tempfile.TemporaryDirectory() as directory:
        for index, form in enumerate(forms):
            write_pairs(Path(directory, str(index)), [pairs[index]], encode=ID_FORMS[form][0])
        assert serialize_dataset(open_dataset(directory)) == serialize_pairs(pairs)


def test_ids_in_16_bit_rgb(tmp_path):
    write_pairs(tmp_path, PAIRS)
    for index, (_, ids) in enumerate(PAIRS):
        cv2.imwrite(str(tmp_path / f"masks/{index}.png"), np.dstack([ids.astype(np.uint16)] * 3))
    assert serialize_dataset(open_dataset(tmp_path)) == serialize_pairs(PAIRS)


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(
    "encode",
    [
        create_encoder([0, 1]),
        create_encoder([0, 255]),
        create_encoder([False, True], bool),
        create_encoder([0, 65535], np.uint16),
        create_encoder([(0, 0, 0), (255, 255, 255)]),
        create_encoder([(0, 0, 0), (255, 0, 0)]),
        create_encoder([(255, 255, 255, 0), (255, 255, 255, 255)]),
        create_encoder([(0, 0, 0, 0), (0, 0, 0, 255)]),
        lambda ids: create_palette_image(ids, [(0, 0, 0), (255, 255, 255)]),
    ],
)
def test_binary_masks(tmp_path, encode, table):
    pairs = [*BINARY, (PAIRS[0][0][::-1].copy(), np.zeros_like(BINARY[0][1]))]
    dataset = open_dataset(
        write_pairs(tmp_path, pairs, encode=encode), DataOptions(classes=("sound", "crack") * table)
    )
    assert serialize_dataset(dataset) == serialize_pairs(pairs)
    assert dataset.label_map.classes == (("sound", "crack") if table else ("background", "foreground"))


@pytest.mark.parametrize("suffix", ["png", "gif"])
@pytest.mark.parametrize(
    ("values", "ids"),
    [
        ([0, 1, 255], [0, 1, -1]),
        ([0, 3, 5, 255], [0, 3, 5, -1]),
        ([0, 50, 85, 170, 255], [0, 0, -1, -1, 1]),
        ([0, 170, 255], [0, 1, 2]),
        ([0, 85, 170, 255], [0, 1, 2, 3]),
        ([0, 1, 2, 200, 255], [0, 1, 2, 3, -1]),
    ],
)
def test_values_without_a_table(tmp_path, values, ids, suffix):
    pairs = make_pairs(classes=len(values))
    write_pairs(tmp_path, pairs, mask="masks/{i}." + suffix, encode=create_encoder(values))
    assert serialize_dataset(open_dataset(tmp_path)) == serialize_relabeled(pairs, ids)


def test_the_whole_set_decides_what_255_means(tmp_path):
    write_pairs(tmp_path / "a", PAIRS)
    write_pairs(tmp_path / "b", make_pairs(1, 2, seed=1), encode=create_encoder([0, 255]))
    assert open_dataset(tmp_path).label_map.get_class_id(255) == -1


@pytest.mark.parametrize(
    "encode",
    [create_encoder(COLORS), lambda ids: create_palette_image(2 - ids, COLORS[::-1]), renumber_palette],
)
def test_color_masks_follow_their_table(tmp_path, encode):
    (write_pairs(tmp_path, PAIRS, encode=encode) / "class_dict.csv").write_text(COLOR_TABLE)
    dataset = open_dataset(tmp_path)
    assert serialize_dataset(dataset) == serialize_pairs(PAIRS)
    assert np.array_equal(dataset.label_map.palette, COLORS)
    assert np.array_equal(dataset.label_map.encode(PAIRS[0][1]), COLORS[PAIRS[0][1]])


@pytest.mark.parametrize("channel", range(3))
def test_ids_in_one_color_channel(tmp_path, channel):
    colors = np.zeros((4, 3), np.uint8)
    colors[:, channel] = 0, 1, 2, 255
    pairs = make_pairs(classes=4)
    write_pairs(tmp_path, pairs, encode=create_encoder(colors))
    dataset = open_dataset(tmp_path, DataOptions(classes=CLASS_NAMES))
    assert serialize_dataset(dataset) == serialize_relabeled(pairs, [0, 1, 2, -1])
    assert dataset.label_map.palette == create_default_palette(3)


@pytest.mark.parametrize("foreground", [1, 255])
@pytest.mark.parametrize("table", ["crack", "id,name\n1,crack", "id,name\n0,crack"])
def test_a_single_name_is_the_foreground(tmp_path, foreground, table):
    (write_pairs(tmp_path, BINARY, encode=create_encoder([0, foreground])) / "classes.csv").write_text(table)
    dataset = open_dataset(tmp_path)
    assert dataset.label_map.classes == ("background", "crack")
    assert serialize_dataset(dataset) == serialize_pairs(BINARY)


def test_names_count_from_1_if_the_masks_do(tmp_path):
    write_pairs(tmp_path / "a", PAIRS, encode=create_encoder([1, 2, 3]))
    assert serialize_dataset(open_masks(tmp_path / "a", classes=CLASS_NAMES)) == serialize_pairs(PAIRS)
    dataset = open_masks(write_pairs(tmp_path / "b", PAIRS), classes=("cat", "dog"), ignore=0)
    assert serialize_dataset(dataset) == serialize_relabeled(PAIRS, [-1, 0, 1])


@pytest.mark.parametrize("class_count", [257, 301, 1000])
@pytest.mark.parametrize("side", [3, 32])
def test_hundreds_of_ids_are_all_classes(tmp_path, class_count, side):
    ids = np.resize(
        np.random.default_rng(0).permutation(class_count), (class_count // side**2 + 1, side, side)
    )
    masks = np.kron(ids, np.ones((3, 3))).astype(np.uint16)
    dataset = open_masks(write_masks(tmp_path, masks))
    assert len(dataset.label_map.classes) == class_count
    assert np.array_equal(read_all_labels(dataset), masks)
