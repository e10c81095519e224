import io
import pickle

import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from gluonseg.data.formats import is_unedited_prediction
from tests.inference.support import draw_blocks


@pytest.fixture
def result(segmenter):
    return segmenter.predict(draw_blocks(80, 100)[0], tile=True, tile_size=64)


def test_pickling(result):
    copy = pickle.loads(pickle.dumps(result))
    assert np.array_equal(copy.labels, result.labels)
    assert np.array_equal(copy.probabilities, result.probabilities)


def test_notebook_display(result):
    assert Image.open(io.BytesIO(result._repr_png_())).size == (100, 80)
    assert f"'red' {(result.labels == 0).mean():.1%}" in repr(result)


@pytest.mark.parametrize("own_values", [False, True])
@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.tif", "a.tiff", "a.bmp"])
def test_saved_masks_are_exact_and_marked(result, tmp_path, name, own_values):
    for _ in range(2):
        result.save(tmp_path / name, own_values)
    assert np.array_equal(Image.open(tmp_path / name), result.labels)
    assert is_unedited_prediction(tmp_path / name)


def test_saving_probabilities(result, tmp_path):
    result.save(tmp_path / "a.npy")
    assert np.array_equal(np.load(tmp_path / "a.npy"), result.probabilities)


@pytest.mark.parametrize(
    ("name", "options"), [("a.jpg", {}), ("a.png", {"format": "geotiff"}), ("a.jpg", {"own_values": True})]
)
def test_unsuitable_suffixes_are_refused(result, tmp_path, name, options):
    with pytest.raises(UserError, match="expected"):
        result.save(tmp_path / name, **options)


def test_other_files_are_replaced_only_with_overwrite(result, tmp_path):
    Image.fromarray(result.image).save(path := tmp_path / "photo.png")
    with pytest.raises(UserError, match="overwrite=True"):
        result.save(path)
    assert np.array_equal(Image.open(path), result.image)
    result.save(path, overwrite=True)
    assert np.array_equal(Image.open(path), result.labels)
