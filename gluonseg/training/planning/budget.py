"""The division of ``max_minutes`` between set-up, feature extraction, training and validation."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import psutil

from gluonseg.options import format_option
from gluonseg.runtime.logging import logger

VALIDATION_FRACTION = 0.07
# From this duration a head has spare steps, which are better spent on more features and a wider head.
LONG_RUN_MINUTES = 5
FEATURE_FRACTION, LONG_RUN_FEATURE_FRACTION = 0.45, 0.55
MAX_SETUP_FRACTION = 0.5
MAX_IMPORT_SECONDS = 5  # an older process was doing something else


@dataclass(frozen=True)
class Budget:
    """A time limit of ``minutes`` from ``start_time`` on the monotonic clock, or none."""

    minutes: float | None
    start_time: float
    extra_seconds: float = 0.0

    @property
    def is_limited(self) -> bool:
        return self.minutes is not None

    @property
    def is_long(self) -> bool:
        return (self.minutes or 0) >= LONG_RUN_MINUTES

    @property
    def total_seconds(self) -> float:
        return math.inf if self.minutes is None else 60 * self.minutes

    @property
    def feature_fraction(self) -> float:
        return LONG_RUN_FEATURE_FRACTION if self.is_long else FEATURE_FRACTION

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def remaining_seconds(self) -> float:
        return self.total_seconds + self.extra_seconds - self.elapsed_seconds

    def allocate(self, fraction: float, reserved_seconds: float = 0.0) -> Budget:
        """Return a budget that starts now, with ``fraction`` of what remains beyond ``reserved_seconds``."""
        minutes = (
            fraction * max(self.remaining_seconds - reserved_seconds, 0) / 60 if self.is_limited else None
        )
        return Budget(minutes, time.monotonic())

    def extend_after_setup(self) -> Budget:
        """Return a budget of which the set-up so far has used at most ``MAX_SETUP_FRACTION``."""
        overrun = self.elapsed_seconds - MAX_SETUP_FRACTION * self.total_seconds
        if overrun <= 0:
            return self
        logger.info(
            f"Checking the data and loading the model took {self.elapsed_seconds:.0f} s. To leave half of "
            f"{format_option('max_minutes', self.minutes)} for training, "
            f"the run takes {overrun:.0f} s longer."
        )
        return replace(self, extra_seconds=overrun)


class TimeFractions(NamedTuple):
    """The fraction that each stage before the loop takes of the time that remains at its start."""

    features: float
    teacher: float
    """Training without the unlabelled images, if the model is its own teacher."""
    labeling: float


def get_time_fractions(budget: Budget, has_cache: bool, uses_teacher: bool) -> TimeFractions:
    if not has_cache:
        return TimeFractions(0.0, 0.4, 0.3)
    # The views that a teacher labels need features too.
    return TimeFractions(budget.feature_fraction / (3 if uses_teacher else 1), 0.15, budget.feature_fraction)


def get_process_start_time() -> float:
    """Return this process's start on the monotonic clock, so that imports count towards a time limit."""
    age_seconds = time.time() - psutil.Process().create_time()
    return time.monotonic() - min(max(age_seconds, 0), MAX_IMPORT_SECONDS)
