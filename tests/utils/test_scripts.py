import json
import re
import runpy
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from gluonseg.cli import create_command_parser
from gluonseg.model_zoo import get_model_list
from gluonseg.utils.scripts import translate_test_arguments, translate_train_arguments
from tests.data.saving import make_pairs, write_voc

TEST_SCRIPT = Path(__file__).parents[2] / "scripts/segmentation/test.py"


def parse_translation(translate, flags):
    command, *arguments = translate(flags.split())
    return vars(create_command_parser(command).parse_args(arguments))


def test_training_flags_keep_their_meaning():
    values = {"model": "psp", "model_zoo": "psp_resnet101_coco", "backbone": "resnet101", "dataset": "coco"}
    values |= {"workers": 3, "base_size": 100, "crop_size": 96, "train_split": "trainval", "aux_weight": 0.3}
    values |= {"epochs": 7, "batch_size": 6, "test_batch_size": 2, "optimizer": "adam", "lr": 0.5, "ngpus": 4}
    values |= {"warmup_epochs": 1, "momentum": 0.8, "weight_decay": 0.1, "kvstore": "local", "resume": "a"}
    values |= {"dtype": "float16", "checkname": "b"}
    flags = " ".join(f"--{name.replace('_', '-')}={value}" for name, value in values.items())
    flags += " --pretrained --aux --no-wd --no-cuda --eval --no-val --syncbn --mode hybrid --start_epoch 0"
    switches = {"aux": True, "bias_decay": False, "cuda": False, "eval": True, "val": False, "syncbn": True}
    assert parse_translation(translate_train_arguments, flags).items() >= (values | switches).items()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--eval --pretrained", {"weights": "fcn_resnet101_voc", "dataset": "pascal_voc", "split": "val"}),
        ("--model=psp --backbone=resnet50 --dataset=ade20k --pretrained", {"weights": "psp_resnet50_ade"}),
        ("--pretrained --dataset coco --quantized", {"weights": "fcn_resnet101_coco", "int8": True}),
        (
            "--model-zoo deeplab_resnet50_citys --ngpus 0",
            {"weights": "deeplab_resnet50_citys", "device": "cpu"},
        ),
        ("--model psp --checkname a --ngpus 4", {"model": "psp", "checkname": "a", "device": "gpu:0"}),
        ("--resume a --base-size 520 --crop-size 480", {"base_size": 520, "tile": True, "tile_size": 480}),
    ],
)
def test_evaluation_flags_keep_their_meaning(flags, expected):
    assert parse_translation(translate_test_arguments, flags).items() >= expected.items()
    assert expected.get("weights", "fcn_resnet101_voc") in get_model_list()


def test_flags_without_an_effect_are_named(capsys):
    flags = "--backbone=resnet50 --model=fcn --batch-size=2 --workers=2 --mode=val --aux --syncbn --lr=1"
    translate_test_arguments(["--resume=a", "--eval", *flags.split()])
    message = capsys.readouterr().err.partition(": no effect")[0]
    assert sorted(message.split(", ")) == sorted(re.findall(r"--[\w-]+", flags))


@pytest.mark.parametrize(
    ("translate", "flags", "equivalent"),
    [
        (translate_train_arguments, "--save-dir=a", "give --runs-dir"),
        (translate_train_arguments, "--logging-file a", "metrics.jsonl"),
        (translate_train_arguments, "--log-interval 5", "give --val-every"),
        (translate_train_arguments, "--start_epoch 3", "--resume RUN"),
        (translate_train_arguments, "--pretrained", "needs --model-zoo"),
        (translate_test_arguments, "--height 512", "give --base-size"),
        (translate_test_arguments, "--width=512", "give --base-size"),
        (translate_test_arguments, "--calib-mode entropy", "choose from '?naive"),
        (translate_test_arguments, "--quantized-dtype uint8", "choose from '?auto"),
        (translate_test_arguments, "--deploy --model-prefix missing", "which --calibration writes"),
        (translate_test_arguments, "--benchmark", "needs --pretrained"),
        (translate_test_arguments, "--benchmark --pretrained --flip", "do not take --flip"),
    ],
)
def test_a_refusal_names_our_equivalent(capsys, translate, flags, equivalent):
    with pytest.raises(SystemExit, match="2"):
        translate(flags.split())
    assert re.search(equivalent, capsys.readouterr().err)


def test_benchmark_calibrate_and_deploy(tmp_path, monkeypatch, capsys):
    def run_script(flags):
        monkeypatch.setattr(sys, "argv", ["test.py", *flags.split()])
        with suppress(SystemExit):
            runpy.run_path(str(TEST_SCRIPT), run_name="__main__")
        return capsys.readouterr()

    write_voc(tmp_path / "voc", make_pairs(4))
    monkeypatch.setenv("GLUONSEG_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    common = "--model=fcn --backbone=resnet50 --eval --batch-size=1 --pretrained"
    assert (
        "over 2 images of 64x64"
        in run_script(f"{common} --benchmark --image-shape 64 --num-iterations 2").out
    )
    assert "Calibrated int8 on 1 images" in run_script(f"{common} --calibration --num-calib-batches 1").err
    assert "exists" in run_script(f"{common} --calibration --dataset=voc").err
    output = run_script(
        "--quantized --eval --deploy --model-prefix=model/fcn_resnet50_voc-quantized-naive --json"
    )
    assert "in int8" in output.err and "Calibrated" not in output.err
    assert "miou" in json.loads(output.out)
