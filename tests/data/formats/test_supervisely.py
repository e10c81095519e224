import numpy as np

from gluonseg.data import read_image
from tests.data.formats.support import (
    create_scenes,
    get_corners,
    load_annotations,
    read_masks,
    write_file,
    write_supervisely,
)


def test_a_hole_shows_the_object_underneath(tmp_path):
    create_scenes(tmp_path / "img", 1)
    objects = [
        {"classTitle": "a", "geometryType": "rectangle", "points": {"exterior": [[0, 0], [31, 23]]}},
        {
            "classTitle": "b",
            "points": {"exterior": get_corners(1.7, 2, 10.6, 11.2), "interior": [get_corners(4, 4, 6, 6)]},
        },
    ]
    write_file(tmp_path / "ann/0.png.json", {"size": {"height": 24, "width": 32}, "objects": objects})
    expected = np.ones((24, 32))
    expected[2:12, 2:12], expected[4:7, 4:7] = 2, 1
    np.testing.assert_array_equal(read_masks(tmp_path), [expected])


def test_meta_json_gives_the_class_order(tmp_path):
    write_supervisely(tmp_path / "set/ann", "", create_scenes(tmp_path / "set/img"))
    write_file(tmp_path / "meta.json", {"classes": [{"title": name} for name in ("tree", "bus", "car")]})
    assert load_annotations(tmp_path).classes.names == ("background", "tree", "bus", "car")


def test_real_bitmaps_cover_fruit_of_the_right_colour(real_data):
    annotations = load_annotations(real_data / "formats/supervisely")
    assert annotations.classes.names == ("background", "kiwi", "lemon") and len(annotations.samples) == 6
    for sample in annotations.samples:
        if (is_lemon := sample.mask.read().values == 2).any():
            red, _, blue = read_image(sample.image)[is_lemon].T.astype(int)
            assert (red > blue + 40).mean() > 0.95
