"""Crops of stored augmented views, on which a teacher or a frozen backbone has run once."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from gluonseg.backends.process_group import ProcessGroup
from gluonseg.data import Split
from gluonseg.errors import UserError
from gluonseg.model_zoo import SegModel
from gluonseg.model_zoo.tracing import get_feature_indices
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.runtime.prefetch import prefetch
from gluonseg.runtime.progress import track_progress
from gluonseg.training.config import TrainConfig
from gluonseg.training.planning.budget import LONG_RUN_MINUTES, Budget
from gluonseg.training.sampling.array_store import ArrayStore
from gluonseg.training.sampling.crop_sampler import (
    Crop,
    CropSampler,
    Pair,
    draw_labeled_crop,
    get_permutation,
)
from gluonseg.training.sampling.feature_cache import FeatureCache, compute_key, to_float32
from gluonseg.training.sampling.teacher import Teacher
from gluonseg.training.sampling.user_transform import Transform

# An object can fill a photo, so a photo's views are large. A short run, and data with a physical scale, gain
# more from many small views, which also cost less per pixel.
PHOTO_VIEW_SIDE, SMALL_VIEW_SIDE = 448, 280
MIN_VIEW_COUNT, MAX_UNTIMED_VIEW_COUNT = 300, 3000
MAX_STORE_FRACTION = 0.8  # the rest is for the features of validation images
FEATURE_DROPOUT = 0.3
FIRST_PASS_SCALE_RANGE, VIEW_ROTATION = (0.85, 1.25), 5
CANDIDATE_COUNT, UNIFORM_PROBABILITY = 4, 0.25


class ViewSampler(CropSampler):
    """With a ``teacher``, views have its labels. With a ``cache``, crops have the backbone's features."""

    def __init__(
        self,
        split: Split,
        model: SegModel,
        store: ArrayStore,
        config: TrainConfig,
        transform: Transform | None = None,
        cache: FeatureCache | None = None,
        teacher: Teacher | None = None,
    ) -> None:
        super().__init__(split, model.spec.preprocessing, config, transform)
        self._store, self._cache, self._teacher = store, cache, teacher
        self._feature_keys: list[Hashable] = []
        self.view_count = 0
        self._feature_indices = get_feature_indices(model)
        self._strides = [model.backbone.features[index].stride for index in self._feature_indices]
        self._cell_side = max(self._strides)
        self._crop_size = self._augmentation.crop_size
        working_size = self._preprocessing.get_working_size(*self._median_size)
        is_short_run = (config.max_minutes or math.inf) < LONG_RUN_MINUTES
        has_small_views = cache and (is_short_run or self._preprocessing.resize == "factor")
        max_side = SMALL_VIEW_SIDE if has_small_views else PHOTO_VIEW_SIDE
        view_side = round(min(*working_size, max_side) / model.spec.stride) * model.spec.stride
        self._view_side = max(view_side, self._crop_size)
        self._views_per_image = math.prod(working_size) / self._view_side**2
        self._get_image_order = lru_cache(1)(
            lambda epoch: interleave_classes(split, get_permutation(config.seed, epoch, len(split)))
        )
        self._varies_views = (
            bool(transform)
            or config.augment
            or self._augmentation
            != replace(
                self._augmentation,
                scale=(1, 1),
                rotate=0,
                flip=False,
                vflip=False,
                rot90=False,
                color_jitter=0.0,
            )
        )

    def compute_views(self, budget: Budget, process_group: ProcessGroup) -> None:
        """Compute as many views as the run can use, within ``budget``."""
        target_count, count, initial_size = self._get_target_view_count(budget), 0, self._store.size
        max_size = MAX_STORE_FRACTION * self._store.capacity
        if self._config.uses_teacher and not self._teacher:
            max_size /= 2
        views = prefetch(self._create_view, range(target_count))
        description = "Labelling with the teacher" if self._teacher else "Computing features"
        for image, labels in track_progress(views, description, target_count):
            if not self._store_view(count, image, labels):
                break
            count += 1
            if budget.remaining_seconds < 0 or self._store.size > max_size:
                break
        if not count:
            raise UserError(
                f"The cache cannot hold one view. Raise {format_option('cache_gb', self._config.cache_gb)}, "
                "or free disk space."
            )
        self.view_count = int(min(process_group.all_gather(count)[0]))
        action = "The teacher labelled" if self._teacher else "Computed the features of"
        logger.info(
            f"{action} {count} views ({(self._store.size - initial_size) / 2**20:.0f} MiB, not kept)."
        )

    def sample_crop(self, sample_index: int) -> Crop:
        rng = self._create_rng(1, *divmod(sample_index, self.steps_per_epoch * self._config.batch_size))
        view_epoch, view_position = divmod(sample_index, self.view_count)
        view_index = get_permutation(self._config.seed, view_epoch, self.view_count)[view_position]
        image, labels = self._store.get((self, view_index))
        if not self._cache:
            augmentation = replace(self._augmentation, scale=(1, 1))  # the view is scaled already
            return draw_labeled_crop(lambda: augmentation(image, labels, rng))
        features = self._store.get(self._feature_keys[view_index])
        image, labels, *features = select_diverse_sample(
            lambda: self._crop_view(image, labels, features, rng), rng
        )
        features = list(map(to_float32, features))
        if self._teacher:  # without noise, a head would learn nothing from labels that it predicts already
            for feature in features:
                feature *= (rng.random((len(feature), 1, 1)) >= FEATURE_DROPOUT) / np.float32(
                    1 - FEATURE_DROPOUT
                )
        return image, labels, *features

    def read_view(
        self, view_index: int, feature_indices: Iterable[int]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return a whole view's labels, and the backbone's cached features at ``feature_indices``."""
        features = self._store.get(self._feature_keys[view_index])
        selected = [features[self._feature_indices.index(index)] for index in feature_indices]
        return self._store.get((self, view_index))[1], selected

    def _store_view(self, view_index: int, image: np.ndarray, labels: np.ndarray) -> bool:
        """Return whether the view fitted in the store."""
        if self._teacher:
            labels = self._teacher.label_view(image, labels >= 0)
        if self._cache:
            self._cache.get_features(inputs := self._preprocessing.normalise(image[None]))
            self._feature_keys.append(compute_key(inputs))
            if self._feature_keys[-1] not in self._store:
                return False
        return self._store.put((self, view_index), [image, labels])

    def _get_target_view_count(self, budget: Budget) -> int:
        image_count, config = len(self._split), self._config
        count = 3 * image_count * self._views_per_image
        if budget.is_limited:
            count = max(count, 2 * MIN_VIEW_COUNT)
        else:
            count = min(max(count / 2, MIN_VIEW_COUNT), MAX_UNTIMED_VIEW_COUNT)
        if config.epochs:
            sample_count = config.epochs * self.steps_per_epoch * config.batch_size
            count = min(count, max(sample_count / 4, min(sample_count, image_count)))
        if not self._varies_views and self._views_per_image <= 1:
            count = min(count, image_count)
        return math.ceil(count)

    def _create_view(self, view_index: int) -> Pair:
        image_count, config, rng = len(self._split), self._config, self._create_rng(2, view_index)
        # A large image gives several views each time that it is decoded.
        epoch, position = divmod(view_index // int(np.clip(self._views_per_image / 8, 1, 8)), image_count)
        index = self._get_image_order(epoch)[position]
        is_first_pass = view_index < image_count * max(self._views_per_image / 2, 1)
        augmentation = replace(self._augmentation, crop_size=self._view_side, blur=False)
        uses_view_defaults = config.augment and self._cache is not None
        if uses_view_defaults and not config.scale_range:
            augmentation = replace(
                augmentation, scale=FIRST_PASS_SCALE_RANGE if is_first_pass else (0.7, 1.5)
            )
        if uses_view_defaults and config.rotate is None:
            augmentation = replace(augmentation, rotate=VIEW_ROTATION)
        # All candidates share one scale, or the smallest would always be the most diverse.
        scale = rng.uniform(*augmentation.scale)
        augmentation = replace(augmentation, scale=(scale, scale))
        image, labels = select_diverse_sample(lambda: self._augment(index, augmentation, rng), rng)
        if (
            uses_view_defaults
            and config.color_jitter is None
            and not is_first_pass
            and image.dtype == np.uint8
        ):
            gain, gamma = np.exp(rng.uniform(-0.2, 0.2, 2))
            image = cv2.LUT(
                image, (np.linspace(0, 1, 256) ** gamma * gain * 255).clip(0, 255).astype(np.uint8)
            )
        return image, labels

    def _crop_view(
        self, image: np.ndarray, labels: np.ndarray, features: list[np.ndarray], rng: np.random.Generator
    ) -> Crop:
        """Return a crop of whole feature cells."""
        max_offset = (self._view_side - self._crop_size) // self._cell_side
        # Offsets are drawn from a wider range and clipped, or the view's borders would be undersampled.
        offsets = rng.integers(-(max_offset // 2), max_offset + max_offset // 2 + 1, 2).clip(0, max_offset)
        top, left = offsets * self._cell_side
        x_step = -1 if self._augmentation.flip and rng.random() < 0.5 else 1

        def crop(array: np.ndarray, stride: int) -> np.ndarray:
            y, x, side = top // stride, left // stride, self._crop_size // stride
            return array[..., y : y + side, x : x + side][..., ::x_step]

        pixels = crop(image.transpose(2, 0, 1), 1).transpose(1, 2, 0)
        return pixels, crop(labels, 1), *map(crop, features, self._strides, strict=True)


def interleave_classes(split: Split, indices: Iterable[int]) -> list[int]:
    """Order images so that every class's first one precedes any class's second, and so on.

    A run may have time for only the first hundred images, which must not miss a rare class.
    """
    counts = Counter[int]()

    def assign_rank(index: int) -> float:
        counts.update(class_ids := split.get_class_ids(index))
        return min((counts[class_id] for class_id in class_ids), default=math.inf)

    return sorted(indices, key=assign_rank)


def select_diverse_sample[Sample: tuple](draw: Callable[[], Sample], rng: np.random.Generator) -> Sample:
    """With probability 0.75, draw four samples and return the one with the highest class diversity.

    Small objects are then seen often enough. A sample's labels are its second element.
    """

    def compute_diversity(sample: Sample) -> float:
        return np.sqrt(np.bincount(sample[1][::2, ::2].ravel() + 1)[1:]).sum()

    first = draw()
    if compute_diversity(first) and rng.random() < UNIFORM_PROBABILITY:
        return first
    return max([first, *(draw() for _ in range(CANDIDATE_COUNT - 1))], key=compute_diversity)
