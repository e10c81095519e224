"""Resolves what a recipe leaves to the data, the hardware and the time limit."""

import math
import shutil
import time
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from gluonseg.backends import Backend
from gluonseg.data import Split
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError
from gluonseg.graph import VARIABLE, SizedGraph
from gluonseg.model_zoo import SegModel, Spec
from gluonseg.model_zoo.tracing import trace_prediction
from gluonseg.options import format_option
from gluonseg.runtime.cpu import get_usable_core_count, get_usable_memory
from gluonseg.runtime.logging import logger
from gluonseg.training.config import TrainConfig
from gluonseg.training.planning.budget import Budget
from gluonseg.training.planning.dataset_statistics import (
    CPU_SCALE_LIMITS,
    GPU_SCALE_LIMITS,
    does_illumination_vary,
    get_median_size,
    is_georeferenced,
    select_scale,
)

CROP_SIZE, SMALL_CROP_SIZE, GPU_CROP_SIZE, MAX_WHOLE_CROP_SIZE = 320, 224, 448, 1024
# With neither epochs nor max_minutes, a run takes DEFAULT_EPOCHS, within a range of steps.
DEFAULT_EPOCHS, STEP_RANGE, CACHED_STEP_RANGE = 30, (600, math.inf), (800, 6000)
FULL_RESOLUTION_STEP_RANGE = (4000, 20_000)
EARLY_STOPPING_EPOCHS, VALIDATION_COUNT = 100, 10
MAX_UNTIMED_PIXELS = 5e7  # the most that a whole data set is enlarged to
PROBE_SIDE = 336
COLOR_JITTER = 0.2
CPU_WORKER_COUNT, MAX_GPU_WORKER_COUNT = 2, 16
# torch.compile takes about a minute, and saves about a quarter of each step.
MIN_COMPILED_MINUTES, MIN_COMPILED_STEPS = 8, 8000


def is_accelerated(backend: Backend) -> bool:
    """Return whether ``backend`` takes the GPU recipes. MXNet's older cards have too little memory."""
    return backend.name == "torch" and backend.devices[0].is_gpu


def uses_feature_cache(config: TrainConfig, backend: Backend) -> bool:
    """A GPU computes features faster than it would receive them from a cache."""
    return config.freeze_backbone and not is_accelerated(backend)


def measure_seconds_per_pixel(model: SegModel, backend: Backend) -> float:
    predictor = backend.create_predictor(trace_prediction(model), model.named_parameters())
    side = model.spec.preprocessing.round_side(PROBE_SIDE)
    images = backend.from_numpy(np.zeros((1, model.spec.band_count, side, side), np.float32))
    durations = []
    for _ in range(2):
        start_time = time.monotonic()
        backend.to_numpy(predictor(images)[0])
        durations.append(time.monotonic() - start_time)
    return min(durations) / side**2


def get_affordable_pixels(
    config: TrainConfig, backend: Backend, budget: Budget, seconds_per_pixel: float
) -> float:
    """Return the number of pixels to which the whole training split may be enlarged."""
    if config.model == "realtime":  # a larger input would slow its predictions
        return 0
    if is_accelerated(backend):
        return math.inf
    if not config.freeze_backbone:
        return 0
    if not budget.is_limited:
        return MAX_UNTIMED_PIXELS
    return budget.feature_fraction * budget.remaining_seconds / seconds_per_pixel


def select_preprocessing(
    default: Preprocessing, config: TrainConfig, split: Split, backend: Backend, affordable_pixels: float
) -> Preprocessing:
    """Return ``default`` with the scale at which the model receives images, in training and in prediction."""
    if config.base_size:
        return replace(default, resize="long", size=config.base_size)
    if config.is_full_resolution:
        return default
    limits = GPU_SCALE_LIMITS if is_accelerated(backend) else CPU_SCALE_LIMITS
    return select_scale(split, default, affordable_pixels / len(split), limits)


