"""Semantic segmentation on MXNet/Gluon."""

import importlib
from typing import Any

from gluonseg.errors import UserError as UserError
from gluonseg.runtime import startup

__version__ = "0.1.0"

startup.configure_process()

_MODULES = ("data", "inference", "loss", "metrics", "model_zoo", "nn", "report", "training", "utils", "viz")
_NAMES = {"load": "inference", "Segmenter": "inference", "evaluate": "inference", "train": "training"}


def __getattr__(name: str) -> Any:
    # MXNet takes a second to import, which `gluonseg --help` and `gluonseg check` need not wait for.
    if name in _MODULES:
        return importlib.import_module(f"gluonseg.{name}")
    if name in _NAMES:
        return getattr(importlib.import_module(f"gluonseg.{_NAMES[name]}"), name)
    raise AttributeError(f"module 'gluonseg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *_MODULES, *_NAMES])
