import shutil
from itertools import count

import numpy as np
import psutil
import pytest

from gluonseg import UserError, evaluate, train
from gluonseg.data import draw_dataset
from gluonseg.training import Callback
from gluonseg.training.planning import budget, clock
from gluonseg.weights.checkpoint import read_checkpoint
from tests.training.support import (
    NO_DROPOUT,
    AfterStep,
    assert_same_run,
    compute_distance,
    get_run,
    read_weights,
)


def test_the_seed_decides_the_weights_and_the_workers_do_not(options):
    options |= {"epochs": 1, "aux": True}
    reference = train(**options, workers=0)
    assert_same_run(train(**options, workers=3, checkname="again"), reference)
    assert compute_distance(train(**options, seed=1, checkname="other").best, reference.best) > 0.01


@pytest.fixture
def fake_time(monkeypatch):
    """A clock that advances by one second each time that it is read."""

    class FakeTime:
        monotonic = staticmethod(count().__next__)

    for module in (budget, clock):
        monkeypatch.setattr(module, "time", FakeTime)
    return FakeTime


def test_a_time_limit_ends_with_the_schedule_complete(options, fake_time):
    run = train(**options | {"epochs": None, "crop_size": 32}, max_minutes=4, lr=0.01, started=0)
    assert 200 < fake_time.monotonic() < 255
    assert read_checkpoint(run.checkpoint).info["progress"]["done"] == 1
    assert run.history[-1]["lr"] < 0.003 and "val_miou" in run.history[-1]


@pytest.mark.parametrize(("minutes", "min_steps"), [(6, 15), (0.01, clock.MIN_TIMED_STEPS)])
def test_a_slow_setup_does_not_leave_an_untrained_model(options, fake_time, capsys, minutes, min_steps):
    run = train(**options | {"epochs": None, "crop_size": 32}, max_minutes=minutes, started=-1000)
    assert run.history[-1]["step"] >= min_steps
    assert "s longer" in capsys.readouterr().err


def test_a_run_is_continued_but_never_overwritten_unasked(options, capsys):
    options |= {"epochs": 1, "schedule": "constant"}
    run = train(**options)
    before = run.checkpoint.read_bytes()
    for extra in ({}, {"resume": run.best}):
        with pytest.raises(UserError, match="holds an earlier run"):
            train(**options, **extra)
    with pytest.raises(UserError, match="optimizer='sgd', which cannot change"):
        train(**options, resume=run.checkpoint, optimizer="adam")

    train(resume=run.checkpoint)
    assert "This run is complete" in capsys.readouterr().err
    assert run.checkpoint.read_bytes() == before and len(run.history) == 1

    train(resume=run.checkpoint, epochs=2)
    assert "Continuing the run at step 2" in capsys.readouterr().err
    assert_same_run(run, train(**options | {"epochs": 2, "checkname": "longer"}))

    (run.folder / "notes.txt").write_text("mine")
    assert len(train(**options, overwrite=True).history) == 1
    assert (run.folder / "notes.txt").exists() and not (run.folder / "overwritten_run").exists()


def read_files(directory):
    return {
        path.relative_to(directory): path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()
    }


def raise_error():
    raise ZeroDivisionError


def test_overwriting_keeps_the_earlier_run_until_the_new_one_is_complete(options):
    run = train(**options | {"epochs": 1})
    earlier_files = read_files(run.folder)
    with pytest.raises(UserError, match="diverged"):
        train(**options, overwrite=True, lr=1e30)
    assert read_files(run.folder) == earlier_files

    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            train(**options, overwrite=True, seed=1, callbacks=[AfterStep(3, raise_error)])
        assert read_files(run.folder / "overwritten_run") == earlier_files
    train(resume=run.checkpoint)
    assert not (run.folder / "overwritten_run").exists()


@pytest.mark.parametrize("name", ["config.json", "report.html", "tensorboard/events"])
def test_a_users_file_in_the_run_directory_is_not_replaced(options, name):
    path = get_run(options).folder / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(UserError, match="that no run wrote"):
        train(**options)
    assert path.read_text() == "mine"


