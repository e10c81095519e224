"""The one training loop."""

import itertools
import math
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from gluonseg.backends.process_group import ProcessGroup
from gluonseg.runtime.prefetch import prefetch
from gluonseg.training.callbacks.base import Callback, DivergenceError, MetricsRow
from gluonseg.training.config import TrainConfig
from gluonseg.training.optim.schedule import compute_learning_rate
from gluonseg.training.planning.clock import Clock
from gluonseg.training.signals import create_signal_exception, defer_signals
from gluonseg.training.state import TrainerState
from gluonseg.training.step import TrainStep

LOG_INTERVAL_STEPS = 25


class Trainer:
    """Runs steps until the schedule ends, by step count or by the clock, whichever is further on."""

    def __init__(
        self,
        train_step: TrainStep,
        callbacks: Sequence[Callback],
        config: TrainConfig,
        steps_per_epoch: int,
        clock: Clock,
        process_group: ProcessGroup,
        state: TrainerState,
    ) -> None:
        self._train_step, self._callbacks, self._config = train_step, callbacks, config
        self._steps_per_epoch, self._clock, self._process_group = steps_per_epoch, clock, process_group
        self.state = state

    def fit(self) -> None:
        try:
            signal_number = self._run_steps()
        except Exception as error:
            # The weights are intact after an error in data loading, validation or a callback.
            if self.state.output and not isinstance(error, DivergenceError):
                with suppress(Exception):
                    self._notify("on_checkpoint")
                    self._notify("on_interrupt")
            raise
        self._notify("on_train_end")
        if signal_number:
            raise create_signal_exception(signal_number)

    def _run_steps(self) -> int:
        """Return the number of a signal that arrived during the last step or validation, or 0."""
        config, clock = self._config, self._clock
        step_count = config.epochs * self._steps_per_epoch if config.epochs else math.inf
        validation_interval = self._steps_per_epoch * (config.val_every or 1)
        batches = prefetch(self._train_step.load_batch, itertools.count(self.state.step), config.workers or 0)
        with closing(batches), defer_signals() as signals:
            self._notify("on_train_begin")
            while self.state.progress < 1:
                with clock.measure_data_wait():
                    batch = next(batches)
                state = self.state
                learning_rate = compute_learning_rate(
                    config, state.step, state.progress, self._steps_per_epoch
                )
                learning_rate *= math.prod(callback.learning_rate_factor for callback in self._callbacks)
                output, step = self._train_step.run(batch, learning_rate, state.step), state.step + 1

                # All ranks must take the same branches, whatever their own clocks and signals say.
                timed_progress, can_validate, signal_numbers = self._process_group.all_gather(
                    clock.advance(state.progress, step), clock.can_validate, signals[0] if signals else 0
                )
                progress, epoch = (
                    min(max(step / step_count, *timed_progress), 1.0),
                    step / self._steps_per_epoch,
                )
                self.state = TrainerState(
                    step, epoch, progress, clock.run_seconds, learning_rate, state.validated_step, output
                )
                self._notify("on_step_end")
                self._apply_stop_requests()

                is_scheduled = step % validation_interval == 0 and (
                    config.depends_on_validation or all(can_validate)
                )
                if self.state.progress == 1 or is_scheduled:
                    self._validate()
                else:
                    if step % LOG_INTERVAL_STEPS == 0:
                        self._log(self._collect_metrics())
                    if any(signal_numbers) or clock.is_checkpoint_due:
                        with clock.pause():
                            self._notify("on_checkpoint")
                if any(signal_numbers) and self.state.progress < 1:
                    self._process_group.barrier()  # rank 0 is writing the checkpoint
                    self._notify("on_interrupt")
                    raise create_signal_exception(int(max(signal_numbers)))
            if self.state.validated_step < self.state.step:  # resumed after a failed final validation
                self._validate()
            return int(max(self._process_group.all_gather(signals[0] if signals else 0)[0]))

    def _validate(self) -> None:
        with self._clock.pause(is_validation=True):
            scores = {
                name: value for each in self._callbacks for name, value in each.evaluate(self.state).items()
            }
            row = self._collect_metrics() | scores
            self._log(row)
            self.state = replace(self.state, validated_step=self.state.step)
            for callback in self._callbacks:
                callback.on_validation_end(dict(row))
            self._apply_stop_requests()
            self._notify("on_checkpoint")

    def _collect_metrics(self) -> MetricsRow:
        state = self.state
        row = {
            "step": state.step,
            "epoch": round(state.epoch, 3),
            "seconds": round(state.seconds, 1),
            "lr": state.learning_rate,
        }
        return row | {name: value for each in self._callbacks for name, value in each.flush_metrics().items()}

    def _log(self, row: MetricsRow) -> None:
        for callback in self._callbacks:
            callback.on_log(dict(row))

    def _apply_stop_requests(self) -> None:
        if any(self._process_group.all_gather(any(callback.should_stop for callback in self._callbacks))[0]):
            self.state = replace(self.state, progress=1.0)

    def _notify(self, hook_name: str) -> None:
        for callback in self._callbacks:
            getattr(callback, hook_name)(self.state)
