"""The position of a run in its schedule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gluonseg.backends.base import StepOutput


@dataclass(frozen=True)
class TrainerState:
    """The state after the latest step, as callbacks receive it."""

    step: int = 0
    """The number of completed steps."""
    epoch: float = 0.0
    """The number of completed epochs."""
    progress: float = 0.0
    """The completed fraction of the schedule."""
    seconds: float = 0.0
    """The run's duration, including the time before a resume."""
    learning_rate: float = 0.0
    """The backbone's rate in the latest step."""
    validated_step: int = 0
    output: StepOutput | None = None

    @property
    def loss(self) -> float:
        """The latest step's loss. Reading it waits for the device."""
        assert self.output
        return float(self.output.loss.sum())

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "done": self.progress,
            "seconds": self.seconds,
            "lr": self.learning_rate,
            "validated_step": self.validated_step,
        }

    @classmethod
    def from_state_dict(cls, stored: Mapping[str, Any], steps_per_epoch: int) -> TrainerState:
        step = int(stored["step"])
        return cls(
            step,
            step / steps_per_epoch,
            float(stored["done"]),
            float(stored["seconds"]),
            stored.get("lr", 0.0),
            stored.get("validated_step", step),
        )
