"""The decisions that precede a run's first step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gluonseg.backends import Backend
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.data import Dataset, Split, merge_fingerprints
from gluonseg.data.unlabeled import create_unlabeled_split, open_unlabeled
from gluonseg.errors import UserError
from gluonseg.inference.scale_selection import describe_training_sizes
from gluonseg.model_zoo import SegModel, Spec
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.training.config import TrainConfig
from gluonseg.training.planning import planner
from gluonseg.training.planning.budget import VALIDATION_FRACTION, Budget
from gluonseg.training.planning.validation_subset import ValidationSubset, select_validation_subset

CHECKPOINT_SECONDS = 1.0


@dataclass(frozen=True)
class Plan:
    """``config`` and ``spec`` are complete. ``data_info`` is for ``model.info``."""

    config: TrainConfig
    spec: Spec
    budget: Budget
    train_split: Split
    teacher_split: Split | None
    """The images for a teacher to label."""
    validation_subset: ValidationSubset | None
    data_info: dict[str, Any]

    @property
    def steps_per_epoch(self) -> int:
        return self.config.get_steps_per_epoch(len(self.train_split))

    @property
    def reserved_seconds(self) -> float:
        """The estimated time of the final validation and checkpoint."""
        return CHECKPOINT_SECONDS + (self.validation_subset.expected_seconds if self.validation_subset else 0)


def create_plan(
    model: SegModel,
    data: Dataset,
    config: TrainConfig,
    budget: Budget,
    backend: Backend,
    process_group: ProcessGroup,
    source_infos: Sequence[Mapping[str, Any]],
    keep_scale: bool,
) -> Plan:
    """``source_infos`` describe the initial weights and the teacher. A resumed run must ``keep_scale``."""
    split, spec = data.split(config.train_split), model.spec
    seconds_per_pixel = planner.measure_seconds_per_pixel(model, backend) if budget.is_limited else 0.0
    budget = budget.extend_after_setup()
    if not keep_scale:
        local_pixels = planner.get_affordable_pixels(config, backend, budget, seconds_per_pixel)
        affordable_pixels = min(
            process_group.all_gather(local_pixels)[0]
        )  # all ranks must agree on the scale
        preprocessing = planner.select_preprocessing(
            spec.preprocessing, config, split, backend, affordable_pixels
        )
        spec = replace(spec, preprocessing=preprocessing)
    config = planner.complete_config(config, spec, split, backend)
    teacher_splits = [split] if config.teacher else []
    if config.unlabeled:
        teacher_splits.append(open_unlabeled(config.unlabeled, data, spec.preprocessing))
    fingerprints = merge_fingerprints(
        *(info.get("training_images") for info in source_infos),
        *(each.get_fingerprints() for each in (split, *teacher_splits)),
    )
    subset = None
    if val_split := _get_val_split(data, config, fingerprints):
        local_split = val_split.subset(range(process_group.rank, len(val_split), process_group.size))
        allowed_seconds = VALIDATION_FRACTION * budget.total_seconds
        subset = select_validation_subset(local_split, spec.preprocessing, allowed_seconds, seconds_per_pixel)
        if subset.is_partial:
            logger.info(
                f"To keep to {format_option('max_minutes')}, validation uses {subset.describe()}. "
                "`gluonseg eval` scores them all."
            )
    data_info = {
        "images": len(split),
        "training_images": fingerprints,
        "training_sizes": describe_training_sizes(split),
    }
    teacher_samples = [sample for each in teacher_splits for sample in each.samples]
    teacher_split = (
        create_unlabeled_split(teacher_samples, split.label_map, spec.preprocessing)
        if teacher_samples
        else None
    )
    return Plan(config, spec, budget, split, teacher_split, subset, data_info)


def _get_val_split(data: Dataset, config: TrainConfig, fingerprints: dict[str, Any]) -> Split | None:
    """Return the val images that neither this run, its initial weights nor its teacher were trained on."""
    if config.val and "val" in data.splits and config.train_split != "trainval":
        val_split = data.splits["val"].exclude_fingerprints(fingerprints)
        if trained_count := len(data.splits["val"]) - len(val_split):
            logger.info(f"Validation leaves out {trained_count} val images that the model is trained on.")
        if val_split:
            return val_split
    if config.depends_on_validation:
        raise UserError("Early stopping and the plateau schedule need a val split that is not trained on.")
    if config.val:
        logger.info("Not validating, as there is no val split apart from the training images.")
    return None