def complete_config(config: TrainConfig, spec: Spec, split: Split, backend: Backend) -> TrainConfig:
    """Return ``config`` with its crop size, augmentation, epochs and validation interval filled in."""
    size = get_median_size(split)
    working_size = spec.preprocessing.get_working_size(*size)
    logger.info(f"An image of {size[1]}x{size[0]} is seen at {working_size[1]}x{working_size[0]}.")
    is_cached = uses_feature_cache(config, backend)
    if is_cached or (config.model == "realtime" and config.augment and not is_accelerated(backend)):
        crop_size = min(SMALL_CROP_SIZE, *working_size)
    elif config.augment:
        crop_size = min(GPU_CROP_SIZE if is_accelerated(backend) else CROP_SIZE, *working_size)
    else:
        crop_size = min(MAX_WHOLE_CROP_SIZE, max(working_size))
    # A crop that ends inside a cell of the coarsest feature map would have its logits squeezed.
    multiple = math.lcm(spec.input_multiple, spec.preprocessing.multiple)
    crop_size = replace(spec.preprocessing, multiple=multiple).round_side(config.crop_size or crop_size)
    config = replace(config, crop_size=crop_size)
    if config.augment and (config.is_full_resolution or is_georeferenced(split)):  # such images have no up
        has_jitter = not config.is_full_resolution or does_illumination_vary(split)
        defaults: dict[str, Any] = {"rot90": True, "color_jitter": COLOR_JITTER * has_jitter}
        config = replace(
            config, **{name: value for name, value in defaults.items() if getattr(config, name) is None}
        )
    if config.depends_on_validation:
        return (
            config if config.epochs or config.max_minutes else replace(config, epochs=EARLY_STOPPING_EPOCHS)
        )
    if not config.epochs and not config.max_minutes:
        steps_per_epoch = config.get_steps_per_epoch(len(split))
        step_range = FULL_RESOLUTION_STEP_RANGE if config.is_full_resolution else STEP_RANGE
        min_steps, max_steps = CACHED_STEP_RANGE if is_cached else step_range
        epochs = math.ceil(min(max(DEFAULT_EPOCHS * steps_per_epoch, min_steps), max_steps) / steps_per_epoch)
    elif config.epochs and is_accelerated(backend):
        epochs = config.epochs
    else:
        return config
    return replace(config, epochs=epochs, val_every=config.val_every or math.ceil(epochs / VALIDATION_COUNT))


def get_worker_count(config: TrainConfig, backend: Backend) -> int:
    if config.workers is not None:
        return config.workers
    if not backend.devices[0].is_gpu:
        return CPU_WORKER_COUNT
    return min(max(get_usable_core_count(), CPU_WORKER_COUNT), MAX_GPU_WORKER_COUNT)


def should_compile(config: TrainConfig, backend: Backend, steps_per_epoch: int) -> bool:
    if config.compile is not None:
        return config.compile
    is_long = (config.max_minutes or math.inf) >= MIN_COMPILED_MINUTES and (
        (config.epochs or math.inf) * steps_per_epoch >= MIN_COMPILED_STEPS
    )
    has_toolchain = shutil.which("gcc") and find_spec("triton")
    return bool(
        is_long and is_accelerated(backend) and backend.resolve_dtype(None) != "float32" and has_toolchain
    )


def check_host_memory(
    logits_graph: SizedGraph, class_count: int, config: TrainConfig, device_count: int
) -> None:
    """Refuse a batch whose activations would not fit. ``logits_graph`` is sized for one crop."""
    assert config.crop_size
    element_counts = [
        math.prod(logits_graph.get_shape(node)) for node in logits_graph.nodes if node.op != VARIABLE
    ]
    sample_count = math.ceil(config.batch_size / config.accumulate)
    pixel_logit_count = class_count * (config.crop_size // config.loss_stride) ** 2
    activation_count = sum(element_counts) * (0.1 if config.freeze_backbone else 1)
    required_bytes = 4 * sample_count * (activation_count + 4 * len(logits_graph.outputs) * pixel_logit_count)
    largest_tensor = max(*element_counts, pixel_logit_count) * math.ceil(sample_count / device_count)
    if required_bytes > 0.9 * get_usable_memory() or largest_tensor >= 2**31:
        raise UserError(
            f"A batch of {sample_count} crops of {config.crop_size}x{config.crop_size} needs about "
            f"{required_bytes / 2**30:.0f} GiB, and {get_usable_memory() / 2**30:.0f} GiB is available. "
            f"Lower {format_option('batch_size')} or {format_option('crop_size')}, "
            f"or raise {format_option('accumulate')}."
        )
