import pytest

from gluonseg import UserError
from tests.data.labels.support import PAIRS, open_masks
from tests.data.saving import (
    CLASS_NAMES,
    COLORS,
    create_encoder,
    serialize_dataset,
    serialize_pairs,
    write_pairs,
)


def write_parts(root, tables, encoders=(lambda ids: ids,) * 2):
    """Write PAIRS as two directories, each with its own class table."""
    for index, (table, encode) in enumerate(zip(tables, encoders, strict=True)):
        directory = write_pairs(root / f"task{index}", PAIRS[2 * index : 2 * index + 2], encode=encode)
        (directory / "classes.txt").write_text(table)
    return root


@pytest.mark.parametrize("classes", [(), ("background", "cat", "dog")])
def test_each_directory_is_read_with_its_own_table(tmp_path, classes):
    tables = "background\ncat\ndog", "background\nDog\ncat"
    dataset = open_masks(
        write_parts(tmp_path, tables, (lambda ids: ids, create_encoder([0, 2, 1]))), classes=classes
    )
    assert dataset.label_map.classes == ("background", "cat", "dog")
    assert serialize_dataset(dataset) == serialize_pairs(PAIRS)


def test_directories_may_use_different_colors(tmp_path):
    palettes = COLORS, COLORS[::-1]
    tables = [
        "".join(f"{n}:{r},{g},{b}::\n" for n, (r, g, b) in zip(CLASS_NAMES, each, strict=True))
        for each in palettes
    ]
    dataset = open_masks(write_parts(tmp_path, tables, list(map(create_encoder, palettes))))
    assert dataset.label_map.classes == CLASS_NAMES and serialize_dataset(dataset) == serialize_pairs(PAIRS)


def test_the_classes_option_must_list_the_names_of_every_directory(tmp_path):
    with pytest.raises(UserError, match="class table lacks: 'fox'"):
        open_masks(write_parts(tmp_path, ["a\nb\nc", "a\nb\nfox"]), classes=("a", "b", "c"))


def test_a_value_that_a_directory_does_not_list_is_an_error(tmp_path):
    with pytest.raises(UserError, match="task1.classes.txt does not list: 2"):
        open_masks(write_parts(tmp_path, ["a\nb\nc", "a\nc"]))


def test_two_tables_for_the_same_masks_must_agree(tmp_path):
    (write_pairs(tmp_path, PAIRS) / "classes.txt").write_text("a\nb\nc")
    (tmp_path / "labels.txt").write_text("a\nc\nb")
    with pytest.raises(UserError, match="disagree.*classes"):
        open_masks(tmp_path)
    assert open_masks(tmp_path, classes="labels.txt").label_map.classes == ("a", "c", "b")


def test_the_classes_option_replaces_an_unreadable_table(tmp_path):
    (write_pairs(tmp_path, PAIRS) / "labels.csv").write_text("0,a\n1\n2,c")
    assert open_masks(tmp_path, classes=CLASS_NAMES).label_map.classes == CLASS_NAMES
