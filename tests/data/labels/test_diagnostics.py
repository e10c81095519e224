import cv2
import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import DataOptions, open_dataset
from tests.data.labels.support import (
    BINARY,
    COLOR_TABLE,
    PAIRS,
    draw_scene,
    open_masks,
    serialize_relabeled,
    write_masks,
)
from tests.data.saving import (
    CLASS_NAMES,
    COLORS,
    create_encoder,
    create_palette_image,
    save_image,
    serialize_dataset,
    serialize_pairs,
    write_pairs,
)


def test_a_mixture_of_0_1_and_0_255_requires_an_option(tmp_path):
    write_pairs(tmp_path / "a", BINARY[:2])
    write_pairs(tmp_path / "b", BINARY[2:], encode=create_encoder([0, 255]))
    with pytest.raises(UserError, match=r"label_map=\['0=0', '1=1', '255=1'\]"):
        open_dataset(tmp_path)
    assert serialize_dataset(
        open_dataset(tmp_path, DataOptions(label_map=("0=0", "1=1", "255=1")))
    ) == serialize_pairs(BINARY)


def test_palettes_that_differ_require_an_option(tmp_path):
    write_pairs(tmp_path / "a", PAIRS[:2], encode=lambda ids: create_palette_image(ids, COLORS))
    write_pairs(tmp_path / "b", PAIRS[2:], encode=lambda ids: create_palette_image(ids, COLORS + 40))
    with pytest.raises(UserError, match="palette_masks='index'"):
        open_dataset(tmp_path)
    assert serialize_dataset(open_dataset(tmp_path, DataOptions(palette_masks="index"))) == serialize_pairs(
        PAIRS
    )


def test_values_missing_from_the_table_are_named(tmp_path):
    (write_pairs(tmp_path, PAIRS, encode=create_encoder(COLORS)) / "class_dict.csv").write_text(COLOR_TABLE)
    mask = COLORS[PAIRS[2][1]]
    mask[:3, :5] = (1, 2, 250)
    save_image(tmp_path / "masks/2.png", mask)
    with pytest.raises(UserError, match="ignore=(.|\n)*2.png: 15 pixels of #0102fa"):
        open_dataset(tmp_path)
    for options in (DataOptions(ignore=("1,2,250",)), DataOptions(stray="ignore")):
        dataset = open_dataset(tmp_path, options)
        assert dataset.label_map.classes == CLASS_NAMES
        assert sum((labels == -1).sum() for _, labels in dataset.split("trainval")) == 15


def test_ids_saved_as_jpeg_are_rejected(tmp_path):
    with pytest.raises(UserError, match="JPEG"):
        open_dataset(write_pairs(tmp_path, PAIRS, mask="masks/{i}.jpg"))


def test_a_table_without_background_suggests_only_the_right_options(tmp_path):
    write_pairs(tmp_path, PAIRS)
    with pytest.raises(UserError, match=r"classes=\['background', 'cat', 'dog'\].*ignore=\[2\]") as error:
        open_masks(tmp_path, classes=("cat", "dog"))
    assert "stray" not in str(error.value)


@pytest.mark.parametrize(
    ("values", "table"),
    [([0, 1, 2], "a\nb"), ([0, 255, 128], "id,name\n0,a\n255,b"), (COLORS, COLOR_TABLE.rsplit("tree")[0])],
)
def test_nearest_never_merges_a_class_that_the_table_omits(tmp_path, values, table):
    (write_pairs(tmp_path, PAIRS, encode=create_encoder(values)) / "classes.txt").write_text(table)
    with pytest.raises(UserError, match="missing from the class table"):
        open_masks(tmp_path, stray="nearest")
    assert serialize_dataset(open_masks(tmp_path, stray="ignore")) == serialize_relabeled(PAIRS, [0, 1, -1])


def test_nearest_accepts_colors_that_differ_slightly_from_the_table(tmp_path):
    (write_pairs(tmp_path, PAIRS, encode=create_encoder(COLORS + 1)) / "classes.csv").write_text(COLOR_TABLE)
    assert serialize_dataset(open_masks(tmp_path, stray="nearest")) == serialize_pairs(PAIRS)


@pytest.mark.parametrize("options", [{}, {"stray": "nearest"}, {"stray": "ignore"}, {"classes": ("a", "b")}])
@pytest.mark.parametrize(
    "convert",
    [
        lambda photo: photo,
        lambda photo: photo[..., 0],
        lambda photo: photo[..., 0].astype(np.uint16) * 16,
        lambda photo: np.where(np.arange(64) < 24, np.uint8(0), photo[..., 0]),
    ],
)
def test_photographs_are_not_masks(tmp_path, convert, options):
    noise = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    write_masks(
        tmp_path, [convert(cv2.resize(each, (64, 64), interpolation=cv2.INTER_CUBIC)) for each in noise]
    )
    with pytest.raises(UserError, match="not label masks") as error:
        open_masks(tmp_path, masks="masks", **options)
    assert "stray" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.csv", "Bodenart\nroad\ncar\ntree"),
        ("classes.txt", "Site report\nLabel\nroad\ncar\ntree"),
        ("classes.txt", "Defect type\nbackground\ncar\ntree"),
        ("classes.txt", "Survey of May\n\nKind\nbackground\ncar\ntree"),
    ],
)
def test_an_unknown_header_never_becomes_class_0(tmp_path, name, text):
    (write_pairs(tmp_path, PAIRS) / name).write_text(text)
    with pytest.raises(UserError, match="may be a header"):
        open_dataset(tmp_path)
    (tmp_path / name).write_text(f"name\n{text}")
    assert open_dataset(tmp_path).label_map.classes[0] == text.splitlines()[0]


@pytest.mark.parametrize("values", [[255, 0], [1, 2]])
def test_missing_masks_are_not_filled_with_a_value_that_is_no_background(tmp_path, values):
    write_masks(
        tmp_path, [create_encoder(values)(draw_scene(seed, 1) * draw_scene(9, 1)) for seed in range(3)]
    )
    (tmp_path / "masks/001.png").unlink()
    with pytest.raises(UserError, match="fills masks with 0"):
        open_masks(tmp_path, missing_masks="background")
