"""Training: one config, one loop with callbacks, and the run directory that they write."""

from gluonseg.training.callbacks.base import Callback
from gluonseg.training.config import TrainConfig
from gluonseg.training.run import Run
from gluonseg.training.session import train
from gluonseg.training.state import TrainerState

__all__ = ["Callback", "Run", "TrainConfig", "TrainerState", "train"]
