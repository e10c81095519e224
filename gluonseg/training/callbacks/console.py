"""The progress bar, and a log line for each validation."""

from rich.progress import Progress

from gluonseg.metrics import percent
from gluonseg.runtime.logging import logger
from gluonseg.training.callbacks.base import Callback, MetricsRow
from gluonseg.training.state import TrainerState


class ProgressDisplay(Callback):
    def __init__(self, bar: Progress) -> None:
        self._bar, self._task, self._loss_text = bar, bar.add_task("Training", total=1), ""

    def on_step_end(self, state: TrainerState) -> None:
        description = f"epoch {state.epoch:.1f}{self._loss_text}"
        self._bar.update(self._task, completed=state.progress, description=description)

    def on_log(self, row: MetricsRow) -> None:
        self._loss_text = f", loss {row['train_loss']:.4f}" if "train_loss" in row else ""


class ConsoleLogger(ProgressDisplay):
    def on_validation_end(self, row: MetricsRow) -> None:
        line = f"epoch {row['epoch']:.4g}, step {row['step']}, {row['seconds']:.0f} s{self._loss_text}"
        if "val_miou" in row:
            line += f", val loss {row['val_loss']:.4f}, val mIoU {percent(row['val_miou'])}"
        logger.info(line)
