import math

import pytest

from gluonseg import UserError
from tests.data.formats.support import create_scenes, load_annotations, read_masks, write_file

SQUARE = {"name": "polygon", "all_points_x": [2, 5, 5, 2], "all_points_y": [1, 1, 4, 4]}


def write_project(root, attributes, shape=SQUARE):
    create_scenes(root, 1)
    regions = {
        str(i): {"shape_attributes": shape, "region_attributes": each} for i, each in enumerate(attributes)
    }
    write_file(
        root / "project.json", {"_via_img_metadata": {"0.png1": {"filename": "0.png", "regions": regions}}}
    )


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ([{}, {}], ["foreground"]),
        ([{"animal": "dog"}, {"animal": "cat", "note": ""}], ["cat", "dog"]),
        ([{"Label": "dog", "quality": "good"}, {"Label": "cat", "quality": "bad"}], ["cat", "dog"]),
        ([{"animal": {"dog": True, "cat": False}}], ["dog"]),
        ([{"animal": "dog"}, {}], "1 of 2 shapes have no value for the attribute 'animal'"),
        (
            [{"animal": "dog", "fur": "long"}, {"animal": "cat", "fur": "short"}],
            "'animal', 'fur' could be the class",
        ),
    ],
)
def test_the_class_attribute(tmp_path, attributes, expected):
    write_project(tmp_path, attributes)
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            read_masks(tmp_path)
    else:
        assert load_annotations(tmp_path).classes.names == ("background", *expected)


@pytest.mark.parametrize(
    ("shape", "inside", "outside"),
    [
        (SQUARE, (4, 5), (4, 6)),
        ({"name": "circle", "cx": 16, "cy": 12, "r": 5}, (12, 20), (17, 21)),
        ({"name": "ellipse", "cx": 16, "cy": 12, "rx": 10, "ry": 2, "theta": math.pi / 4}, (17, 21), (7, 21)),
    ],
)
def test_shapes(tmp_path, shape, inside, outside):
    write_project(tmp_path, [{}], shape)
    (labels,) = read_masks(tmp_path)
    assert labels[inside] and not labels[outside]
