"""Assembles a run's plan, learner and callbacks."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gluonseg.backends.process_group import ProcessGroup
from gluonseg.data import Dataset
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.runtime.progress import create_progress_bar
from gluonseg.training.callbacks.base import Callback
from gluonseg.training.callbacks.best_model import (
    FULL_RESOLUTION_MIOU_TOLERANCE,
    MIN_RELIABLE_IMAGE_COUNT,
    NOISY_MIOU_TOLERANCE,
    BestModelTracker,
    EarlyStopping,
    ReduceLROnPlateau,
)
from gluonseg.training.callbacks.checkpointer import Checkpointer, Stateful
from gluonseg.training.callbacks.console import ConsoleLogger
from gluonseg.training.callbacks.metrics_logger import MetricsLogger
from gluonseg.training.callbacks.report_writer import ReportWriter
from gluonseg.training.callbacks.training_metrics import TrainingMetrics
from gluonseg.training.callbacks.validator import Validator
from gluonseg.training.config import format_command_line
from gluonseg.training.initial_state import InitialState
from gluonseg.training.learner import Learner
from gluonseg.training.planning.budget import Budget
from gluonseg.training.planning.clock import Clock
from gluonseg.training.planning.plan import Plan, create_plan
from gluonseg.training.run import Run
from gluonseg.training.sampling.array_store import ArrayStore
from gluonseg.training.sampling.teacher import load_teacher
from gluonseg.training.sampling.user_transform import Transform


def run_training(
    initial: InitialState,
    data: Dataset,
    run: Run,
    budget: Budget,
    process_group: ProcessGroup,
    transform: Transform | None,
    user_callbacks: Sequence[Callback],
) -> None:
    backend, state, model = initial.backend, initial.trainer_state, initial.create_model(data)
    hardware = backend.describe() + f", in each of {process_group.size} workers" * (process_group.size > 1)
    dtype = backend.resolve_dtype(initial.config.dtype)
    logger.info(f"Training {model.spec.model} on {model.spec.backbone} in {dtype}, with {hardware}.")
    teacher = load_teacher(initial.config.teacher, model.spec, backend) if initial.config.teacher else None
    source_infos = [initial.source_info, *([teacher.model.info] if teacher else [])]
    plan = create_plan(
        model, data, initial.config, budget, backend, process_group, source_infos, initial.is_resumed
    )
    config, model.spec, model.info = plan.config, plan.spec, model.info | plan.data_info
    with ExitStack() as stack:
        directory = run.folder if process_group.is_main_process else Path(tempfile.gettempdir())
        store = stack.enter_context(closing(ArrayStore(directory, config.cache_gb)))
        learner = Learner(model, plan, backend, process_group, store, transform)
        is_classifier_new = not initial.has_classifier_for(model)
        if config.frozen_fraction and not (config.freeze_backbone or initial.is_resumed):
            learner.pretrain_heads(is_classifier_new)
        if state.progress < 1:
            learner.prepare_samples(teacher, initial.is_resumed, is_classifier_new)

        subset, executor = plan.validation_subset, learner.executor
        validator = Validator(learner.create_segmenter, subset, process_group) if subset else None
        tracker = _create_tracker(plan, process_group)
        callbacks: list[Callback] = [
            TrainingMetrics(model.classes, backend),
            *([validator] if validator else []),
            tracker,
            *([EarlyStopping(tracker, config.early_stop)] if config.early_stop else []),
            *([ReduceLROnPlateau(tracker, config.plateau_patience)] if config.schedule == "plateau" else []),
            ConsoleLogger(stack.enter_context(create_progress_bar())),
        ]
        components: list[Stateful] = [executor, learner.objective, *callbacks, *user_callbacks]
        if process_group.is_main_process:
            writers = _create_writers(
                run, plan, initial.explicit_options, hardware, process_group.size > 1, tracker, validator
            )
            components += writers
            metadata = {
                "given": initial.explicit_options,
                "config": asdict(config),
                "steps_per_epoch": plan.steps_per_epoch,
            }
            checkpointer = Checkpointer(run, model, executor, tracker, components, metadata | plan.data_info)
            # The report precedes the checkpoint, because a complete run would never write it again.
            callbacks += [*writers, checkpointer]
            if not initial.is_resumed:
                stack.enter_context(run.replace_earlier_run(lambda: checkpointer.has_saved))
            stack.callback(writers[0].close)
            run.write_config(config)
        if initial.is_resumed:
            stored_state = initial.read_component_state()
            for component in components:
                component.load_state_dict(stored_state)

        clock = Clock(plan.budget, plan.reserved_seconds, state.seconds, learner.get_cached_seconds)
        learner.fit([*callbacks, *user_callbacks], clock, state, config)
    if state.progress == 1:
        logger.info(f"This run is complete. Raise {format_option('epochs')} to train it further.")
    else:
        logger.info(
            f"Took {budget.elapsed_seconds:.0f} s, with {clock.data_wait_fraction:.1%} of training spent "
            "waiting for data."
        )


def _create_tracker(plan: Plan, process_group: ProcessGroup) -> BestModelTracker:
    config, subset = plan.config, plan.validation_subset
    is_partial, image_counts = process_group.all_gather(
        bool(subset and subset.is_partial), len(subset.split) if subset else 0
    )
    is_noisy = any(is_partial) or sum(image_counts) < MIN_RELIABLE_IMAGE_COUNT
    is_annealed = config.monitor == "miou" and config.schedule in ("poly", "cosine")
    tolerance = FULL_RESOLUTION_MIOU_TOLERANCE if config.is_full_resolution else NOISY_MIOU_TOLERANCE
    return BestModelTracker(config.monitor, tolerance if is_noisy and is_annealed else 0)


def _create_writers(
    run: Run,
    plan: Plan,
    explicit_options: dict[str, Any],
    hardware: str,
    is_distributed: bool,
    tracker: BestModelTracker,
    validator: Validator | None,
) -> tuple[MetricsLogger, ReportWriter]:
    summary = {
        "Model": f"{plan.spec.model} on {plan.spec.backbone}",
        "Devices": hardware,
        "Validation": plan.validation_subset.describe() + " on each worker" * is_distributed
        if plan.validation_subset
        else "none",
    }
    label_map, command = plan.spec.label_map, format_command_line(explicit_options)
    metrics_logger = MetricsLogger(run, label_map, validator)
    return metrics_logger, ReportWriter(run, label_map, command, summary, metrics_logger, tracker, validator)
