"""The hooks of the training loop."""

from collections.abc import Mapping
from typing import Any

from gluonseg.errors import UserError
from gluonseg.options import format_option
from gluonseg.training.state import TrainerState

type MetricsRow = dict[str, float]


class Callback:
    """Override any hook, and pass instances to ``train(callbacks=[...])``."""

    should_stop: bool = False
    """Set it in a hook to end the run, with a final validation and checkpoint."""
    learning_rate_factor: float = 1.0
    """Multiplies the scheduled learning rate."""

    def on_train_begin(self, state: TrainerState) -> None:
        """Called before the first step, also on resuming."""

    def on_step_end(self, state: TrainerState) -> None:
        """Called after each update of the weights."""

    def flush_metrics(self) -> MetricsRow:
        """Return values to add to the next row of ``metrics.jsonl``."""
        return {}

    def evaluate(self, state: TrainerState) -> MetricsRow:
        """Return values to add to a validation's row of ``metrics.jsonl``."""
        return {}

    def on_log(self, row: MetricsRow) -> None:
        """Called with every row of ``metrics.jsonl``."""

    def on_validation_end(self, row: MetricsRow) -> None:
        """Called with each validation's row of ``metrics.jsonl``."""

    def on_checkpoint(self, state: TrainerState) -> None:
        """Called when a checkpoint is due."""

    def on_interrupt(self, state: TrainerState) -> None:
        """Called after the last checkpoint of a run that a signal or an error has stopped."""

    def on_train_end(self, state: TrainerState) -> None:
        """Called when the run is complete."""

    def state_dict(self) -> dict[str, Any]:
        """Return NumPy arrays and JSON values for the checkpoint, under names that are unique to it."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore from the merged state of all callbacks, when a run is resumed."""


class DivergenceError(UserError):
    @classmethod
    def at_step(cls, step: int) -> DivergenceError:
        return cls(
            f"Training diverged at step {step}: the loss or the weights are NaN or infinite. The last valid "
            f"checkpoint, if there is one, is kept. Try a lower {format_option('lr')}, "
            f"or {format_option('warmup_epochs', 1)}."
        )
