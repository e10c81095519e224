import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import LabelMap, create_default_palette, get_named_label_map
from tests.data.labels.support import open_masks, read_all_labels, write_masks


def draw_objects(ids, seed=0, dtype=np.uint16):
    """Return a mask with a square for each of ``ids``, in random cells of a grid."""
    cells = np.zeros(49, dtype)
    cells[np.random.default_rng(seed).permutation(49)[: len(ids)]] = ids
    return np.kron(cells.reshape(7, 7), np.pad(np.ones((6, 6), dtype), 1))


def shuffle_ids(seed, count, stop):
    return 1 + np.random.default_rng(seed).permutation(stop)[:count]


INSTANCE_MASKS = {
    "few in each mask": [draw_objects(range(1, count + 1), count) for count in (1, 2, 4, 3, 1)],
    "two masks": [draw_objects(range(1, 21), seed) for seed in range(2)],
    "one mask": [draw_objects(range(1, 31))],
    "unique in the set": [draw_objects(range(start, start + 6), start) for start in range(1, 60, 6)],
    "cropped from a scene": [draw_objects(shuffle_ids(seed, 12, 3000), seed) for seed in range(3)],
    "spread over the greys": [draw_objects(np.linspace(0, 255, n)[1:], n, np.uint8) for n in (12, 14, 17)],
    "random colours": [
        np.array(create_default_palette(4096), np.uint8)[draw_objects(shuffle_ids(seed, 15, 4095), seed)]
        for seed in range(3)
    ],
}


@pytest.mark.parametrize("classes", [(), ("cell",), ("background", "cell")])
@pytest.mark.parametrize("masks", INSTANCE_MASKS.values(), ids=INSTANCE_MASKS)
def test_instance_ids_never_become_classes(tmp_path, masks, classes):
    write_masks(tmp_path, masks)
    for stray in ("error", "nearest"):
        with pytest.raises(UserError, match="instance ids.*instance_masks=True"):
            open_masks(tmp_path, classes=classes, stray=stray)
    dataset = open_masks(tmp_path, classes=classes, instance_masks=True)
    assert dataset.label_map.classes == ("background", "cell" if classes else "foreground")
    assert np.array_equal(read_all_labels(dataset), [np.atleast_3d(mask).any(axis=2) for mask in masks])


def test_a_model_trained_on_instances_reads_higher_ids(tmp_path):
    trained = open_masks(
        write_masks(tmp_path / "a", [draw_objects([1, 2, 3])]), instance_masks=True
    ).label_map
    masks = [draw_objects(range(240, 280))]
    dataset = open_masks(write_masks(tmp_path / "b", masks), LabelMap.from_dict(trained.to_dict()))
    assert np.array_equal(read_all_labels(dataset), np.array(masks) > 0)


def test_instance_ids_are_not_read_as_the_classes_of_a_model(tmp_path):
    with pytest.raises(UserError, match="instance ids"):
        open_masks(
            write_masks(tmp_path, INSTANCE_MASKS["few in each mask"]), get_named_label_map("pascal_voc")
        )


def test_255_above_the_instance_ids_is_ignored(tmp_path):
    masks = [draw_objects([1, 2, 3, 255])]
    labels = read_all_labels(open_masks(write_masks(tmp_path, masks), instance_masks=True))
    assert np.array_equal(labels[0], np.where(masks[0] == 255, -1, masks[0] > 0))


def test_ids_that_encode_a_class_suggest_their_ranges(tmp_path):
    masks = [draw_objects([1000, 1001, 1002, 2000]), draw_objects([1000, 2000, 2001])]
    with pytest.raises(UserError, match=r"\['1000-1999=NAME1', '2000-2999=NAME2'\]"):
        open_masks(write_masks(tmp_path, masks))
    dataset = open_masks(tmp_path, label_map=("1000-1999=car", "2000-2999=person"))
    assert dataset.label_map.describe() == "3 classes: 0 = background, 1000-1999 = car, 2000-2999 = person"
    assert np.array_equal(read_all_labels(dataset), np.array(masks) // 1000)


@pytest.mark.parametrize("options", [{"instance_masks": False}, {"classes": tuple("abcdefghijklmnopqrstu")}])
def test_one_object_for_each_class_can_be_declared(tmp_path, options):
    masks = INSTANCE_MASKS["two masks"]
    assert np.array_equal(read_all_labels(open_masks(write_masks(tmp_path, masks), **options)), masks)


def test_nested_unordered_or_recurring_classes_are_not_instances(tmp_path):
    nested = [np.pad(np.pad(np.full((8, 8), 3), 8, constant_values=2), 8, constant_values=1)] * 3
    nested = [np.pad(np.minimum(mask, limit), 8).astype(np.uint8) for limit, mask in enumerate(nested, 1)]
    unordered = [draw_objects(shuffle_ids(seed, 1 + seed % 4, 6), seed) for seed in range(8)]
    recurring = [draw_objects(shuffle_ids(seed, 17, 19), seed) for seed in range(6)]
    for name, masks in (("nested", nested), ("unordered", unordered), ("recurring", recurring)):
        assert np.array_equal(read_all_labels(open_masks(write_masks(tmp_path / name, masks))), masks)
