import json

import numpy as np
import pytest

from gluonseg import UserError
from gluonseg.data import LabelMap, create_default_palette, get_named_label_map, open_dataset
from gluonseg.data.readers.masks import Mask
from tests.data.labels.support import PAIRS
from tests.data.saving import CLASS_NAMES, create_encoder, write_pairs


@pytest.mark.parametrize("name", ["pascal_voc", "camvid", "citys", "ade20k"])
def test_label_maps_survive_json_and_encoding(tmp_path, name):
    label_map = get_named_label_map(name)
    assert LabelMap.from_dict(json.loads(json.dumps(label_map.to_dict()))) == label_map
    assert len(set(label_map.palette)) == len(label_map.classes)
    ids = np.resize(np.arange(-1, len(label_map.classes)), PAIRS[0][1].shape)
    write_pairs(tmp_path / "test", [(PAIRS[0][0], ids)], encode=label_map.encode)
    assert np.array_equal(open_dataset(tmp_path, label_map=label_map).split("test").read_labels(0), ids)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": [["0", 9]]}, "class id 9"),
        ({"values": [["zero", 0]]}, "'zero'"),
        ({"palette": [[0, 0, 0]]}, "palette has 1 entries, expected 3"),
        ({"palette": [[0, 0, 999]] * 3}, "256"),
        ({"classes": 3}, "int"),
        ({"stray": ""}, "stray=''"),
    ],
)
def test_an_invalid_stored_label_map_names_the_cause(change, message):
    with pytest.raises(UserError, match=f"Invalid label map: .*{message}"):
        LabelMap.from_dict(LabelMap.of_classes(CLASS_NAMES).to_dict() | change)


def test_the_stored_form_of_the_first_release_is_still_inferred(tmp_path):
    stored = {
        "classes": ["background", "foreground"],
        "palette": [[0, 0, 0], [128, 0, 0]],
        "values": [["0", 0], ["1", 1], ["255", -1]],
        "named": False,
        "by_colour": False,
        "stray": "error",
    }
    label_map = open_dataset(write_pairs(tmp_path, PAIRS, encode=create_encoder([0, 1, 255]))).label_map
    assert label_map.to_dict() == stored and LabelMap.from_dict(stored) == label_map


def test_ranges_survive_json_and_apply_in_order():
    ranges = ((range(10, 20), 1), (range(-(2**31), 2**31), 2))
    values = ((0, 0), (10, 1), (1, 2), (15, -1))
    label_map = LabelMap(CLASS_NAMES, create_default_palette(3), values, ranges=ranges, blended_edges=True)
    assert LabelMap.from_dict(json.loads(json.dumps(label_map.to_dict()))) == label_map
    assert label_map.decode(Mask(np.array([[0, 9, 10, 15, 19, 20, -1]]))).tolist() == [
        [0, 2, 1, -1, 1, 2, -1]
    ]
