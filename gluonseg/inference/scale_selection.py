"""The choice of the size at which the network receives an image.

An image of another size than the training images is either a larger or smaller area at their pixel scale,
such as a scene for a model of chips, or their field of view at another resolution. The ground resolution
decides if it is known. Otherwise the image's texture and aspect ratio do.
"""

import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from gluonseg.data import Split
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError
from gluonseg.inference.options import InferenceOptions
from gluonseg.inference.scenes import Pixels, read_resized_window
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger

TOLERANCE = 1.25
"""The factor by which a side or a ground resolution may leave the training range and still count as in it."""
MAX_PHOTO_PIXELS = 2**26
"""A larger image is a scene, and no image is enlarged over twice to more than this unless requested."""
MAX_ENLARGEMENT = 4
SIZE_SAMPLE_COUNT, TEXTURE_SAMPLE_COUNT, TEXTURE_PIXEL_BUDGET = 256, 24, 2**24
TEXTURE_SIDE, LAGS = 384, (1, 2, 4, 8, 16, 32, 64)
MIN_SLOPE_STD = 0.03
MIN_SCENE_RATIO = 2.5
"""A model that resizes to a fixed side keeps doing so up to this multiple of its training size."""
# A misfit is about 1 for a training image. Chosen on chips, mosaics and resized images of six data sets.
TYPICAL_MISFIT, CLEAR_MISFIT, GROSS_MISFIT, DECISIVE_RATIO = 0.9, 1.75, 4, 2.5


class Scale(NamedTuple):
    image_size: tuple[int, int]
    working_size: tuple[int, int]
    reason: str = "as in training"
    is_inferred: bool = False

    @property
    def factor(self) -> float:
        return math.sqrt(math.prod(self.working_size) / math.prod(self.image_size))

    def describe(self) -> str:
        (height, width), (rows, columns) = self.image_size, self.working_size
        return (
            f"An image of {width}x{height} is seen at {columns}x{rows} "
            f"(scale {self.factor:.3g}, {self.reason})."
            + f" Set {format_option('scale')} to override it."
            * self.is_inferred
        )


class ScaleLogger:
    """Logs the first scale of each reason and octave."""

    def __init__(self, only_inferred: bool = False) -> None:
        self._only_inferred = only_inferred
        self._logged: set[tuple[str, int]] = set()

    def log(self, scale: Scale) -> None:
        key = scale.reason, round(math.log2(scale.factor))
        if key not in self._logged and (scale.is_inferred or not self._only_inferred):
            self._logged.add(key)
            logger.info(scale.describe())


