"""``train()``: from options and data to a finished run."""

import os
import time
import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from gluonseg.backends.distributed import init_process_group
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.data import Dataset, DatasetSource, open_dataset
from gluonseg.errors import UserError
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.training.assembly import run_training
from gluonseg.training.callbacks.base import Callback
from gluonseg.training.hardware import DEVICE_OPTIONS
from gluonseg.training.initial_state import InitialState, find_initial_state
from gluonseg.training.launch import START_TIME_VARIABLE, LaunchOptions, launch
from gluonseg.training.planning.budget import Budget
from gluonseg.training.recipes import normalize_options
from gluonseg.training.run import Run
from gluonseg.training.sampling.user_transform import Transform
from gluonseg.training.signals import create_signal_exception

IN_MEMORY_NAME = "pairs"
# The options in which the workers of one job may differ.
_MACHINE_OPTIONS = {
    *[
        "dataset",
        "data_root",
        "images",
        "masks",
        "classes",
        "backbone_weights",
        "model_zoo",
        "teacher",
        "unlabeled",
        "resume",
        "runs_dir",
        "workers",
    ],
    *DEVICE_OPTIONS,
}


def train(
    dataset: DatasetSource | None = None,
    *,
    val_dataset: DatasetSource | None = None,
    transform: Transform | None = None,
    callbacks: Sequence[Callback] = (),
    started: float | None = None,
    **options: Any,
) -> Run:
    """Train a model and return its run. The other keywords are the fields of :class:`TrainConfig`.

    Args:
        dataset: a directory, a named data set, a ``Dataset``, or any sequence of (image, mask) pairs.
        val_dataset: the data to validate on, in place of a val split of ``dataset``.
        transform: ``transform(image=, mask=)`` returns a dict with those keys, as in albumentations. It
            replaces the built-in augmentation unless ``augment=True``.
        callbacks: instances of :class:`Callback`.
        started: the ``time.monotonic()`` from which ``max_minutes`` counts, if not from now.
    """
    start_time = float(os.environ.get(START_TIME_VARIABLE, time.monotonic() if started is None else started))
    is_in_memory = not isinstance(dataset, str | os.PathLike | None)
    name = (dataset.name if isinstance(dataset, Dataset) else IN_MEMORY_NAME) if is_in_memory else dataset
    explicit = normalize_options({"dataset": name, **({"augment": False} if transform else {}), **options})
    initial = find_initial_state(explicit)
    config, backend, run = initial.config, initial.backend, Run.from_config(initial.config)
    backend.resolve_dtype(config.dtype)
    if backend.name == "torch" and len(backend.devices) > 1:
        if not (is_in_memory or transform or callbacks or val_dataset is not None):
            _train_in_workers(initial, explicit, start_time)
            return run
        if config.devices or config.ngpus:
            raise UserError(
                "Worker processes cannot receive in-memory data, val_dataset, transform or callbacks. "
                "To use several devices, start this script with torchrun."
            )
    with init_process_group(backend, config.kvstore) as process_group:
        source = dataset if dataset is not None and is_in_memory else config.dataset
        data = open_dataset(source, config, val_dataset=val_dataset)
        logger.info(data.describe_with_problems())
        initial = initial.select_backbone(data)
        _check_workers_agree(process_group, initial, data)
        with run.lock() if process_group.is_main_process else nullcontext():
            if process_group.is_main_process and not (initial.is_resumed or config.overwrite):
                run.check_unused()
            budget = Budget(config.max_minutes, start_time)
            run_training(initial, data, run, budget, process_group, transform, callbacks)
        logger.info(f"Best model: {run.best}\nReport: {run.report}")
    return run


def _train_in_workers(initial: InitialState, explicit: dict[str, Any], start_time: float) -> None:
    """PyTorch takes one process for each device."""
    config = initial.config
    shared = {
        "backend": config.backend,
        "devices": config.devices,
        "ngpus": config.ngpus,
        "dtype": config.dtype,
    }
    options = explicit | normalize_options(shared | {"batch_size": config.batch_size})
    status = launch(LaunchOptions(processes=len(initial.backend.devices)), options, start_time)
    if status > 128:
        raise create_signal_exception(status - 128)
    if status:
        raise UserError(f"A worker process failed with status {status}. Its message is above.")


def _check_workers_agree(process_group: ProcessGroup, initial: InitialState, data: Dataset) -> None:
    """Workers that differ would deadlock, or sum gradients that do not belong together."""
    config, split = initial.config, data.split(initial.config.train_split)
    if config.batch_size < (minimum := process_group.size * config.accumulate):
        raise UserError(
            f"{format_option('batch_size', config.batch_size)} is divided between {process_group.size} "
            "workers "
            f"with {format_option('accumulate', config.accumulate)}, so it must be {minimum} or more."
        )
    shared = {
        format_option(name): value for name, value in asdict(config).items() if name not in _MACHINE_OPTIONS
    }
    shared |= {"checkpoint": initial.trainer_state, "data": (split.names, split.label_map.classes)}
    digests = process_group.all_gather(*(zlib.crc32(repr(value).encode()) for value in shared.values()))
    if differing := [name for name, values in zip(shared, digests, strict=True) if len(set(values)) > 1]:
        raise UserError(
            f"The workers differ in their {', '.join(differing)}. "
            "Give every machine the same options, the same data and the same checkpoint to resume."
        )