def test_another_runs_checkpoint_starts_a_new_run(options, tmp_path, capsys):
    options |= {"epochs": 1}
    source = train(**options, early_stop=3).checkpoint
    options |= {"resume": source, "lr": 1e-12, "val": False}
    old, run = read_weights(source), train(**options, checkname="tuned")
    assert "Starting a new run" in capsys.readouterr().err and run.history[0]["step"] == 2
    name = "head.classifier.weight"
    np.testing.assert_allclose(read_weights(run.best)[name], old[name], atol=1e-6)

    other = draw_dataset(tmp_path / "other", 6, 64)
    (other / "classes.csv").write_text((other / "classes.csv").read_text().replace("sky", "sea"))
    new = read_weights(train(**options | {"dataset": other}).best)
    assert "the classifiers are new" in capsys.readouterr().err
    changed = {
        key for key in old if key.endswith("weight") and not np.allclose(old[key], new[key], atol=1e-6)
    }
    assert changed == {name}


def test_images_that_the_initial_weights_were_trained_on_are_not_validated_on(options, capsys):
    source = train(**options | {"epochs": 1}, train_split="trainval")
    tuned = train(**options | {"epochs": 1}, resume=source.best, checkname="tuned")
    assert "leaves out 2 val images" in capsys.readouterr().err and "val_miou" not in tuned.history[-1]
    with pytest.raises(UserError, match="trained on"):
        evaluate(tuned.best, options["dataset"])


def test_without_validation_nothing_is_held_out(options, scenes):
    options |= {"dataset": scenes / "train", "epochs": 1}
    runs = train(**options, val=False), train(**options, checkname="validated")
    assert [read_checkpoint(run.best).info["images"] for run in runs] == [8, 6]


def test_a_moved_run_continues_but_not_on_changed_data(options, tmp_path):
    data = shutil.copytree(options["dataset"], tmp_path / "copy")
    run = train(**options | {"dataset": data, "epochs": 1, "devices": "cpu:0,cpu:1"})
    moved = (tmp_path / "runs").rename(tmp_path / "moved") / run.checkpoint.relative_to(tmp_path / "runs")
    assert train(resume=moved, no_cuda=True).checkpoint == moved
    for path in data.glob("train/*/scene_0000.png"):
        path.unlink()
    with pytest.raises(UserError, match="number of images"):
        train(resume=moved, epochs=2)


@pytest.mark.parametrize(("first", "second"), [("mxnet", "torch"), ("torch", "mxnet")])
def test_a_run_resumes_on_the_other_backend(options, first, second):
    options |= NO_DROPOUT | {"schedule": "constant", "val_every": 1, "epochs": 2, "freeze_bn": True, "iou": 1}
    run = train(**options | {"epochs": 1}, backend=first)
    after_one_epoch = shutil.copy(run.checkpoint, run.folder / "one_epoch.params")
    train(resume=run.checkpoint, epochs=2, backend=second, cuda=False)
    reference = train(**options, checkname="reference")
    change = compute_distance(after_one_epoch, reference.checkpoint)
    assert compute_distance(run.checkpoint, reference.checkpoint) < 0.01 * change
    assert run.history[-1]["val_loss"] == pytest.approx(reference.history[-1]["val_loss"], rel=1e-3)


def test_two_runs_cannot_share_a_directory(options):
    with get_run(options).lock(), pytest.raises(UserError, match="Another run is using"):
        train(**options)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"batch_size": 4096, "crop_size": 2048}, "Lower batch_size or crop_size"),
        ({"ngpus": 99, "cuda": True}, "gluonseg doctor"),
        ({"kvstore": "dist_sync"}, "gluonseg launch"),
        ({"kvstore": "dist_sync", "syncbn": True}, "freeze_bn=True"),
        ({"dtype": "float16"}, "needs a GPU"),
        ({"dtype": "bfloat16"}, "needs backend='torch'"),
        ({"lr": float("nan")}, "lr must be above 0"),
        ({"scale_range": (2, 1)}, "a minimum and a maximum"),
        ({"checkname": "../up"}, "plain name"),
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"train_split": "trainval", "early_stop": 2}, "val split that is not trained on"),
        ({"backend": "torch", "devices": "cpu:0,cpu:1", "callbacks": [Callback()]}, "torchrun"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_invalid_options_are_refused(options, extra, message):
    with pytest.raises(UserError, match=message):
        train(**options | extra)


def test_memory_does_not_grow(options):
    sizes = []

    class MemoryRecorder(Callback):
        def on_step_end(self, state):
            sizes.append(psutil.Process().memory_info().rss)

    train(
        **options | {"crop_size": 32, "epochs": 60, "val_every": 60},
        freeze_stages=5,
        callbacks=[MemoryRecorder()],
    )
    assert max(sizes[80:]) - max(sizes[:40]) < 2**24
