"""The learning rate as a pure function of progress."""

import math

from gluonseg.training.config import TrainConfig

WARMUP_STEPS = 20  # for adaptive optimisers, whose first updates are otherwise too large


def compute_decay(schedule: str, progress: float, power: float = 0.9) -> float:
    """Return the fraction of the full rate at ``progress``, from 0 to 1."""
    progress = min(progress, 1.0)
    if schedule == "poly":
        return (1 - progress) ** power
    if schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    return 1.0


def compute_learning_rate(config: TrainConfig, step: int, progress: float, steps_per_epoch: int) -> float:
    """Return the backbone's rate after ``step`` completed steps."""
    assert config.lr
    warmup_steps = config.warmup_epochs * steps_per_epoch
    if not warmup_steps and config.optimizer not in ("sgd", "nag"):
        warmup_steps = min(WARMUP_STEPS, (config.epochs or math.inf) * steps_per_epoch / 10)
    warmup_factor = min((step + 1) / warmup_steps, 1) if warmup_steps else 1
    return config.lr * warmup_factor * compute_decay(config.schedule, progress)
