import numpy as np
import pytest

from gluonseg import UserError
from tests.data.formats.support import (
    assert_reads_as,
    create_scenes,
    load_annotations,
    read_masks,
    write_file,
    write_panoptic,
)


def test_id_maps_may_be_in_a_directory_of_another_name(tmp_path):
    scenes = create_scenes(tmp_path / "images")
    write_panoptic(tmp_path / "annotations", "all", scenes)
    (tmp_path / "annotations/all").rename(tmp_path / "annotations/segments")
    assert_reads_as(tmp_path, scenes)
    assert tmp_path / "annotations/segments/0.png" in load_annotations(tmp_path).files


def test_id_zero_is_unlabelled_and_other_unlisted_ids_are_errors(tmp_path):
    write_panoptic(tmp_path, "all", create_scenes(tmp_path / "images", 1))
    write_file(tmp_path / "all/0.png", np.zeros((24, 32, 3), np.uint8))
    assert (read_masks(tmp_path)[0] == -1).all() and not load_annotations(tmp_path).classes.has_background
    write_file(tmp_path / "all/0.png", np.ones((24, 32, 3), np.uint8))
    with pytest.raises(UserError, match="the id 65793, which is not listed"):
        read_masks(tmp_path)
