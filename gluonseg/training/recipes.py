"""The options that each model needs, beyond the defaults, to train well without flags."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from gluonseg.errors import create_unknown_name_error
from gluonseg.model_zoo import get_default_backbone
from gluonseg.training.config import TrainConfig
from gluonseg.training.planning.budget import LONG_RUN_MINUTES

_ADAMW = {"optimizer": "adamw"}
_OVERLAP_LOSS = {"dice": 2.0, "iou": 2.0, "loss_stride": 2}
_REALTIME = {"optimizer": "muon", "lr": 1.5e-3, "head_lr_factor": 6.0, **_OVERLAP_LOSS}
_CLASSIC_FCN = {"optimizer": "adam", "lr": 2e-5, "head_lr_factor": 30.0}

RECIPES: dict[str, dict[str, Any]] = {
    "detail": {"optimizer": "muon", "lr": 1e-3, "freeze_backbone": True, **_OVERLAP_LOSS},
    "detail tiny": {
        "optimizer": "muon",
        "lr": 1.2e-2,
        "head_lr_factor": 1.0,
        "weight_decay": 0.1,
        "iou": 2.0,
        "batch_size": 8,
        "crop_size": 64,
    },
    # The statistics of a small batch ruin a MobileNet's features, so they stay fixed in fine-tuning too.
    "realtime": {**_REALTIME, "freeze_backbone": True, "freeze_bn": True, "batch_size": 8, "loss_stride": 4},
    # The pretrained weights are for another activation, so every layer must adapt.
    "realtime mobilenetv3_large_relu": _REALTIME,
    "fcn32s": _CLASSIC_FCN,
    "fcn16s": _CLASSIC_FCN,
    "fcn8s": _CLASSIC_FCN,
    "deconv": {**_ADAMW, "lr": 6e-4, "head_lr_factor": 3.0},
    # The foreground model. All but the backbone's last stage, conv5_3, is frozen.
    "deconv vgg16": {
        "optimizer": "rmsprop",
        "lr": 5e-4,
        "head_lr_factor": 1.0,
        "batch_size": 1,
        "freeze_stages": 12,
        "schedule": "plateau",
        "monitor": "loss",
        "early_stop": 10,
        "augment": False,
    },
    "unet": _ADAMW,
    "segnet": _ADAMW,
    "segformer": {**_ADAMW, "lr": 6e-5},
}

# These override a recipe whose backbone is frozen by default, when it is trained.
_CPU_FINE_TUNING: dict[str, dict[str, Any]] = {
    "detail": {"freeze_backbone": False, "lr": 2e-5, "head_lr_factor": 100.0},
    "realtime": {
        "freeze_backbone": False,
        "frozen_fraction": 0.25,
        "lr": 4e-5,
        "head_lr_factor": 100.0,
        "batch_size": 4,
        "loss_stride": 2,
    },
}
_GPU_FINE_TUNING = {"freeze_backbone": False, "lr": 1e-4, "head_lr_factor": 50.0, "layer_decay": 0.85}
# Only the pixels around a stroke affect the loss, so smaller crops waste less.
SPARSE_LABEL_OPTIONS: dict[str, Any] = {"crop_size": 32, "batch_size": 16}
GPU_BATCH_SIZE, MIN_BATCH_SIZE_PER_GPU = 16, 4

_OPTIMIZER_DEFAULTS: dict[str, dict[str, Any]] = {
    "sgd": {"lr": 3e-3, "weight_decay": 1e-4},
    "nag": {"lr": 3e-3, "weight_decay": 1e-4},
    "adam": {"lr": 2e-4, "weight_decay": 0},
    "adamw": {"lr": 2e-4, "weight_decay": 1e-2},
    "rmsprop": {"lr": 1e-4, "weight_decay": 0},
    "muon": {"lr": 2e-4, "weight_decay": 1e-2},
}


def normalize_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return keywords as config fields: ``no_val=True`` is ``val=False``, paths are text, None is omitted."""
    field_names = {field.name for field in fields(TrainConfig)}
    options = {}
    for name, value in keywords.items():
        if name.startswith("no_") and name[3:] in field_names:
            name, value = name[3:], not value
        if name not in field_names:
            raise create_unknown_name_error("option", name, field_names)
        if name == "class_weights" and isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        if value is not None:
            options[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}


def resolve_config(explicit: Mapping[str, Any], gpu_count: int = 0) -> TrainConfig:
    """Merge the ``explicit`` options over the model's recipe for ``gpu_count`` GPUs, over the defaults."""
    model = explicit.get("model", "fcn" if explicit.get("backbone", "").startswith("resnet") else "detail")
    backbone = explicit.get("backbone", get_default_backbone(model))
    recipe = dict(RECIPES.get(f"{model} {backbone}", RECIPES.get(model, {})))
    if gpu_count:
        recipe.setdefault("batch_size", max(GPU_BATCH_SIZE, MIN_BATCH_SIZE_PER_GPU * gpu_count))
    if explicit.get("pretrained_base") is False:
        recipe |= {"freeze_backbone": False, "freeze_stages": 0, "freeze_bn": False}
    elif recipe.get("freeze_backbone") and not explicit.get("freeze_backbone"):
        if gpu_count:
            recipe |= _GPU_FINE_TUNING
        elif _should_fine_tune_on_cpu(model, explicit):
            recipe |= _CPU_FINE_TUNING[model]
    if explicit.get("optimizer", recipe.get("optimizer")) != recipe.get("optimizer"):
        recipe.pop("lr", None)
    if explicit.get("val") is False:
        recipe |= {"schedule": "poly", "early_stop": None, "val_fraction": 0.0}
    values = {**recipe, **explicit, "model": model, "backbone": backbone}
    return TrainConfig(**_OPTIMIZER_DEFAULTS.get(values.get("optimizer", "sgd"), {}) | values)


def _should_fine_tune_on_cpu(model: str, explicit: Mapping[str, Any]) -> bool:
    if explicit.keys() & {"freeze_stages", "freeze_backbone"} or explicit.get("frozen_fraction"):
        return True
    # A head on frozen MobileNet features stops improving within minutes. An explicit rate is for that head.
    is_long = explicit.get("max_minutes", 0) >= LONG_RUN_MINUTES
    return model == "realtime" and is_long and not explicit.keys() & {"lr", "head_lr_factor", "optimizer"}
