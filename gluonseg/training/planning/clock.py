"""Measures the loop's time, and derives from it the schedule's progress and the pauses that fit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gluonseg.training.planning.budget import Budget

CHECKPOINT_INTERVAL_SECONDS = 180
MAX_PAUSE_FRACTION = 0.05  # of a timed run, for the validations before the last
MIN_VALIDATION_INTERVAL_SECONDS = 5
MIN_TIMED_STEPS = 10  # fewer would deliver an untrained model


class Clock:
    """``reserved_seconds`` is the estimate for the final validation and checkpoint, until one is measured.

    ``get_cached_seconds`` returns the total time spent on work that later validations will not repeat.
    """

    def __init__(
        self,
        budget: Budget,
        reserved_seconds: float = 0.0,
        previous_seconds: float = 0.0,
        get_cached_seconds: Callable[[], float] = lambda: 0.0,
    ) -> None:
        self._budget, self._reserved_seconds, self._previous_seconds = (
            budget,
            reserved_seconds,
            previous_seconds,
        )
        self._get_cached_seconds = get_cached_seconds
        self._start_time = self._checkpoint_time = self._step_time = time.monotonic()
        self._data_wait_seconds = self._validation_seconds = 0.0

    @property
    def run_seconds(self) -> float:
        return self._previous_seconds + self._budget.elapsed_seconds

    @property
    def training_seconds_left(self) -> float:
        return self._budget.remaining_seconds - self._reserved_seconds

    @property
    def data_wait_fraction(self) -> float:
        return self._data_wait_seconds / (time.monotonic() - self._start_time)

    @property
    def is_checkpoint_due(self) -> bool:
        return self._step_time - self._checkpoint_time > CHECKPOINT_INTERVAL_SECONDS

    @property
    def can_validate(self) -> bool:
        """Whether the time limit allows a validation before the last one now."""
        return not self._budget.is_limited or (
            self._validation_seconds <= MAX_PAUSE_FRACTION * (self._step_time - self._start_time)
            and self.training_seconds_left > 3 * self._reserved_seconds
            and self._step_time - self._checkpoint_time > MIN_VALIDATION_INTERVAL_SECONDS
        )

    def advance(self, progress: float, step: int) -> float:
        """Return the progress that is due after ``step``, given the ``progress`` before it."""
        now, seconds_left = time.monotonic(), self.training_seconds_left
        step_seconds, self._step_time = now - self._step_time, now
        due = progress + (1 - progress) * step_seconds / seconds_left if seconds_left > step_seconds else 1.0
        return min(due, step / MIN_TIMED_STEPS)

    @contextmanager
    def measure_data_wait(self) -> Iterator[None]:
        start_time = time.monotonic()
        yield
        self._data_wait_seconds += time.monotonic() - start_time

    @contextmanager
    def pause(self, is_validation: bool = False) -> Iterator[None]:
        """Exclude a block that writes a checkpoint from the duration of the next step."""
        cached_seconds = self._get_cached_seconds()
        yield
        self._checkpoint_time = time.monotonic()
        if is_validation:
            one_time_seconds = self._get_cached_seconds() - cached_seconds
            self._reserved_seconds = self._checkpoint_time - self._step_time - one_time_seconds
            self._validation_seconds += self._reserved_seconds
        self._step_time = self._checkpoint_time
