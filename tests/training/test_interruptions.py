import os
import random
import resource
import shutil
import signal
import time

import numpy as np
import pytest

from gluonseg import UserError, train
from gluonseg.training import Callback, trainer
from gluonseg.training.callbacks import report_writer
from gluonseg.training.planning import clock
from gluonseg.training.step import TrainStep
from tests.training.support import (
    AfterStep,
    assert_same_run,
    get_run,
    read_saved_step,
    read_weights,
    start_command,
    wait_for_exit,
    wait_until,
)

KILL_COUNT = int(os.environ.get("GLUONSEG_TEST_KILLS", 3))


@pytest.mark.parametrize(
    ("number", "exception", "extra"),
    [
        (signal.SIGINT, KeyboardInterrupt, {"optimizer": "adamw", "loss_stride": 2, "iou": 1}),
        (signal.SIGTERM, SystemExit, {"model": "detail", "output_stride": 16, "freeze_backbone": True}),
        (signal.SIGINT, KeyboardInterrupt, {"backend": "torch", "optimizer": "muon"}),
    ],
    ids=["Ctrl-C", "SIGTERM with cached features", "torch"],
)
def test_a_signal_saves_within_an_epoch_and_changes_nothing(options, number, exception, extra):
    options |= extra
    handler, run = signal.getsignal(number), get_run(options)
    with pytest.raises(exception):
        train(**options, callbacks=[AfterStep(2, lambda: signal.raise_signal(number))])
    assert read_saved_step(run) == 3 and signal.getsignal(number) == handler
    assert_same_run(train(resume=run.checkpoint), train(**options, checkname="uninterrupted"))


@pytest.mark.parametrize(
    ("number", "exception"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_in_the_last_validation_is_raised_after_the_run_is_saved(options, number, exception):
    class Interrupter(Callback):
        def on_validation_end(self, row):
            signal.raise_signal(number)

    options |= {"epochs": 1}
    with pytest.raises(exception):
        train(**options, callbacks=[Interrupter()])
    assert_same_run(get_run(options), train(**options, checkname="uninterrupted"))


def test_a_long_epoch_has_checkpoints_within_it(options, monkeypatch):
    saved_steps = []

    class CheckpointReader(Callback):
        def on_checkpoint(self, state):
            saved_steps.append(read_saved_step(get_run(options)))

    monkeypatch.setattr(clock, "CHECKPOINT_INTERVAL_SECONDS", 0)
    train(**options | {"epochs": 1}, batch_size=3, val=False, callbacks=[CheckpointReader()])
    assert saved_steps == [1, 2, 3]


def test_kills_at_random_moments_change_nothing(options):
    options |= {"epochs": KILL_COUNT + 2, "batch_size": 2, "crop_size": 32}
    run, rng = get_run(options), random.Random(0)

    def start_training():
        return start_command(
            "train", options | ({"resume": run.checkpoint} if run.checkpoint.exists() else {})
        )

    def count_rows():
        return run.metrics.read_text().count("\n") if run.metrics.exists() else 0

    for epoch in range(1, KILL_COUNT + 1):
        with start_training() as process:
            # A row precedes the report and the checkpoints. The kill comes before the next row at the latest.
            wait_until(lambda: count_rows() > epoch - 1, process)  # noqa: B023
            deadline = time.monotonic() + rng.uniform(0, 1.5)
            wait_until(lambda: time.monotonic() > deadline or count_rows() > epoch, process)  # noqa: B023
            process.kill()
            assert wait_for_exit(process)[0] == -signal.SIGKILL
    with start_training() as process:
        assert wait_for_exit(process)[0] == 0
    assert_same_run(run, train(**options, checkname="uninterrupted"))
    assert run.report.exists() and not list(run.folder.glob("*partial*"))


def test_a_kill_between_the_two_checkpoints_loses_no_best_model(options):
    run = train(**options | {"epochs": 1})
    run.best.unlink()
    assert read_weights(train(resume=run.checkpoint).best).keys() == read_weights(run.checkpoint).keys()


def test_a_full_disk_leaves_the_last_checkpoint_intact(options):
    run, limits = get_run(options), resource.getrlimit(resource.RLIMIT_FSIZE)
    fill_disk = AfterStep(3, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1])))
    try:
        with pytest.raises(UserError, match=r"Could not write in .*Free some space.*resume="):
            train(**options, callbacks=[fill_disk])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_saved_step(run) == 2 and not list(run.folder.glob("*partial*"))


def test_an_error_in_the_final_validation_loses_no_training(options, tmp_path):
    data = shutil.copytree(options["dataset"], tmp_path / "data")
    options |= {"dataset": str(data), "epochs": 1}
    run, mask = get_run(options), next(data.glob("val*/masks/*"))
    with pytest.raises(UserError, match=mask.name):
        train(**options, callbacks=[AfterStep(1, lambda: mask.rename(tmp_path / "mask"))])
    assert read_saved_step(run) == 2 and run.best.exists()
    (tmp_path / "mask").rename(mask)
    assert_same_run(train(resume=run.checkpoint), train(**options, checkname="uninterrupted"))


def test_an_error_in_the_report_does_not_stop_training(options, monkeypatch, capsys):
    monkeypatch.setattr(report_writer, "write_report", lambda *_, **__: 1 / 0)
    assert read_saved_step(train(**options)) == 4
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("learning_rate", [np.inf, 1e25], ids=["NaN weights", "huge weights"])
@pytest.mark.parametrize("bad_step", [2, 3], ids=["within an epoch", "before validation"])
def test_divergence_stops_with_a_hint_and_keeps_the_last_valid_checkpoint(
    options, monkeypatch, bad_step, learning_rate
):
    monkeypatch.setattr(
        trainer, "compute_learning_rate", lambda _, step, *__: learning_rate if step == bad_step else 0.001
    )
    with pytest.raises(UserError, match=r"diverged.*lower lr"):
        train(**options)
    run = get_run(options)
    assert read_saved_step(run) == 2 and len(run.history) == 1


def test_an_error_in_a_loader_thread_is_raised_after_a_checkpoint(options, monkeypatch):
    load_batch = TrainStep.load_batch

    def fail_at_step_3(self, step):
        if step == 3:
            raise MemoryError("in a loader thread")
        return load_batch(self, step)

    monkeypatch.setattr(TrainStep, "load_batch", fail_at_step_3)
    with pytest.raises(MemoryError, match="loader thread"):
        train(**options)
    assert read_saved_step(get_run(options)) == 3
