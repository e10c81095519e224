"""Writes ``metrics.jsonl`` and TensorBoard's events."""

import json
from collections.abc import Mapping
from typing import Any

from gluonseg.data import LabelMap
from gluonseg.files import write_atomically
from gluonseg.report import TensorBoardWriter
from gluonseg.training.callbacks.base import Callback, MetricsRow
from gluonseg.training.callbacks.validator import Validator
from gluonseg.training.run import Run
from gluonseg.training.state import TrainerState


class MetricsLogger(Callback):
    def __init__(self, run: Run, label_map: LabelMap, validator: Validator | None) -> None:
        self._run, self._label_map, self._validator = run, label_map, validator
        self.history: list[MetricsRow] = []
        self._tensorboard: Any = None

    def on_train_begin(self, state: TrainerState) -> None:
        """Drop the rows that were logged after the checkpoint, whose steps will be repeated."""
        with self._run.explain_write_errors():
            with write_atomically(self._run.metrics) as partial:
                partial.write_text("".join(json.dumps(row) + "\n" for row in self.history))
            self._tensorboard = TensorBoardWriter(self._run.tensorboard, state.step)

    def on_log(self, row: MetricsRow) -> None:
        self.history.append(row)
        with self._run.explain_write_errors():
            with self._run.metrics.open("a") as file:
                file.write(json.dumps(row) + "\n")
            self._tensorboard.write_scalars(row)

    def on_validation_end(self, row: MetricsRow) -> None:
        if self._validator and self._validator.evaluation:
            with self._run.explain_write_errors():
                self._tensorboard.write_examples(
                    int(row["step"]), self._validator.evaluation.examples, self._label_map
                )

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.history = list(state["history"])

    def close(self) -> None:
        if self._tensorboard:
            with self._run.explain_write_errors():
                self._tensorboard.close()
