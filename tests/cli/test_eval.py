import json
from pathlib import Path

import pytest

from gluonseg.cli import main
from gluonseg.data import LabelMap
from gluonseg.model_zoo import Spec, build_model, save_model
from tests.data.saving import write_pairs
from tests.inference.support import CLASSES, draw_blocks

EVAL = "eval --dataset data --model fcn --json"


@pytest.fixture(scope="module", autouse=True)
def project_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("project"))
        for split, seeds in (("train", range(2)), ("val", range(2, 5))):
            write_pairs(Path("data", split), [draw_blocks(seed=seed) for seed in seeds])
        model = build_model(Spec("fcn", "resnet18", LabelMap.of_classes(CLASSES)), pretrained_base=False)
        save_model(model, "runs/data/fcn/default/model_best.params")
        yield


def test_eval_equals_scoring_the_predicted_files(capsys):
    assert main(f"{EVAL} --backbone resnet18 --aux".split()) == 0
    output, errors = capsys.readouterr()
    evaluation = json.loads(output)
    assert [row["name"] for row in evaluation["per_image"]] == ["0", "1", "2"]
    assert "no effect on eval: --backbone --aux" in errors
    assert main(["predict", "data/val/images", "-o", "out", "--weights", "runs/data/fcn/default"]) == 0
    assert main(["score", "-g", "data/val/masks", "-p", "out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["miou"] == pytest.approx(evaluation["miou"])


def test_int8_is_calibrated_on_the_training_split(capsys):
    assert main(f"{EVAL} --int8".split()) == 0
    errors = capsys.readouterr().err
    assert "Calibrated int8 on 2 images" in errors and "a loss of" in errors


def test_a_report_replaces_only_an_earlier_report():
    (path := Path("index.html")).write_text("mine")
    assert main(f"{EVAL} --report {path}".split()) == 2
    assert path.read_text() == "mine"
    assert main(f"{EVAL} --report {path} --overwrite".split()) == 0
    assert main(f"{EVAL} --report {path} --only 1".split()) == 0
    assert "--only 1" in path.read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval --weights fcn_resnet50_vox", "fcn_resnet50_vox"),
        ("eval --dataset camvid", "--weights"),
        (f"{EVAL} --crop-size 480", "--tile-size"),
        (f"{EVAL} --report notes.txt", "must end in .html"),
    ],
)
def test_invalid_arguments(command, message, capsys):
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
