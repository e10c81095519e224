import json
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

SCRIPTS = Path(__file__).parents[2] / "scripts" / "segmentation"
SMALL_RUN = "--backbone resnet18 --epochs 1 --base-size 64 --crop-size 48"


@pytest.fixture
def run_script(tmp_path, monkeypatch, capsys):
    """Runs a script in a directory that contains a tiny VOC and SBD."""
    voc, sbd = tmp_path / "data/voc/VOC2012", tmp_path / "data/voc/VOCaug/dataset"
    for directory in ("JPEGImages", "SegmentationClass", "ImageSets/Segmentation"):
        (voc / directory).mkdir(parents=True)
    for directory in ("img", "cls"):
        (sbd / directory).mkdir(parents=True)
    rng, names = np.random.default_rng(0), [f"2008_{number:06}" for number in range(10)]
    for name in names:
        labels = rng.integers(0, 21, (3, 4), np.uint8).repeat(16, 0).repeat(16, 1)
        photo = Image.fromarray(np.dstack([labels * 12] * 3))
        photo.save(sbd / f"img/{name}.jpg")
        savemat(sbd / f"cls/{name}.mat", {"GTcls": {"Segmentation": labels}})
        if name in names[:6]:
            labels[0] = 255
            photo.save(voc / f"JPEGImages/{name}.jpg")
            Image.fromarray(labels).save(voc / f"SegmentationClass/{name}.png")
    for directory, split in (
        (voc / "ImageSets/Segmentation", (names[:4], names[4:6])),
        (sbd, (names[2:8], names[8:])),
    ):
        for part, members in zip(("train", "val"), split, strict=True):
            (directory / f"{part}.txt").write_text("\n".join(members))
    monkeypatch.setenv("GLUONSEG_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)

    def run(name, flags, status=0):
        monkeypatch.setattr(sys, "argv", [name, *flags.split()])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    yield run
    shutil.rmtree(tmp_path / "runs", ignore_errors=True)


def test_train_on_sbd_then_on_voc_then_score(run_script):
    first = f"--dataset pascal_aug --model fcn --lr 0.001 --checkname mycheckpoint {SMALL_RUN}"
    first += " --no-pretrained-base"
    assert "Pairs: 8 train, 2 val" in run_script("train.py", first).err
    assert "holds an earlier run" in run_script("train.py", first, status=2).err

    second = f"--dataset pascal_voc --model fcn --lr 0.0001 --checkname mycheckpoint {SMALL_RUN}"
    stderr = run_script(
        "train.py", f"{second} --resume runs/pascal_aug/fcn/mycheckpoint/checkpoint.params"
    ).err
    assert "Starting a new run" in stderr and "Copied all" in stderr and "mxnet on cpu:0" in stderr
    run = Path("runs/pascal_voc/fcn/mycheckpoint")
    files = {
        "checkpoint.params",
        "model_best.params",
        "config.json",
        "metrics.jsonl",
        "report.html",
        "tensorboard",
    }
    assert {path.name for path in run.glob("[!.]*")} == files
    assert json.loads((run / "config.json").read_text())["lr"] == 0.0001

    row = json.loads((run / "metrics.jsonl").read_text())
    eval_flags = "--dataset pascal_voc --model fcn --backbone resnet18 --checkname mycheckpoint --eval"
    scores = json.loads(run_script("test.py", f"{eval_flags} --resume {run}/checkpoint.params --json").out)
    assert (scores["miou"], scores["pixel_accuracy"]) == pytest.approx(
        (row["val_miou"], row["val_pixel_accuracy"])
    )
    table = run_script("test.py", eval_flags).out
    assert "mIoU" in table
    assert run_script("train.py", f"{second} --eval --syncbn --no-cuda --dice 1").out == table
    assert run_script("train.py", f"--eval --resume {run}/checkpoint.params").out == table


def test_every_gluoncv_flag_reaches_the_run(run_script):
    values = {
        "workers": 1,
        "train_split": "trainval",
        "aux_weight": 0.3,
        "batch_size": 3,
        "test_batch_size": 2,
    }
    values |= {"optimizer": "nag", "warmup_epochs": 1, "momentum": 0.8, "weight_decay": 0.001, "ngpus": 0}
    values |= {"kvstore": "local", "seed": 7, "model": "fcn"}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in values.items())
    run_script("train.py", f"{SMALL_RUN} {flags} --aux --no-cuda --no-val --no-pretrained-base")
    config = json.loads(Path("runs/pascal_voc/fcn/default/config.json").read_text())
    assert config.items() >= (values | {"aux": True, "cuda": False, "val": False}).items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dataset camvid", "gluonseg prepare"),
        ("--model fnc", "Unknown model"),
        ("--resume nothing.params", "nothing.params"),
        ("--devices cpu:0,cpu:0", "twice"),
        ("--batch-size 0", "--batch-size must be above 0"),
    ],
)
def test_invalid_input_exits_2_and_leaves_no_run(run_script, flags, message):
    assert message in run_script("train.py", flags, status=2).err
    assert not Path("runs").exists()
