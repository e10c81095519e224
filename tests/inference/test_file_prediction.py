import shutil

import numpy as np
import pytest
from PIL import Image

from gluonseg import UserError
from gluonseg.data.formats import is_unedited_prediction
from gluonseg.inference import OutputOptions, predict_files, scenes
from tests.inference.support import draw_blocks

ALL_FILES = OutputOptions(overlay=True, probabilities=True, own_values=True)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def photos(tmp_path):
    directory = tmp_path / "photos"
    (directory / "sub dir").mkdir(parents=True)
    Image.fromarray(draw_blocks()[0]).save(directory / "a.1.JPG")
    Image.fromarray(draw_blocks(50, 90)[0]).save(directory / "sub dir" / "é.png")
    return directory


def test_subdirectories_are_mirrored_and_a_rerun_replaces_its_own_files(segmenter, photos):
    output_directory = photos / "out"
    for _ in range(2):
        assert predict_files(segmenter, [photos], output_directory, writing=ALL_FILES) == {}
    names = read_files(output_directory)
    assert len(names) == 8 and all(is_unedited_prediction(output_directory / name) for name in names)
    mask = Image.open(output_directory / "sub dir" / "é.png")
    assert mask.mode == "P" and np.array_equal(mask, draw_blocks(50, 90)[1])
    assert np.load(output_directory / "a.1_probabilities.npy").shape == (48, 64, 3)
    moved = photos.rename(photos.with_name("moved"))
    assert predict_files(segmenter, moved, moved / "out", writing=ALL_FILES) == {}


def test_outputs_beside_their_inputs_are_not_inputs_of_a_rerun(segmenter, photos):
    shutil.rmtree(photos / "sub dir")
    for _ in range(2):
        assert predict_files(segmenter, [photos], photos, writing=OutputOptions(overlay=True)) == {}
    assert len(read_files(photos)) == 3


@pytest.mark.parametrize("core_count", [1, 16])
def test_each_output_belongs_to_its_input(segmenter, tmp_path, monkeypatch, core_count):
    monkeypatch.setattr(scenes, "get_usable_core_count", lambda: core_count)
    pairs = [draw_blocks(32 + 8 * (seed % 3), 40, seed) for seed in range(30)]
    for index, (image, _) in enumerate(pairs):
        Image.fromarray(image).save(tmp_path / f"{index}.bmp")
    predict_files(segmenter, [tmp_path], tmp_path / "out")
    for index, (_, labels) in enumerate(pairs):
        assert np.array_equal(Image.open(tmp_path / "out" / f"{index}.png"), labels)


def test_conflicts_are_refused_before_any_work(segmenter, photos, tmp_path):
    with pytest.raises(UserError, match="would replace the input"):
        predict_files(segmenter, [photos], photos, writing=OutputOptions(overwrite=True))
    shutil.copy(photos / "a.1.JPG", photos / "a.1.jpeg")
    with pytest.raises(UserError, match="both be written"):
        predict_files(segmenter, [photos], tmp_path / "out")
    assert not segmenter.input_sizes and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["a.1.png", "a.1_values.png", "a.1_overlay.jpg", "a.1_probabilities.npy"])
def test_an_edited_output_is_replaced_only_with_overwrite(segmenter, photos, tmp_path, name):
    predict_files(segmenter, [photos], output_directory := tmp_path / "out", writing=ALL_FILES)
    original = read_files(output_directory)
    content = bytearray((output_directory / name).read_bytes())
    content[200] ^= 1
    (output_directory / name).write_bytes(content)
    with pytest.raises(UserError, match="has been edited"):
        predict_files(segmenter, [photos], output_directory, writing=ALL_FILES)
    assert (output_directory / name).read_bytes() == content
    predict_files(
        segmenter, [photos], output_directory, writing=OutputOptions(True, True, True, overwrite=True)
    )
    assert read_files(output_directory) == original


def test_the_prediction_for_another_input_of_the_same_name_is_kept(segmenter, photos, tmp_path):
    predict_files(segmenter, [photos], tmp_path / "out")
    expected = read_files(tmp_path / "out")
    Image.fromarray(draw_blocks(seed=1)[0]).save(tmp_path / "a.1.JPG")
    with pytest.raises(UserError, match="another input"):
        predict_files(segmenter, [tmp_path / "a.1.JPG"], tmp_path / "out")
    assert read_files(tmp_path / "out") == expected


def test_bad_inputs_are_reported_and_do_not_stop_the_others(segmenter, photos, tmp_path):
    (photos / "empty.png").touch()
    (photos / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(64))
    (photos / "truncated.jpg").write_bytes((photos / "a.1.JPG").read_bytes()[:-200])
    failures = predict_files(segmenter, [photos], tmp_path / "out")
    assert {path.name for path in failures} == {"empty.png", "phone.HEIC", "truncated.jpg"}
    assert {path.name for path in read_files(tmp_path / "out")} == {"a.1.png", "é.png"}
