"""Every training option. The flags of ``gluonseg train`` and the keywords of ``train()`` come from here."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from gluonseg.backends import BACKEND_NAMES
from gluonseg.data import DataOptions
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.options import format_arguments, format_option, option

_POSITIVE_OPTIONS = """epochs max_minutes batch_size test_batch_size accumulate lr head_lr_factor cache_gb
val_every early_stop plateau_patience loss_stride"""
_NON_NEGATIVE_OPTIONS = (
    "aux_weight warmup_epochs weight_decay freeze_stages dice iou focal workers seed ngpus"
)
# Each range includes its minimum and excludes its maximum.
_VALID_RANGES = {
    **dict.fromkeys(_POSITIVE_OPTIONS.split(), (math.ulp(0), math.inf, "above 0")),
    **dict.fromkeys(_NON_NEGATIVE_OPTIONS.split(), (0, math.inf, "0 or more")),
    **dict.fromkeys(["base_size", "crop_size"], (32, 8193, "from 32 to 8192")),
    **dict.fromkeys(
        ["hard_fraction", "layer_decay"], (math.ulp(0), math.nextafter(1, 2), "above 0 and at most 1")
    ),
    **dict.fromkeys(["momentum", "color_jitter", "frozen_fraction"], (0, 1, "from 0 to below 1")),
    "rotate": (0, math.nextafter(180, 181), "from 0 to 180"),
}

_model_option = partial(option, group="model")
_run_option = partial(option, group="run")
_sampling_option = partial(option, group="sampling and augmentation")
_optimizer_option = partial(option, group="optimiser")
_loss_option = partial(option, group="loss")
_validation_option = partial(option, group="validation")
_hardware_option = partial(option, group="hardware")


@dataclass(frozen=True)
class TrainConfig(DataOptions):
    """A model's recipe replaces some of these defaults, and explicit options replace the recipe's."""

    dataset: str = _run_option("pascal_voc", "a named data set or a directory")
    train_split: str = _run_option("train", "the split to train on")
    epochs: int | None = _run_option(None, "passes over the data (default: from its size, or --max-minutes)")
    max_minutes: float | None = _run_option(None, "end within this time, with the schedule completed")
    resume: str | None = _run_option(
        None, "continue a run from its own checkpoint, or start a new one from any other"
    )
    checkname: str = _run_option("default", "the run's name")
    runs_dir: str = _run_option("runs", "the directory that contains runs")
    overwrite: bool = _run_option(False, "replace an earlier run of the same name")
    unlabeled: str | None = _run_option(None, "a directory of images without masks, to learn from too")
    teacher: str | None = _run_option(
        None,
        "a zoo name, run or checkpoint whose confident labels are learnt too (default: this model's own)",
    )
    seed: int = _run_option(0, "seeds the weights, the order of samples and the augmentation")

    model: str = _model_option(
        "detail",
        "detail, realtime, fcn, psp, deeplab, deeplabplus, unet, segnet, segformer, deconv, fcn8s...",
    )
    backbone: str | None = _model_option(
        None, "such as resnet50, dinov2_small or tiny (default: the model's own; for detail, by the data)"
    )
    output_stride: int | None = _model_option(None, "8, 16 or 32: the stride of a ResNet's last feature map")
    pretrained_base: bool = _model_option(True, "start the backbone from pretrained weights")
    backbone_weights: str | None = _model_option(
        None, "a hub id, directory or file to take the backbone's weights from"
    )
    model_zoo: str | None = _model_option(
        None, "start from this pretrained model: a zoo name, hub id, file or directory"
    )
    freeze_backbone: bool = _model_option(False, "train only the heads; a CPU computes the features once")
    frozen_fraction: float = _model_option(
        0.0, "first train only the heads, for this fraction of --max-minutes or of --epochs"
    )
    freeze_stages: int = _model_option(0, "do not train this many of the backbone's first stages")
    freeze_bn: bool = _model_option(False, "keep the backbone's BatchNorm statistics")

    batch_size: int = _sampling_option(4, "crops in a step, over all devices")
    accumulate: int = _sampling_option(1, "split each batch into this many micro-batches, to save memory")
    base_size: int | None = _sampling_option(
        None, "the long side that images are scaled to (default: from the masks)"
    )
    crop_size: int | None = _sampling_option(None, "the side of training crops (default: from the images)")
    augment: bool = _sampling_option(True, "by default flip, scale, rotate and blur at random")
    hflip: bool | None = _sampling_option(None, "flip horizontally at random (default: as --augment)")
    vflip: bool = _sampling_option(False, "flip vertically at random")
    rot90: bool | None = _sampling_option(
        None,
        "rotate by random multiples of 90 degrees (default: for georeferenced images and --backbone tiny)",
    )
    rotate: float | None = _sampling_option(
        None, "the largest random rotation in degrees (default: 10 or less, by the recipe)"
    )
    scale_range: tuple[float, ...] = _sampling_option(
        (), "the smallest and largest random scale (default: 0.5 2 or narrower, by the recipe)"
    )
    color_jitter: float | None = _sampling_option(
        None, "the largest random relative change of brightness, contrast and saturation"
    )

    optimizer: str = _optimizer_option(
        "sgd", "the optimiser", ("sgd", "nag", "adam", "adamw", "rmsprop", "muon")
    )
    lr: float | None = _optimizer_option(
        None, "the backbone's learning rate (default: the recipe's or the optimiser's)"
    )
    head_lr_factor: float = _optimizer_option(10.0, "heads learn at this multiple of --lr")
    layer_decay: float = _optimizer_option(
        1.0, "each backbone stage learns at this multiple of the next one's rate"
    )
    momentum: float = _optimizer_option(0.9, "for sgd, nag and muon")
    weight_decay: float | None = _optimizer_option(
        None, "(default: 1e-4 for sgd and nag, 0.01 for adamw and muon, else 0)"
    )
    bias_decay: bool = _optimizer_option(
        True, "apply weight decay to biases and normalisation layers too (adamw and muon never do)"
    )
    schedule: str = _optimizer_option(
        "poly", "how the rate decays", ("poly", "cosine", "plateau", "constant")
    )
    warmup_epochs: float = _optimizer_option(0.0, "raise the rate from zero over this many epochs")
    plateau_patience: int = _optimizer_option(
        5, "for plateau: divide the rate by 10 after this many validations without improvement"
    )

    aux: bool = _loss_option(False, "train an auxiliary head too")
    aux_weight: float = _loss_option(0.5, "the weight of its loss")
    class_weights: str | None = _loss_option(None, "'auto', or a weight per class such as 1,5,2")
    dice: float = _loss_option(0.0, "the weight of an added Dice loss")
    iou: float = _loss_option(0.0, "the weight of an added loss on the mIoU of recent steps")
    focal: float = _loss_option(0.0, "the exponent of the focal loss, often 2")
    hard_fraction: float = _loss_option(
        1.0, "learn only from this fraction of each image's pixels, the hardest"
    )
    loss_stride: int = _loss_option(
        1, "compute the loss on every Nth row and column, with a new offset each step"
    )

    val: bool = _validation_option(True, "validate while training; without it, no images are held out")
    val_every: int | None = _validation_option(
        None, "epochs between validations (default: 1 with --epochs on a CPU, else a tenth of the run)"
    )
    test_batch_size: int = _validation_option(1, "has no effect: each validation image is scored on its own")
    monitor: str = _validation_option(
        "miou", "the metric for the best model, early stopping and plateau", ("miou", "loss")
    )
    early_stop: int | None = _validation_option(None, "stop after this many validations without improvement")

    backend: str = _hardware_option("auto", "auto is torch if it sees a GPU, else mxnet", BACKEND_NAMES)
    devices: str | None = _hardware_option(
        None, "such as gpu:0,gpu:1 or cpu:0,cpu:1 (default: all GPUs, else the CPU)"
    )
    ngpus: int | None = _hardware_option(None, "use the first N GPUs")
    cuda: bool = _hardware_option(True, "use GPUs if there are any")
    syncbn: bool = _hardware_option(False, "compute BatchNorm's statistics over all devices' samples")
    dtype: str | None = _hardware_option(
        None,
        "the compute type (default: the fastest on a GPU with torch, else float32)",
        ("float32", "float16", "bfloat16"),
    )
    compile: bool | None = _hardware_option(None, "use torch.compile (default: on a GPU, for long runs)")
    workers: int | None = _hardware_option(None, "threads that load data (default: 2, or up to 16 for a GPU)")
    cache_gb: float = _hardware_option(8.0, "the most disk space that a frozen backbone's features may take")
    kvstore: str = _hardware_option(
        "device",
        "where MXNet sums gradients (`gluonseg launch` starts dist_sync)",
        ("device", "local", "dist_sync"),
    )

    def __post_init__(self) -> None:
        for name, (minimum, maximum, description) in _VALID_RANGES.items():
            value = getattr(self, name)
            if value is not None and not minimum <= value < maximum:
                raise UserError(f"{format_option(name)} must be {description}, not {value}.")
        for field in fields(self):
            value, choices = getattr(self, field.name), field.metadata["choices"]
            if choices and value is not None and value not in choices:
                raise create_unknown_name_error(format_option(field.name), value, choices)
        if self.scale_range and not (
            len(self.scale_range) == 2 and 0 < self.scale_range[0] <= self.scale_range[1] <= 16
        ):
            raise UserError(
                f"{self._format('scale_range')} must be a minimum and a maximum, above 0 and at most 16."
            )
        if Path(self.checkname).name != self.checkname or self.checkname in ("", ".."):
            raise UserError(
                f"{self._format('checkname')} must be a plain name. "
                f"{format_option('runs_dir')} sets the directory."
            )
        if not self.val and self.depends_on_validation:
            raise UserError(
                f"{format_option('early_stop')} and {format_option('schedule', 'plateau')} need validation: "
                f"omit {self._format('val')}."
            )
        if self.accumulate > self.batch_size:
            raise UserError(f"{self._format('accumulate')} exceeds {self._format('batch_size')}.")
        if self.syncbn and self.kvstore == "dist_sync":
            raise UserError(
                f"{self._format('syncbn')} cannot span the workers of {self._format('kvstore')}. "
                f"Use {format_option('freeze_bn', True)}, or {format_option('backend', 'torch')}."
            )
        if self.resume and self.model_zoo:
            raise UserError(
                f"{format_option('resume')} and {format_option('model_zoo')} both name initial weights. "
                "Give one."
            )

    @property
    def depends_on_validation(self) -> bool:
        return bool(self.early_stop) or self.schedule == "plateau"

    @property
    def is_full_resolution(self) -> bool:
        """Whether the network learns local appearance from small crops, at the images' own scale."""
        return self.backbone == "tiny"

    @property
    def uses_teacher(self) -> bool:
        return bool(self.teacher or self.unlabeled)

    def get_steps_per_epoch(self, image_count: int) -> int:
        return math.ceil(image_count / self.batch_size)

    def _format(self, name: str) -> str:
        return format_option(name, getattr(self, name))


def format_command_line(explicit_options: Mapping[str, Any]) -> str:
    command = "launch" if explicit_options.get("kvstore") == "dist_sync" else "train"
    return shlex.join(["gluonseg", command, *format_arguments(explicit_options)])