@dataclass(frozen=True)
class TrainingSizes:
    """What the training images say about scale. It is stored as ``model.info["training_sizes"]``."""

    size: list[int]
    """The (height, width) of median area."""
    long_sides: list[int]
    """The minimum and maximum."""
    is_uniform: bool
    """Whether most images have one size."""
    ground_resolutions: list[float]
    """The minimum, median and maximum metres per pixel, or empty."""
    slope_means: list[float]
    slope_stds: list[float]
    """Of ``compute_texture_slopes``, or empty."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> TrainingSizes:
        with suppress(TypeError, ValueError):
            record = cls(**values)
            positive = [*record.size, *record.long_sides, *record.ground_resolutions, *record.slope_stds]
            if (
                len(record.size) == len(record.long_sides) == 2
                and len(record.ground_resolutions) in (0, 3)
                and len(record.slope_means) == len(record.slope_stds) < len(LAGS)
                and all(1e-9 < value < 1e9 for value in positive)
                and all(abs(value) < 1e9 for value in record.slope_means)
            ):
                return record
        raise UserError(f"The checkpoint has invalid training_sizes: {values!r:.200}.")

    @property
    def texture_factor(self) -> float:
        """The factor by which training images are resized to measure their texture."""
        return min(TEXTURE_SIDE / max(self.size), 1)


def describe_training_sizes(split: Split) -> dict[str, Any]:
    """Return the JSON form of :class:`TrainingSizes`, from evenly spaced images."""

    def select_indices(count: int) -> list[int]:
        return np.linspace(0, len(split) - 1, min(count, len(split)), dtype=int).tolist()

    sizes = sorted(map(split.get_size, select_indices(SIZE_SAMPLE_COUNT)), key=math.prod)
    size, long_sides = sizes[len(sizes) // 2], list(map(max, sizes))
    resolutions = [get_ground_resolution(split, index) for index in select_indices(TEXTURE_SAMPLE_COUNT)]
    known = [resolution for resolution in resolutions if resolution]
    factor, samples = min(TEXTURE_SIDE / max(size), 1), []
    for index in select_indices(min(max(TEXTURE_PIXEL_BUDGET // math.prod(size), 2), TEXTURE_SAMPLE_COUNT)):
        if math.prod(split.get_size(index)) <= MAX_PHOTO_PIXELS:
            samples.append(compute_texture_slopes(split.read_image(index), factor, max(size) * factor, 1)[0])
    # Slopes that some images are too small for come last.
    columns = [column[np.isfinite(column)] for column in np.transpose(samples)]
    columns = list(itertools.takewhile(lambda column: 2 * len(column) > len(samples), columns))
    record = TrainingSizes(
        list(size),
        [min(long_sides), max(long_sides)],
        2 * sizes.count(size) > len(sizes),
        np.quantile(known, [0, 0.5, 1]).tolist() if 2 * len(known) > len(resolutions) else [],
        [round(float(np.median(column)), 4) for column in columns],
        [round(max(float(column.std()), MIN_SLOPE_STD), 4) for column in columns],
    )
    return asdict(record)


def get_ground_resolution(split: Split, index: int) -> float | None:
    with suppress(UserError):  # Without rasterio, the scale comes from other evidence.
        if georeference := split.get_georeference(index):
            return georeference.ground_resolution
    return None


def compute_texture_slopes(pixels: Pixels, factor: float, side: float, grid_side: int) -> np.ndarray:
    """Return a row for each of up to ``grid_side``² windows of ``pixels`` resized by ``factor``.

    A row holds the growth, between successive ``LAGS``, of the log mean absolute difference of pixels a
    lag apart. That does not depend on contrast. It is NaN where a window is flat or too small.
    """
    height, width = (max(round(length * factor), 1) for length in pixels.shape[:2])
    rows, columns = (
        [
            slice(start, start + min(round(side), length))
            for start in {
                int(max(length - side, 0) * (index + 0.5) / grid_side) for index in range(grid_side)
            }
        ]
        for length in (height, width)
    )
    differences = np.full((len(rows) * len(columns), len(LAGS)), np.nan)
    for row, window in zip(differences, itertools.product(rows, columns), strict=True):
        image = read_resized_window(pixels, (height, width), window)[..., :3].astype(np.float32, order="C")
        if not (is_valid := np.isfinite(image)).all():
            image[~is_valid] = image[is_valid].mean() if is_valid.any() else 0
        for index, lag in enumerate(lag for lag in LAGS if 2 * lag < min(image.shape[:2])):
            pairs = (image[lag:], image[:-lag]), (image[:, lag:], image[:, :-lag])
            row[index] = sum(cv2.norm(*pair, cv2.NORM_L1) / pair[0].size for pair in pairs) or np.nan
    return np.diff(np.log(differences))


class ScaleSelector:
    """Selects scales for a model. It is stateless, so an image's scale does not depend on other images."""

    def __init__(self, preprocessing: Preprocessing, training_sizes: Mapping[str, Any] | None) -> None:
        self._preprocessing = preprocessing
        self._training = TrainingSizes.from_dict(training_sizes) if training_sizes else None
        self.needs_ground_resolution = bool(self._training and self._training.ground_resolutions)

    def select_scale(
        self, pixels: Pixels, options: InferenceOptions, ground_resolution: float | None = None
    ) -> Scale:
        size = pixels.shape[0], pixels.shape[1]
        if options.scale:
            return Scale(size, self._resize(size, options.scale), f"set by {format_option('scale')}")
        if options.base_size:
            working_size = self._resize(size, options.base_size / max(size))
            return Scale(size, working_size, f"set by {format_option('base_size')}")
        if options.tile:
            return Scale(size, size, f"set by {format_option('tile')}")
        scale = Scale(size, self._preprocessing.get_working_size(*size))
        if self._training and (inferred := self._infer_ratio(self._training, pixels, ground_resolution)):
            ratio, reason = inferred
            scale = Scale(
                size, self._resize(size, ratio * self._get_training_factor(self._training)), reason, True
            )
        if scale.factor > 2 and math.prod(scale.working_size) > MAX_PHOTO_PIXELS:
            raise UserError(
                f"This model would enlarge an image of {size[1]}x{size[0]} to "
                f"{math.prod(scale.working_size) / 1e6:.0f} megapixels ({scale.reason}), over the limit of "
                f"{MAX_PHOTO_PIXELS // 10**6}. "
                f"Confirm that with {format_option('scale', round(scale.factor, 2))}, or give a lower one."
            )
        return scale

    def _resize(self, size: tuple[int, int], factor: float) -> tuple[int, int]:
        height, width = (self._preprocessing.round_side(length * factor) for length in size)
        return height, width

    def _get_training_factor(self, training: TrainingSizes) -> float:
        if self._preprocessing.resize == "factor":
            return self._preprocessing.size
        return math.sqrt(
            math.prod(self._preprocessing.get_working_size(*training.size)) / math.prod(training.size)
        )

    def _infer_ratio(
        self, training: TrainingSizes, pixels: Pixels, ground_resolution: float | None
    ) -> tuple[float, str] | None:
        """Return the factor to the training pixel scale and its reason, or None to keep the stored rule."""
        size = pixels.shape[:2]
        has_training_size = _is_in_range(max(size), *training.long_sides)
        if ground_resolution and training.ground_resolutions:
            low, median, high = training.ground_resolutions
            if not _is_in_range(ground_resolution, low, high):
                return ground_resolution / median, f"to match the training resolution of {median:.3g} m"
            return None if has_training_size else (1, "from its ground resolution")
        if has_training_size:
            return None
        if not _has_same_view(training, pixels, self._preprocessing.resize == "factor"):
            return 1, "the pixel scale of training"
        if self._preprocessing.resize != "factor":
            return None  # The model's own rule already keeps the field of view.
        return max(training.size) / max(size), "the field of view of training"


