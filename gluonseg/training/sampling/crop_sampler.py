"""The crops of each step. They depend only on the seed and the step, never on threads or on a resume."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

import numpy as np

from gluonseg.data import Augmentation, Split
from gluonseg.data.readers.decoder import Window
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.training.config import TrainConfig
from gluonseg.training.planning.dataset_statistics import get_median_size
from gluonseg.training.sampling.user_transform import Transform, apply_transform

MAX_CACHED_BYTES = 5 * 2**28  # a data set this small is decoded once
MAX_DECODED_PIXELS = 2**25  # a larger image is read by window
MAX_GROUP_SIZE = 16
MAX_DRAW_COUNT = 16  # for a crop that contains a labelled pixel
FOCUS_PROBABILITY, FOCUS_CANDIDATE_COUNT = 0.9, 4096
DETAIL_SCALE_RANGE, REALTIME_SCALE_RANGE = (0.7, 1.5), (0.8, 1.4)

type Pair = tuple[np.ndarray, np.ndarray]
type Crop = tuple[np.ndarray, ...]
"""An HWC image, its labels, and any backbone features."""


class Sampler(Protocol):
    def sample_crop(self, sample_index: int) -> Crop: ...


class InterleavedSampler:
    """Takes a crop from each of ``samplers`` in turn."""

    def __init__(self, *samplers: Sampler) -> None:
        self._samplers = samplers

    def sample_crop(self, sample_index: int) -> Crop:
        own_index, sampler_index = divmod(sample_index, len(self._samplers))
        return self._samplers[sampler_index].sample_crop(own_index)


class CropSampler:
    """Newly augmented crops. An epoch's last batch wraps around to the epoch's start."""

    def __init__(
        self,
        split: Split,
        preprocessing: Preprocessing,
        config: TrainConfig,
        transform: Transform | None = None,
    ) -> None:
        self._split, self._preprocessing, self._config, self._transform = (
            split,
            preprocessing,
            config,
            transform,
        )
        self.steps_per_epoch = config.get_steps_per_epoch(len(split))
        self._median_size = get_median_size(split)
        bytes_per_pixel = 2 + (4 * preprocessing.band_count if preprocessing.statistics else 3)
        cached_count = MAX_CACHED_BYTES // (math.prod(self._median_size) * bytes_per_pixel)
        self._augmentation = create_augmentation(config)
        self._group_size = self._crops_per_load = 1
        if config.is_full_resolution and (transform or cached_count < len(split)):
            # Decoding or transforming an image for one small crop would take longer than the step.
            self._group_size = min(max(cached_count // 4, 1), MAX_GROUP_SIZE)
            crop_area = self._augmentation.crop_size**2
            self._crops_per_load = math.ceil(math.prod(self._median_size) / (4 * crop_area))
        self._read_pair = lru_cache(None if cached_count >= len(split) else 2)(split.__getitem__)
        self._load_for_group = lru_cache(2 * self._group_size)(lambda index, group: self._load(index))

    def sample_crop(self, sample_index: int) -> Crop:
        epoch_length = self.steps_per_epoch * self._config.batch_size
        rng = self._create_rng(1, *divmod(sample_index, epoch_length))
        # The images of a group take turns until each has given its crops.
        group, offset = divmod(sample_index, self._group_size * self._crops_per_load)
        epoch, position = divmod(group * self._group_size + offset % self._group_size, epoch_length)
        index = get_permutation(self._config.seed, epoch, len(self._split))[position % len(self._split)]
        return draw_labeled_crop(lambda: self._augment(index, self._augmentation, rng, group))

    def _augment(
        self, index: int, augmentation: Augmentation, rng: np.random.Generator, group: int | None = None
    ) -> Pair:
        size = self._split.get_size(index)
        scale = max(self._preprocessing.get_working_size(*size)) / max(size)
        if math.prod(size) > MAX_DECODED_PIXELS:
            side = math.ceil(1.5 * augmentation.crop_size / (scale * augmentation.scale[0]))
            top, left = (int(rng.integers(max(length - side, 0), endpoint=True)) for length in size)
            window = slice(top, min(top + side, size[0])), slice(left, min(left + side, size[1]))
            image, labels, resize_factor = self._load(index, window)
        elif group is not None and self._crops_per_load > 1:
            image, labels, resize_factor = self._load_for_group(index, group)
        else:
            image, labels, resize_factor = self._load(index)
        scale /= resize_factor  # prediction does not apply the transform, so its scale must not last
        if self._config.is_full_resolution and rng.random() < FOCUS_PROBABILITY:
            margin = 1.5 if augmentation.rotate else 1
            side = math.ceil(margin * augmentation.crop_size / (scale * augmentation.scale[0]))
            window = select_focus_window(labels, side, rng)
            image, labels = image[window], labels[window]
        return replace(augmentation, base_size=max(round(scale * max(labels.shape)), 1))(image, labels, rng)

    def _load(self, index: int, window: Window | None = None) -> tuple[np.ndarray, np.ndarray, float]:
        """Return a pair after any user's transform, and the factor by which that resized it."""
        pair = self._split.read_window(index, window) if window else self._read_pair(index)
        if self._transform:
            return apply_transform(self._transform, *pair, len(self._split.label_map.classes))
        return *pair, 1.0

    def _create_rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self._config.seed, *key])


