import numpy as np
import pytest
import tifffile
from PIL import Image

from gluonseg.data import DataOptions, open_dataset
from tests.data.labels.support import (
    BINARY,
    PAIRS,
    open_masks,
    read_all_labels,
    serialize_relabeled,
    write_masks,
    write_nodata_tiff,
)
from tests.data.saving import CLASS_NAMES, make_pairs, serialize_dataset, write_pairs


@pytest.mark.parametrize(
    ("options", "classes", "ids"),
    [
        ({"ignore": ("0",), "classes": CLASS_NAMES}, CLASS_NAMES[1:], [-1, 0, 1]),
        ({"ignore": ("0",)}, ("class 1", "class 2"), [-1, 0, 1]),
        ({"ignore": 2}, ("background", "foreground"), [0, 1, -1]),
        ({"ignore": ("Car",), "classes": ("road,car,tree",)}, ("road", "tree"), [0, -1, 1]),
        ({"label_map": ("2=sky", "0=land", "1=land")}, ("sky", "land"), [1, 1, 0]),
        ({"label_map": ("0=1,1=0,2=ignore",)}, ("background", "foreground"), [1, 0, -1]),
        ({"label_map": ("1-8=person",)}, ("background", "person"), [0, 1, 1]),
        ({"label_map": ("*=person",)}, ("background", "person"), [0, 1, 1]),
        ({"label_map": ("1=car", "*=other")}, ("car", "other"), [1, 0, 1]),
        ({"label_map": ("0-1=land", "2-9=sky")}, ("land", "sky"), [0, 0, 1]),
        ({"label_map": ("0-9=land", "1=sky")}, ("land", "sky"), [0, 1, 0]),
        ({"label_map": ("2=a", "1=b", "*=ignore")}, ("a", "b"), [-1, 1, 0]),
        ({"ignore": ("2-254",)}, ("background", "foreground"), [0, 1, -1]),
        ({"label_map": ("car=car", "*=other"), "classes": CLASS_NAMES}, ("car", "other"), [1, 0, 1]),
        ({"label_map": {"tree": "road"}, "classes": CLASS_NAMES}, CLASS_NAMES[:2], [0, 1, 0]),
    ],
)
def test_options_override_the_label_map(tmp_path, options, classes, ids):
    dataset = open_dataset(write_pairs(tmp_path, PAIRS), DataOptions(**options))
    assert dataset.label_map.classes == classes and serialize_dataset(dataset) == serialize_relabeled(
        PAIRS, ids
    )


def test_255_keeps_its_order_in_an_explicit_map(tmp_path):
    entries = ("0=sky", "255=kite")
    write_pairs(tmp_path, BINARY, encode=lambda ids: Image.fromarray((ids > 0).astype(np.uint8) * 255))
    assert open_dataset(tmp_path, DataOptions(label_map=entries)).label_map.classes == ("sky", "kite")


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(
    ("values", "dtype", "nodata", "expected_ids"),
    [
        ([0, 1, 2, -9999], np.int16, -9999, [0, 1, 2, -1]),
        ([0, 1, 2, -9999], np.int16, None, [0, 1, 2, -1]),
        ([0, 1, 2, np.nan], np.float32, None, [0, 1, 2, -1]),
        ([0, 1, 2, 15], np.uint8, 15, [0, 1, 2, -1]),
        ([0, 255, 128], np.uint8, 128, [0, 1, -1]),
        ([0, 128, 255, -32768], np.int16, -32768, [0, 1, 2, -1]),
        ([0, 1], np.uint8, 0, [0, 1]),
        ([0, 255], np.uint8, 255, [0, 1]),
        ([-9999, 1], np.int16, -9999, [0, 1]),
    ],
)
def test_nodata_is_ignored_unless_it_is_one_of_two_classes(
    tmp_path, values, dtype, nodata, expected_ids, table
):
    ids = np.array([mask for _, mask in make_pairs(classes=len(values))])
    save = tifffile.imwrite if nodata is None else lambda path, mask: write_nodata_tiff(path, mask, nodata)
    write_masks(tmp_path, np.array(values, dtype)[ids], "masks/{i:03}.tif", save=save)
    dataset = open_masks(tmp_path, classes=CLASS_NAMES[: max(expected_ids) + 1] * table)
    assert len(dataset.label_map.classes) == max(expected_ids) + 1
    assert np.array_equal(read_all_labels(dataset), np.array(expected_ids)[ids])
    assert np.array_equal(read_all_labels(open_masks(tmp_path, dataset.label_map)), read_all_labels(dataset))


@pytest.mark.parametrize(
    ("classes", "expected_classes", "expected_ids"),
    [
        ((), ("class 1", "class 2"), [-1, 0, 1]),
        (("water", "forest"), ("water", "forest"), [-1, 0, 1]),
        (("unlabelled", "water", "forest"), ("water", "forest"), [-1, 0, 1]),
        (("background", "water", "forest"), ("background", "water", "forest"), [0, 1, 2]),
    ],
)
def test_nodata_0_is_a_class_only_if_the_table_names_it(tmp_path, classes, expected_classes, expected_ids):
    ids = np.array([mask for _, mask in PAIRS])
    write_masks(tmp_path, ids, "masks/{i:03}.tif", save=lambda path, mask: write_nodata_tiff(path, mask, 0))
    dataset = open_masks(tmp_path, classes=classes)
    assert dataset.label_map.classes == expected_classes
    assert np.array_equal(read_all_labels(dataset), np.array(expected_ids)[ids])
