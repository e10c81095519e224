"""What a run starts from: its own checkpoint, other weights, or a pretrained backbone."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import mxnet as mx

from gluonseg.backends import Backend
from gluonseg.data import Dataset
from gluonseg.errors import UserError
from gluonseg.metrics import percent
from gluonseg.model_zoo import SegModel, Spec, build_model, load_model, transfer_weights
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.training.config import TrainConfig
from gluonseg.training.hardware import DEVICE_OPTIONS, select_training_backend
from gluonseg.training.planning.band_projection import compute_band_projection
from gluonseg.training.planning.budget import LONG_RUN_MINUTES
from gluonseg.training.planning.locality import measure_locality
from gluonseg.training.planning.planner import is_accelerated
from gluonseg.training.recipes import SPARSE_LABEL_OPTIONS, normalize_options, resolve_config
from gluonseg.training.run import Run
from gluonseg.training.state import TrainerState
from gluonseg.weights.checkpoint import read_checkpoint

# A run's step count and optimiser state are meaningless once one of these changes.
_IMMUTABLE_OPTIONS = """backbone aux output_stride optimizer batch_size train_split val_fraction split_seed
group_similar monitor base_size bands"""
_LOCATION_OPTIONS = {"runs_dir", "dataset", "model", "checkname"}
_HARDWARE_OPTIONS = {*DEVICE_OPTIONS, "dtype", "compile", "kvstore"}
_ONE_TIME_OPTIONS = ("resume", "model_zoo", "overwrite")
# Values that suit DINOv2 would not suit the tiny backbone, which needs many more steps at a higher rate.
_BACKBONE_OPTIONS = """backbone backbone_weights pretrained_base output_stride aux epochs optimizer lr
head_lr_factor layer_decay freeze_backbone frozen_fraction freeze_stages freeze_bn crop_size batch_size
accumulate early_stop schedule"""
WIDE_HEAD_WIDTH = 192


@dataclass(frozen=True)
class InitialState:
    """``source`` is the model to start from, if any. ``is_resumed`` means that its own run continues."""

    config: TrainConfig
    explicit_options: dict[str, Any]
    backend: Backend
    source: SegModel | None = None
    is_resumed: bool = False
    trainer_state: TrainerState = field(default_factory=TrainerState)

    @property
    def source_info(self) -> Mapping[str, Any]:
        return self.source.info if self.source else {}

    def has_classifier_for(self, model: SegModel) -> bool:
        """Return whether ``model`` receives a trained head for its own classes."""
        source = self.source
        return bool(
            source and source.spec.model == model.spec.model and list(source.classes) == list(model.classes)
        )

    def read_component_state(self) -> dict[str, Any]:
        """Return the merged ``state_dict`` values of a resumed run's executor, objective and callbacks."""
        assert self.config.resume
        return read_checkpoint(self.config.resume).state | self.source_info["progress"]

    def select_backbone(self, dataset: Dataset) -> InitialState:
        """Return the state with the tiny backbone, if the options allow it and the data favours it."""
        options = self.explicit_options
        if self.source or self.config.model != "detail" or is_accelerated(self.backend):
            return self
        if options.keys() & _BACKBONE_OPTIONS.split():
            return self
        locality = measure_locality(dataset.split(self.config.train_split))
        if not locality.favors_full_resolution:
            return self
        logger.info(
            f"The labels follow local detail: a pixel classifier scores {percent(locality.pixel_miou)} mIoU. "
            f"For pretrained features instead, pass {format_option('backbone', self.config.backbone)}."
        )
        sparse_options = SPARSE_LABEL_OPTIONS if locality.patch_miou is None else {}
        return replace(
            self, config=resolve_config(sparse_options | options | {"model": "detail", "backbone": "tiny"})
        )

    def create_model(self, dataset: Dataset) -> SegModel:
        config = self.config
        assert config.backbone
        if self.source and self.is_resumed:
            self._check_unchanged(dataset, self.source)
            logger.info(f"Continuing the run at step {self.trainer_state.step}.")
            return self.source
        mx.random.seed(config.seed % 2**31)
        spec = Spec(config.model, config.backbone, dataset.label_map, config.aux, config.output_stride)
        if config.model == "detail" and not config.is_full_resolution:
            has_spare_time = (config.max_minutes or 0) >= LONG_RUN_MINUTES or is_accelerated(self.backend)
            head_width = WIDE_HEAD_WIDTH if has_spare_time else None
            spec = replace(
                spec, head_width=head_width, feature_depths=spec.backbone_info.preferred_feature_depths
            )
        if self.source and (self.source.spec.model, self.source.spec.backbone) == (spec.model, spec.backbone):
            spec = replace(
                self.source.spec.upgrade_conventions(),
                label_map=spec.label_map,
                aux=spec.aux,
                output_stride=spec.output_stride or self.source.spec.output_stride,
            )
        preprocessing = spec.preprocessing.with_band_statistics(
            dataset.band_statistics, dataset.options.bands
        )
        spec = replace(spec, preprocessing=preprocessing)
        if self.source is None:
            pretrained_base = config.pretrained_base and (config.backbone_weights or True)
            band_mixing = None
            if (
                spec.band_count > 3
                and pretrained_base
                and (config.backbone_weights or spec.backbone_info.weights)
            ):
                band_mixing = compute_band_projection(dataset.split(config.train_split), preprocessing)
            return build_model(spec, pretrained_base, band_mixing=band_mixing)
        model = build_model(spec, pretrained_base=False)
        summary = transfer_weights(self.source, model)
        logger.info(f"Starting a new run from {config.resume or config.model_zoo}. {summary}")
        return model

    def _check_unchanged(self, dataset: Dataset, model: SegModel) -> None:
        stored, current = model.spec.label_map, dataset.label_map
        if not stored.named:  # a later release may find names for the same classes
            stored = replace(stored, classes=current.classes, palette=current.palette, named=current.named)
        if stored.to_dict() != current.to_dict():
            change = "The classes"
        elif model.info.get("images") != len(dataset.split(self.config.train_split)):
            change = "The number of images"
        else:
            return
        raise UserError(
            f"{change} of {self.config.dataset} changed since this run. "
            "To start another run from its weights, "
            f"give a new {format_option('checkname')}."
        )


