"""Writes the latest checkpoint and the best model."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from gluonseg.backends import Executor
from gluonseg.model_zoo import SegModel, save_model
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.training.callbacks.base import Callback, DivergenceError
from gluonseg.training.callbacks.best_model import BestModelTracker
from gluonseg.training.run import Run
from gluonseg.training.state import TrainerState


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class Checkpointer(Callback):
    """``metadata`` goes into both files, and the state of ``components`` into the checkpoint."""

    def __init__(
        self,
        run: Run,
        model: SegModel,
        executor: Executor,
        tracker: BestModelTracker,
        components: Sequence[Stateful],
        metadata: Mapping[str, Any],
    ) -> None:
        self._run, self._model, self._executor, self._tracker = run, model, executor, tracker
        self._components, self._metadata = components, dict(metadata)
        self.has_saved = False

    def on_train_begin(self, state: TrainerState) -> None:
        if state.step and self._model.info.get("best"):
            self._save_best_model()  # the run may have been killed between writing its two files

    def on_checkpoint(self, state: TrainerState) -> None:
        if not self._executor.are_parameters_finite():
            raise DivergenceError.at_step(state.step)
        self._executor.export_parameters()
        values = {
            name: value for component in self._components for name, value in component.state_dict().items()
        }
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        progress = {name: value for name, value in values.items() if name not in arrays} | state.state_dict()
        is_best = self._tracker.is_best(state.step)
        with self._run.explain_write_errors():
            info = self._metadata | {"progress": progress, "best": is_best}
            save_model(self._model, self._run.checkpoint, info, arrays)
        self.has_saved = True
        if is_best:
            self._save_best_model()

    def on_train_end(self, state: TrainerState) -> None:
        self._run.delete_backup()

    def on_interrupt(self, state: TrainerState) -> None:
        logger.info(
            f"Stopped at step {state.step}. Continue with {format_option('resume', self._run.checkpoint)}"
        )

    def _save_best_model(self) -> None:
        with self._run.explain_write_errors():
            save_model(self._model, self._run.best, self._metadata)
