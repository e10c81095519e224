import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from gluonseg.cli import main
from tests.data.saving import make_pairs, write_pairs


@pytest.fixture
def root(tmp_path):
    (write_pairs(tmp_path / "set", make_pairs(5)) / "classes.txt").write_text("road\n[red]car\n\x1b[2Jtree")
    return tmp_path / "set"


def test_json_report(root, capsys):
    assert main(["check", str(root), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["pairs"] == {"train": 4, "val": 1} and report["problems"] == []
    assert report["classes"][:2] == ["road", "[red]car"] and report["shares"]["val"] == pytest.approx(
        [1 / 3] * 3
    )


def test_reports_list_the_selected_bands_of_deep_images(tmp_path, capsys):
    write_pairs(tmp_path, make_pairs(1), "images/{i}.tif")
    tifffile.imwrite(tmp_path / "images/0.tif", np.full((24, 32, 3), (1000, 2000, 3000), np.uint16))
    assert main(["check", str(tmp_path), "--json", "--bands", "3", "1"]) == 0
    assert [band["mean"] for band in json.loads(capsys.readouterr().out)["bands"]] == [3000, 1000]
    assert main(["check", str(tmp_path)]) == 0
    assert "2000" in capsys.readouterr().out


def test_text_report_keeps_names_as_text(root, capsys):
    assert main(["check", str(root)]) == 0
    text = capsys.readouterr().out
    assert "33.33%" in text and text.count("[red]car") == 2 and "\x1b" not in text


def test_problems_exit_2_and_json_names_every_file(root, capsys):
    write_pairs(root, make_pairs(15), "images/extra{i}.png", "../elsewhere/{i}.png")
    assert main(["check", str(root), "--json"]) == 2
    [problem] = json.loads(capsys.readouterr().out)["problems"]
    assert all(f"extra{index}.png" in problem for index in range(15))
    assert main(["check", str(root)]) == 2
    assert "and 5 more" in capsys.readouterr().out
    assert main(["check", str(root), "--skip-bad"]) == 0


def test_an_empty_directory(tmp_path, capsys):
    assert main(["check", str(tmp_path)]) == 2
    assert str(tmp_path) in capsys.readouterr().err


def test_the_contact_sheet_overwrites_nothing(root, tmp_path):
    command = ["check", str(root), "--sheet", str(tmp_path / "sheet.png")]
    assert main(command) == 0
    assert len(Image.open(tmp_path / "sheet.png").getcolors(1 << 24)) > 100
    assert main(command) == 2
