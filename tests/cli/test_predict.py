import numpy as np
import pytest
from PIL import Image

import gluonseg
from gluonseg.cli import main
from tests.inference.support import draw_blocks

WEIGHTS = "fcn_resnet18_camvid"


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(draw_blocks()[0]).save("photo.png")


def test_the_command_equals_the_library_and_reports_bad_files(tmp_path, capsys):
    (tmp_path / "empty.jpg").touch()
    assert (
        main(f"predict . -o out --weights {WEIGHTS} --scale 2 --device cpu --format geotiff csv".split()) == 2
    )
    errors = capsys.readouterr().err
    assert "empty.jpg" in errors and "mxnet on cpu" in errors and "is seen at 128x96" in errors
    expected = gluonseg.load(WEIGHTS, device="cpu").predict("photo.png", scale=2).labels
    assert np.array_equal(Image.open("out/photo.tif"), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--scales 0", "--scales 0.0 must be"),
        ("--format shapefile", "geojson"),
        ("--device tpu", "--device tpu"),
        ("--device gpu:0,gpu:1", "one device"),
        ("--int8 --backend torch", "Omit --backend torch"),
        ("--calibrate .", "only with --int8"),
        ("--dtype bfloat16 --backend mxnet", "--backend torch"),
    ],
)
def test_invalid_arguments(arguments, message, capsys):
    assert main(f"predict photo.png -o out --weights {WEIGHTS} {arguments}".split()) == 2
    assert message in capsys.readouterr().err