def find_initial_state(explicit: dict[str, Any]) -> InitialState:
    weights = explicit.get("resume") or explicit.get("model_zoo")
    source = load_model(weights) if weights else None
    if source and source.spec.backbone == f"{explicit.get('backbone')}_v1s":  # GluonCV omits the suffix
        explicit = explicit | {"backbone": source.spec.backbone}
    is_checkpoint = source and "resume" in explicit and "progress" in source.info
    if source and is_checkpoint and (resumed := _resume_own_run(explicit, source)):
        return resumed
    backend = select_training_backend(explicit)
    inherited = {"model": source.spec.model, "backbone": source.spec.backbone} if source else {}
    gpu_count = len(backend.devices) if is_accelerated(backend) else 0
    return InitialState(resolve_config(inherited | explicit, gpu_count), explicit, backend, source)


def _resume_own_run(explicit: dict[str, Any], source: SegModel) -> InitialState | None:
    """Return None if the checkpoint is not the one of the run that ``explicit`` names."""
    try:
        # A run from before group_similar existed held out its images without grouping.
        stored = TrainConfig(**normalize_options({"group_similar": False, **source.info["config"]}))
        earlier_options, steps_per_epoch = (
            normalize_options(source.info["given"]),
            source.info["steps_per_epoch"],
        )
        state = TrainerState.from_state_dict(source.info["progress"], steps_per_epoch)
    except (KeyError, TypeError) as error:
        raise UserError(f"The training state in {explicit['resume']} is invalid: {error!r}.") from None
    path = Path(explicit["resume"]).resolve()
    # The run may have been moved, or be continued from another working directory.
    location: dict[str, Any] = {"runs_dir": str(path.parents[3])} if len(path.parents) > 3 else {}
    location |= {name: explicit[name] for name in _LOCATION_OPTIONS & explicit.keys()}
    if Run.from_config(replace(stored, **location)).checkpoint.resolve() != path:
        return None
    # An option that selects devices replaces all the stored hardware options.
    reset_names = {"model_zoo", "overwrite", *(_HARDWARE_OPTIONS if explicit.keys() & DEVICE_OPTIONS else ())}
    config = replace(
        stored, **{name: getattr(TrainConfig, name) for name in reset_names} | location | explicit
    )
    for name in _IMMUTABLE_OPTIONS.split():
        if getattr(config, name) != getattr(stored, name):
            raise UserError(
                f"This run has {format_option(name, getattr(stored, name))}, "
                "which cannot change on resuming. "
                f"To start another run from its weights, give a new {format_option('checkname')}."
            )
    if config.epochs and config.epochs != stored.epochs:
        state = replace(state, progress=min(state.step / (config.epochs * steps_per_epoch), 1.0))
    merged = {name: value for name, value in earlier_options.items() if name not in reset_names} | explicit
    merged = {name: value for name, value in merged.items() if name not in _ONE_TIME_OPTIONS}
    return InitialState(config, merged, select_training_backend(asdict(config)), source, True, state)
