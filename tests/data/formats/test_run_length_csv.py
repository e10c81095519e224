import numpy as np
import pytest

from gluonseg import UserError
from tests.data.formats.support import (
    assert_reads_as,
    create_scenes,
    format_runs,
    load_annotations,
    read_masks,
    write_file,
)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("ImageId_ClassId,EncodedPixels", "{name}.png_{id},{runs}"),
        ("Defects 2024;;\n;;\nIMAGE ID;CLASS ID;ENCODED PIXELS", "{name}.png; {id},0 ;{runs}\n;;"),
        ("\tsegmentation\tid\tclass", '7\t"{runs}"\t{name}\t{id}'),
    ],
)
def test_table_forms(tmp_path, header, row):
    scenes = create_scenes(tmp_path / "images")
    rows = [
        row.format(name=scene.path.stem, id=(2, 10)[i - 1], runs=format_runs(scene.labels == i))
        for scene in scenes
        for i in (1, 2)
    ]
    write_file(tmp_path / "train.csv", "\n".join([header, *rows]))
    write_file(tmp_path / "sample_submission.csv", "ImageId,EncodedPixels\n0.png,1 1")
    assert_reads_as(tmp_path, scenes)
    assert load_annotations(tmp_path).classes.names == ("background", "class 2", "class 10")


@pytest.mark.parametrize("width", [24, 32])
@pytest.mark.parametrize("order", ["F", "C"])
def test_the_pixel_order_is_inferred(tmp_path, order, width):
    is_inside = np.zeros((24, width), bool)
    is_inside[2:9, 8:21] = True
    noise = np.random.default_rng(0).integers(0, 30, is_inside.shape)
    write_file(tmp_path / "a.png", (noise + 100 * is_inside).astype(np.uint8))
    write_file(tmp_path / "a.csv", f"img,rle_mask\na,{format_runs(is_inside, order)}")
    np.testing.assert_array_equal(read_masks(tmp_path), [is_inside])


@pytest.mark.parametrize("runs", ["1 3 25 3 49 3", "0 3 24 3 48 3", "49 3 1 3 25 3"])
def test_starts_from_one_from_zero_and_unsorted(tmp_path, runs):
    create_scenes(tmp_path, 2)
    write_file(tmp_path / "a.csv", f"id,rle\n0,{runs}\n1, -1")
    first, second = read_masks(tmp_path)
    assert first[:3, :3].all() and first.sum() == 9 and not second.any()


def test_starts_relative_to_the_previous_run(tmp_path):
    create_scenes(tmp_path, 1)
    write_file(tmp_path / "a.csv", "id,rle\n0,48 3 21 3 21 3")
    (labels,) = read_masks(tmp_path)
    assert labels[:3, 2:5].all() and labels.sum() == 9


@pytest.mark.parametrize(
    ("runs", "message"), [("1 2 3", "Line 2 of .* expected pairs"), ("760 10", "ends at pixel 769")]
)
def test_errors_name_the_cause(tmp_path, runs, message):
    create_scenes(tmp_path, 1)
    write_file(tmp_path / "a.csv", f"id,rle\n0,{runs}")
    with pytest.raises(UserError, match=message):
        read_masks(tmp_path)
