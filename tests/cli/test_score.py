import json

import pytest

from gluonseg.cli import main
from tests.data.saving import create_encoder, make_pairs, write_pairs


@pytest.fixture
def arguments(tmp_path):
    write_pairs(tmp_path / "data", make_pairs(), encode=create_encoder([0, 1, 7]))
    write_pairs(tmp_path, make_pairs(), "unused/{i}.png", "out/{i}.png")
    return ["score", "-g", str(tmp_path / "data"), "-p", str(tmp_path / "out"), "--classes", "a", "b", "c"]


def test_json_is_the_only_standard_output(arguments, capsys):
    assert main([*arguments, "--label-map", "7=c", "--json"]) == 0
    output = capsys.readouterr()
    scores = json.loads(output.out)
    assert scores["miou"] == scores["boundary_iou"] == 1
    assert "Pairs: 4" in output.err


def test_an_error_names_flags(arguments, capsys):
    assert main(arguments) == 2
    assert "--label-map VALUE=CLASS" in capsys.readouterr().err
