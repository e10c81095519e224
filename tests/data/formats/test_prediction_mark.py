import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from gluonseg.data.formats import is_unedited_prediction, mark_prediction
from tests.data.formats.support import write_file

PIXELS = np.arange(600, dtype=np.uint8).reshape(20, 30)


def read_pixels(path):
    Image.open(path).verify()
    return np.array(Image.open(path)).tolist()


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("a.png", PIXELS, read_pixels),
        ("a.TIF", PIXELS, read_pixels),
        ("a.jpg", PIXELS, read_pixels),
        ("a.json", '{"shapes": [1]}\n', lambda path: json.loads(path.read_text())["shapes"]),
        ("a.txt", "0 0.125000 0.500000\n", lambda path: np.loadtxt(path).round(9).tolist()),
        (
            "a.csv",
            "name,mark\ncar,\n",
            lambda path: [row[:-1] for row in csv.reader(path.read_text().splitlines())],
        ),
    ],
)
def test_the_mark_keeps_the_content_and_survives_only_copying(tmp_path, name, content, read):
    path = write_file(tmp_path / name, content)
    expected = read(path)
    assert not is_unedited_prediction(path)
    mark_prediction(path)
    assert read(path) == expected
    assert is_unedited_prediction(shutil.copy(path, tmp_path / f"copy of {name}"))
    data = path.read_bytes()
    for index in (0, len(data) // 2, len(data) - 20):
        path.write_bytes(data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :])
        assert not is_unedited_prediction(path)


def test_an_edited_png_that_keeps_its_text_chunks_is_no_prediction(tmp_path):
    path = write_file(tmp_path / "a.png", PIXELS)
    mark_prediction(path)
    chunks = PngInfo()
    chunks.add_text(*next(iter(Image.open(path).text.items())))
    Image.fromarray(PIXELS[::-1]).save(path, pnginfo=chunks)
    assert not is_unedited_prediction(path)


def test_the_mark_identifies_its_source(tmp_path):
    path = write_file(tmp_path / "a.png", PIXELS)
    mark_prediction(path, "day1/a.jpg")
    assert is_unedited_prediction(path) and is_unedited_prediction(path, "day1/a.jpg")
    assert not is_unedited_prediction(path, "day2/a.jpg")


def test_missing_files_and_directories_are_no_predictions(tmp_path):
    assert not is_unedited_prediction(tmp_path / "a.png") and not is_unedited_prediction(tmp_path)
