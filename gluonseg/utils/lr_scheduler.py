"""Learning-rate schedulers for a Gluon ``Trainer``, with GluonCV's signatures."""

from collections.abc import Sequence

from mxnet import lr_scheduler

from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.training.optim.schedule import compute_decay

_MODES = ("constant", "step", "linear", "poly", "cosine")


class LRScheduler(lr_scheduler.LRScheduler):
    """Decays from ``base_lr`` to ``target_lr`` over ``niters`` steps that start at step ``offset``.

    ``nepochs * iters_per_epoch``, if positive, replaces ``niters``. Mode "step" multiplies the rate by
    ``step_factor`` at each of ``step_iter`` or ``step_epoch``, and ignores ``target_lr``.
    """

    def __init__(
        self,
        mode: str,
        base_lr: float = 0.1,
        target_lr: float = 0,
        niters: int = 0,
        nepochs: int = 0,
        iters_per_epoch: int = 0,
        offset: int = 0,
        power: float = 2,
        step_iter: Sequence[int] | None = None,
        step_epoch: Sequence[int] | None = None,
        step_factor: float = 0.1,
    ) -> None:
        super().__init__(base_lr)
        if mode not in _MODES:
            raise create_unknown_name_error("mode", mode, _MODES)
        milestones = [epoch * iters_per_epoch for epoch in step_epoch or () if iters_per_epoch] or step_iter
        if mode == "step" and milestones is None:
            raise UserError("mode='step' needs step_iter, or step_epoch and iters_per_epoch.")
        self.mode, self.target_lr, self.offset, self.power = mode, target_lr, offset, power
        self.niters = nepochs * iters_per_epoch or niters
        self.milestones, self.step_factor = milestones or (), step_factor
        self.learning_rate = base_lr

    def update(self, num_update: int) -> None:
        """Set ``learning_rate`` to the rate of step ``num_update``."""
        last_step = max(self.niters - 1, 0)
        step = min(max(num_update - self.offset, 0), last_step)
        if self.mode == "step":
            milestone_count = sum(milestone <= step for milestone in self.milestones)
            self.learning_rate = self.base_lr * self.step_factor**milestone_count
        else:
            schedule, power = ("poly", 1.0) if self.mode == "linear" else (self.mode, self.power)
            decay = compute_decay(schedule, step / max(last_step, 1), power)
            self.learning_rate = self.target_lr + (self.base_lr - self.target_lr) * decay

    def __call__(self, num_update: int) -> float:
        if self.niters < 1 and self.mode != "constant":
            raise UserError(f"mode={self.mode!r} needs a positive niters, or nepochs and iters_per_epoch.")
        self.update(num_update)
        return self.learning_rate


class LRSequential(lr_scheduler.LRScheduler):
    """Runs each of ``schedulers`` for its ``niters`` steps, in order."""

    def __init__(self, schedulers: Sequence[LRScheduler]) -> None:
        super().__init__()
        self.schedulers: list[LRScheduler] = []
        self.learning_rate = 0.0
        for scheduler in schedulers:
            self.add(scheduler)

    def add(self, scheduler: LRScheduler) -> None:
        scheduler.offset = sum(previous.niters for previous in self.schedulers)
        self.schedulers.append(scheduler)

    def update(self, num_update: int) -> None:
        """Set ``learning_rate`` to the rate of step ``num_update``."""
        started = [item for item in self.schedulers if item.niters > 0 and item.offset <= num_update]
        self.learning_rate = (started or self.schedulers)[-1](num_update)

    def __call__(self, num_update: int) -> float:
        self.update(num_update)
        return self.learning_rate


class PolyLRScheduler(lr_scheduler.LRScheduler):
    """The poly schedule of GluonCV 0.2, over ``nepochs`` of ``niters`` steps each.

    The step comes from the last call of :meth:`update`, or from the ``Trainer`` if there was none.
    """

    def __init__(self, baselr: float, niters: int, nepochs: int, power: float = 0.9) -> None:
        super().__init__(baselr)
        # Separate from base_lr, which some optimisers overwrite with their default.
        self.baselr, self.niters, self.nepochs, self.power = baselr, niters, nepochs, power
        self._step: int | None = None

    def update(self, i: int, epoch: int) -> None:
        self._step = epoch * self.niters + i

    @property
    def learning_rate(self) -> float:
        return self(0)

    def __call__(self, num_update: int) -> float:
        step = max(num_update - 1, 0) if self._step is None else self._step
        return self.baselr * compute_decay("poly", step / (self.niters * self.nepochs), self.power)
