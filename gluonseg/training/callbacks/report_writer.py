"""Writes ``report.html``, whose scores are those of the model that the run delivers."""

import math
from collections.abc import Mapping
from typing import Any

from gluonseg.data import LabelMap
from gluonseg.inference import Evaluation
from gluonseg.metrics import BoundaryIoU, ConfusionMatrix
from gluonseg.report import write_report
from gluonseg.runtime.logging import logger
from gluonseg.training.callbacks.base import Callback, MetricsRow
from gluonseg.training.callbacks.best_model import BestModelTracker
from gluonseg.training.callbacks.metrics_logger import MetricsLogger
from gluonseg.training.callbacks.validator import Validator
from gluonseg.training.run import Run
from gluonseg.training.state import TrainerState


class ReportWriter(Callback):
    def __init__(
        self,
        run: Run,
        label_map: LabelMap,
        command: str,
        metadata: Mapping[str, str],
        metrics_logger: MetricsLogger,
        tracker: BestModelTracker,
        validator: Validator | None,
    ) -> None:
        self._run, self._label_map, self._command, self._metadata = run, label_map, command, metadata
        self._metrics_logger, self._tracker, self._validator = metrics_logger, tracker, validator
        self._best: Evaluation | None = None

    def on_validation_end(self, row: MetricsRow) -> None:
        if self._validator and self._validator.evaluation and self._tracker.is_best(int(row["step"])):
            self._best = self._validator.evaluation

    def on_checkpoint(self, state: TrainerState) -> None:
        metadata = {
            **self._metadata,
            "Progress": f"{state.progress:.0%} of the schedule in {state.seconds:.0f} s",
        }
        if self._best:
            metadata["Scores"] = f"{self._run.best.name}, from step {self._tracker.best_step}"
        try:
            write_report(
                self._run.report,
                title="/".join(self._run.folder.parts[-3:]),
                label_map=self._label_map,
                command=self._command,
                history=self._metrics_logger.history,
                confusion=self._best.confusion if self._best else None,
                boundary=self._best.boundary if self._best else None,
                examples=self._best.examples if self._best else None,
                facts=metadata,
            )
        except Exception as error:  # the checkpoint that follows matters more
            logger.warning(f"Could not write {self._run.report}: {error!r}")

    def state_dict(self) -> dict[str, Any]:
        if not (self._best and self._best.boundary):
            return {}
        return {"best_confusion": self._best.confusion.counts, "best_boundary": self._best.boundary.counts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "best_confusion" in state:
            confusion, boundary = (
                ConfusionMatrix(self._label_map.classes),
                BoundaryIoU(len(self._label_map.classes)),
            )
            confusion.counts += state["best_confusion"]
            boundary.counts += state["best_boundary"]
            self._best = Evaluation(confusion, math.nan, boundary=boundary)