def sample_batch(sampler: Sampler, sample_indices: Iterable[int]) -> list[np.ndarray]:
    """Return the NHWC images, the labels and any backbone features."""
    return list(map(np.stack, zip(*map(sampler.sample_crop, sample_indices), strict=True)))


def draw_labeled_crop(draw: Callable[[], Crop]) -> Crop:
    for _ in range(MAX_DRAW_COUNT):
        if (crop := draw())[1].max() >= 0:
            break
    return crop


def select_focus_window(labels: np.ndarray, side: int, rng: np.random.Generator) -> tuple[slice, slice]:
    """Return a window around a labelled pixel, whose class is drawn by the square root of its frequency."""
    pixels = rng.integers(labels.size, size=FOCUS_CANDIDATE_COUNT)
    class_ids = labels.ravel()[pixels] + 1
    weights = np.sqrt(np.bincount(class_ids))
    weights[0] = 1e-9
    center = np.unravel_index(
        pixels[np.argmax(class_ids == rng.choice(len(weights), p=weights / weights.sum()))], labels.shape
    )
    top, left = (
        int(np.clip(position - rng.integers(side // 4, side - side // 4), 0, max(length - side, 0)))
        for position, length in zip(center, labels.shape, strict=True)
    )
    return slice(top, top + side), slice(left, left + side)


def create_augmentation(config: TrainConfig) -> Augmentation:
    """Return the augmentation. ``config.augment`` decides each part that has no explicit option."""
    assert config.crop_size
    default = Augmentation(None, config.crop_size)
    if not config.augment:
        default = replace(default, scale=(1, 1), rotate=0, flip=False, blur=False)
    elif config.is_full_resolution:  # interpolation would blur the detail
        default = replace(default, scale=(1, 1), rotate=0, blur=False)
    elif config.model == "detail":
        default = replace(default, scale=DETAIL_SCALE_RANGE)
    elif config.model == "realtime":
        default = replace(default, scale=REALTIME_SCALE_RANGE, rotate=0)
    return replace(
        default,
        scale=(config.scale_range[0], config.scale_range[1]) if config.scale_range else default.scale,
        rotate=default.rotate if config.rotate is None else config.rotate,
        flip=default.flip if config.hflip is None else config.hflip,
        vflip=config.vflip,
        rot90=bool(config.rot90),
        color_jitter=config.color_jitter or 0.0,
    )


@lru_cache(4)
def get_permutation(seed: int, epoch: int, count: int) -> list[int]:
    return np.random.default_rng([seed, 0, epoch]).permutation(count).tolist()
