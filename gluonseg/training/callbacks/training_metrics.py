"""The loss and the mIoU of the training crops."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gluonseg.backends import Backend
from gluonseg.metrics import ConfusionMatrix
from gluonseg.training.callbacks.base import Callback, DivergenceError, MetricsRow
from gluonseg.training.state import TrainerState


class TrainingMetrics(Callback):
    """Averages the steps since the last row. Outputs on a GPU are read only then, so steps never wait."""

    def __init__(self, classes: Sequence[str], backend: Backend) -> None:
        self._backend, self._confusion = backend, ConfusionMatrix(classes)
        self._losses: list[float] = []
        self._unread_states: list[TrainerState] = []

    def on_step_end(self, state: TrainerState) -> None:
        self._unread_states.append(state)
        if not self._backend.devices[0].is_gpu:
            self._read_outputs()

    def flush_metrics(self) -> MetricsRow:
        self._read_outputs()
        metrics = {"train_loss": float(np.mean(self._losses))} if self._losses else {}
        if self._confusion.counts.any():
            metrics["train_miou"] = self._confusion.scores().miou
        self._losses, self._confusion = [], ConfusionMatrix(self._confusion.classes)
        return metrics

    def state_dict(self) -> dict[str, Any]:
        self._read_outputs()
        return {"losses": self._losses, "train_confusion": self._confusion.counts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._losses = list(state["losses"])
        self._confusion.counts += state.get("train_confusion", 0)

    def _read_outputs(self) -> None:
        states, self._unread_states = self._unread_states, []
        for state in states:
            assert state.output
            self._losses.append(state.loss)
            if not math.isfinite(self._losses[-1]):
                raise DivergenceError.at_step(state.step)
            self._confusion.counts += self._backend.to_numpy(state.output.confusion).astype(np.int64)