def _is_in_range(value: float, low: float, high: float) -> bool:
    return low / TOLERANCE <= value <= high * TOLERANCE


def _has_same_view(training: TrainingSizes, pixels: Pixels, has_fixed_factor: bool) -> bool:
    """Return whether ``pixels`` shows the training images' field of view, and not their pixel scale.

    The shapes make one reading the default, and the texture may overrule it. Comparisons with a NaN misfit,
    which is no evidence, are false and so keep the default.
    """
    size = pixels.shape[:2]
    ratio = max(training.size) / max(size)
    if math.prod(size) > MAX_PHOTO_PIXELS:
        return False
    if not has_fixed_factor and ratio > 1 / MIN_SCENE_RATIO:
        return True
    if ratio * training.texture_factor > MAX_ENLARGEMENT:
        return False
    aspect, training_aspect = (max(each) / min(each) for each in (size, training.size))
    has_same_aspect = training.is_uniform and abs(aspect / training_aspect - 1) < 0.02
    scale_misfit, view_misfit = (_measure_misfit(training, pixels, each) for each in (1, ratio))
    if ratio > 1:  # Enlarging a crop by mistake costs less accuracy than leaving a reduced image small.
        if has_same_aspect and not view_misfit > GROSS_MISFIT:
            return True
        return scale_misfit > max(CLEAR_MISFIT, DECISIVE_RATIO * view_misfit)
    # Chips and scenes are both commonly square, so that aspect ratio is no evidence.
    if not has_fixed_factor or (has_same_aspect and training_aspect > 1.02):
        return not view_misfit > scale_misfit * (1 if scale_misfit < TYPICAL_MISFIT else DECISIVE_RATIO)
    return scale_misfit > CLEAR_MISFIT and scale_misfit > view_misfit


def _measure_misfit(training: TrainingSizes, pixels: Pixels, ratio: float) -> float:
    """Return the mean squared z-score of the median slopes of ``pixels`` resized by ``ratio``, or NaN."""
    factor = ratio * training.texture_factor
    slopes = compute_texture_slopes(pixels, factor, max(training.size) * training.texture_factor, 3)
    # In an enlarged image, interpolation determines the lags below two source pixels.
    first = math.ceil(math.log2(2 * factor)) if factor > 1 else 0
    errors = [
        ((np.nanmedian(column) - mean) / std) ** 2
        for column, mean, std in list(zip(slopes.T, training.slope_means, training.slope_stds, strict=False))[
            first:
        ]
        if np.isfinite(column).any()
    ]
    return float(np.mean(errors)) if errors else math.nan
