import numpy as np
import pytest

from gluonseg import evaluate, train
from gluonseg.training import Callback, TrainerState
from gluonseg.training.callbacks.best_model import BestModelTracker
from gluonseg.training.callbacks.validator import Validator
from tests.training.support import read_weights


@pytest.fixture
def set_val_losses(monkeypatch):
    def set_losses(*values):
        losses, run_validation = iter(values), Validator.evaluate
        monkeypatch.setattr(
            Validator, "evaluate", lambda *arguments: run_validation(*arguments) | {"val_loss": next(losses)}
        )

    return set_losses


def test_plateau_early_stopping_and_the_best_model_follow_the_monitor(options, set_val_losses, tmp_path):
    set_val_losses(3, 2, 2.5, 2.1, 1, 1, 4, 4, 0)
    best_times = []

    class BestModelWatcher(Callback):
        def on_checkpoint(self, state):
            best_times.append(next(tmp_path.rglob("model_best.params")).stat().st_mtime_ns)

    options |= {"epochs": 20, "batch_size": 8, "crop_size": 32, "lr": 0.01, "freeze_stages": 4}
    run = train(
        **options,
        schedule="plateau",
        plateau_patience=2,
        early_stop=3,
        monitor="loss",
        callbacks=[BestModelWatcher()],
    )
    assert [row["lr"] for row in run.history] == pytest.approx([0.01] * 4 + [0.001] * 3 + [0.0001])
    assert (np.diff(best_times) > 0).tolist() == [True, False, False, True, False, False, False]


def test_the_report_scores_the_delivered_model_also_after_a_resume(options, set_val_losses, reports):
    set_val_losses(1, 2, 3)
    run = train(**options, monitor="loss", schedule="constant", lr=0.02)
    train(resume=run.checkpoint, epochs=3)
    assert not np.array_equal(
        *(read_weights(path)["head.classifier.bias"] for path in (run.best, run.checkpoint))
    )
    expected, latest = (
        evaluate(path, options["dataset"]).confusion.counts for path in (run.best, run.checkpoint)
    )
    assert not np.array_equal(expected, latest)
    for report in reports:
        np.testing.assert_array_equal(report["confusion"].counts, expected)


@pytest.mark.parametrize(
    ("miou", "progress", "tolerance", "expected"),
    [(0.795, 1, 0.01, True), (0.78, 1, 0.01, False), (0.795, 0.9, 0.01, False), (0.795, 1, 0, False)],
)
def test_the_final_model_is_best_within_the_tolerance(miou, progress, tolerance, expected):
    tracker = BestModelTracker("miou", tolerance)
    tracker.load_state_dict({"best": 0.8, "flat": 0})
    tracker.evaluate(TrainerState(step=7, progress=progress))
    tracker.on_validation_end({"step": 7, "val_miou": miou})
    assert tracker.is_best(7) is expected
