"""The best validation score, and the callbacks that react when it stops improving."""

from collections.abc import Mapping
from typing import Any

from gluonseg.runtime.logging import logger
from gluonseg.training.callbacks.base import Callback, MetricsRow
from gluonseg.training.state import TrainerState

# On part of a val split or on few images, an earlier model's smaller lead over the final one is mostly noise.
NOISY_MIOU_TOLERANCE, MIN_RELIABLE_IMAGE_COUNT = 0.01, 20
FULL_RESOLUTION_MIOU_TOLERANCE = 0.1  # at its high rate, scores vary by several points until the last steps


class BestModelTracker(Callback):
    """Tracks ``monitor``. The final model is best unless an earlier one leads by ``final_tolerance``."""

    def __init__(self, monitor: str, final_tolerance: float = 0.0) -> None:
        self.monitor, self._final_tolerance, self._is_final = monitor, final_tolerance, False
        self.best_score: float | None = None
        self.best_step: int | None = None
        self.stale_count = 0
        """The number of validations since the best one."""

    def evaluate(self, state: TrainerState) -> MetricsRow:
        self._is_final = state.progress == 1
        return {}

    def on_validation_end(self, row: MetricsRow) -> None:
        score, sign = row.get(f"val_{self.monitor}"), 1 if self.monitor == "miou" else -1
        tolerance = self._final_tolerance if self._is_final else 0
        if score is None or self.best_score is None or sign * score + tolerance > sign * self.best_score:
            self.best_score, self.best_step, self.stale_count = score, int(row["step"]), 0
        else:
            self.stale_count += 1

    def is_best(self, step: int) -> bool:
        """Return whether the model after ``step`` is the one to deliver. Without a score, the latest is."""
        return self.best_score is None or self.best_step == step

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best_score, "best_step": self.best_step, "flat": self.stale_count}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.best_score, self.best_step, self.stale_count = (
            state["best"],
            state.get("best_step"),
            state["flat"],
        )


class EarlyStopping(Callback):
    def __init__(self, tracker: BestModelTracker, max_stale_count: int) -> None:
        self._tracker, self._max_stale_count = tracker, max_stale_count

    def on_validation_end(self, row: MetricsRow) -> None:
        if self._tracker.stale_count >= self._max_stale_count:
            logger.info(
                f"Stopping early: validation {self._tracker.monitor} has not improved in "
                f"{self._tracker.stale_count} validations."
            )
            self.should_stop = True


class ReduceLROnPlateau(Callback):
    """Divides the rate by 10 after every ``interval`` validations without improvement."""

    def __init__(self, tracker: BestModelTracker, interval: int) -> None:
        self._tracker, self._interval, self._reduction_count = tracker, interval, 0

    def on_validation_end(self, row: MetricsRow) -> None:
        if self._tracker.stale_count and self._tracker.stale_count % self._interval == 0:
            self.load_state_dict({"cuts": self._reduction_count + 1})

    def state_dict(self) -> dict[str, Any]:
        return {"cuts": self._reduction_count}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._reduction_count = state.get("cuts", 0)
        self.learning_rate_factor = 0.1**self._reduction_count
