import numpy as np
import pytest
from pycocotools import mask as coco_mask

from gluonseg import UserError
from tests.data.formats.support import create_scene, create_scenes, load_annotations, read_masks, write_file


def write_xml(root, body):
    write_file(root / "annotations.xml", f"<annotations><version>1.1</version>{body}</annotations>")


def draw_elements(root, elements):
    create_scenes(root, 1)
    write_xml(root, f'<image name="0.png" width="32" height="24">{elements}</image>')
    return read_masks(root)[0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_polygons_match_pycocotools_which_cvat_exports_with(tmp_path):
    labels = draw_elements(tmp_path, '<polygon label="a" points="1.3,2.8;29.5,7.1;11.2,22.9"/>')
    expected = coco_mask.decode(coco_mask.frPyObjects([[1.3, 2.8, 29.5, 7.1, 11.2, 22.9]], 24, 32))
    np.testing.assert_array_equal(labels, expected[..., 0])


def test_mask_runs_are_row_major_within_their_box(tmp_path):
    labels = draw_elements(tmp_path, '<mask label="a" rle="1, 3, 2" left="4" top="5" width="3" height="2"/>')
    assert np.argwhere(labels).tolist() == [[5, 5], [5, 6], [6, 4]]


@pytest.mark.parametrize(
    "element", ['box xtl="6" ytl="10" xbr="26" ybr="14"', 'ellipse cx="16" cy="12" rx="10" ry="2"']
)
def test_rotation_is_clockwise(tmp_path, element):
    labels = draw_elements(tmp_path, f'<{element} label="a" rotation="45"/>')
    assert labels[17, 21] and labels[7, 11] and not labels[7, 21] and not labels[12, 24]


def test_z_order_decides_and_shapes_without_area_give_no_class(tmp_path):
    box = '<box label="{}" xtl="0" ytl="0" xbr="32" ybr="24" z_order="{}"/>'
    labels = draw_elements(
        tmp_path, box.format("a", 10) + box.format("b", 9) + '<points label="c" points="1,1"/>'
    )
    assert (labels == 1).all() and load_annotations(tmp_path).classes.names == ("background", "a", "b")


def test_a_project_export_gives_subsets_and_the_class_order(tmp_path):
    labels = "".join(f"<label><name>{name}</name></label>" for name in "ba")
    for subset in ("Train", "Validation"):
        create_scenes(tmp_path / "images" / subset, 1)
    images = '<image name="0.png" subset="Validation"/><image name="0.png" subset="Train"/>'
    write_xml(tmp_path, f"<meta><project><labels>{labels}</labels></project></meta>{images}")
    annotations = load_annotations(tmp_path)
    assert [(sample.image.parent.name, sample.split) for sample in annotations.samples] == [
        ("Train", "train"),
        ("Validation", "val"),
    ]
    assert annotations.classes.names == ("background", "b", "a")


def test_tracks_label_their_frames_until_they_are_outside(tmp_path):
    for frame in range(3):
        create_scene(tmp_path / f"images/frame_{frame:06d}.PNG")
    boxes = "".join(f'<box frame="{i}" outside="{i}" xtl="0" ytl="0" xbr="4" ybr="2"/>' for i in range(2))
    write_xml(tmp_path, f'<meta><task><size>3</size></task></meta><track label="a">{boxes}</track>')
    assert [mask.sum() for mask in read_masks(tmp_path)] == [8, 0, 0]


@pytest.mark.parametrize("definition", ['"aaaa"', 'SYSTEM "label.txt"'])
def test_entities_are_refused(tmp_path, definition):
    create_scenes(tmp_path, 1)
    write_file(
        tmp_path / "a.xml", f"<!DOCTYPE annotations [<!ENTITY e {definition}>]><annotations>&e;</annotations>"
    )
    with pytest.raises(UserError, match="declares an entity"):
        read_masks(tmp_path)
