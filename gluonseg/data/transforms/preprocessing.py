"""The conversion, resizing and normalisation that precede a model's network."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from gluonseg.data.readers.options import check_bands
from gluonseg.data.readers.raster import Raster, clip_outliers
from gluonseg.data.transforms.band_statistics import BandStatistics, convert_lists_to_tuples
from gluonseg.data.transforms.conversion import convert_to_8bit_rgb, match_band_statistics
from gluonseg.nn.image_transforms import normalize_images, resize_image

ResizeMode = Literal["factor", "short", "long", "square"]


@dataclass(frozen=True)
class Preprocessing:
    """Band selection, resizing and normalisation.

    ``mean`` and ``std`` are for 8-bit RGB, on the 0-1 scale. For other input, ``statistics`` replaces them.
    ``resize`` says what ``size`` means: a ``factor`` on both sides, the length of the ``short`` or ``long``
    side, or the side of a ``square``. Each side is then rounded to a ``multiple``, of at least ``MIN_SIDE``.
    """

    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    resize: ResizeMode = "factor"
    size: float = 1.0
    multiple: int = 1
    bands: tuple[int, ...] = ()
    statistics: BandStatistics | None = None

    MIN_SIDE = 32

    @property
    def band_count(self) -> int:
        return len(self.statistics.names) if self.statistics else 3

    @property
    def pixel_mean(self) -> np.ndarray:
        """The float32 mean of each band, in pixel units."""
        if self.statistics:
            return np.array(self.statistics.mean, np.float32)
        return np.array(self.mean, np.float32) * 255

    @property
    def pixel_std(self) -> np.ndarray:
        """The float32 divisor of each band, in pixel units. It is 1 for a constant band."""
        if self.statistics:
            std = np.array(self.statistics.std, np.float32)
            return np.where(std > 0, std, np.float32(1))
        return np.array(self.std, np.float32) * 255

    def with_band_statistics(
        self, statistics: BandStatistics | None, bands: Sequence[int] = ()
    ) -> Preprocessing:
        """Return a copy for data with these ``statistics`` (None for 8-bit RGB) and selected ``bands``."""
        return replace(self, statistics=statistics, bands=tuple(bands))

    def convert_raster(self, raster: Raster) -> Raster:
        """Return a view of ``raster`` in this model's bands and units, or raise UserError.

        A band selection that ``raster`` already has takes precedence over ``bands``.
        """
        if not raster.bands:
            raster = raster.select_bands(self.bands)
        return (
            match_band_statistics(raster, self.statistics) if self.statistics else convert_to_8bit_rgb(raster)
        )

    def get_working_size(self, height: int, width: int, scale: float = 1.0) -> tuple[int, int]:
        """Return the size at which the network receives an image."""
        side = {"factor": 1, "short": min(height, width), "long": max(height, width)}.get(self.resize)
        unit = (side, side) if side else (height, width)
        rows, columns = height * self.size * scale / unit[0], width * self.size * scale / unit[1]
        return self.round_side(rows), self.round_side(columns)

    def round_side(self, side: float) -> int:
        """Return the nearest side length that the network accepts."""
        return max(int(side / self.multiple + 0.5), -(-self.MIN_SIDE // self.multiple)) * self.multiple

    def replace_outliers(self, images: np.ndarray) -> np.ndarray:
        """Replace NaN in ``(..., H, W, bands)`` pixels by the mean, and clip them to the trained range."""
        if images.dtype.kind == "f" and (is_nan := np.isnan(images)).any():
            images = np.where(is_nan, np.tile(self.pixel_mean, (images.shape[-2], 1)), images)
        if self.statistics:
            low, high = np.array([self.statistics.low, self.statistics.high], np.float32)
            images = clip_outliers(images, low, high)
        return images

    def normalise(self, images: np.ndarray) -> np.ndarray:
        """Convert ``(..., H, W, bands)`` pixels to the network's ``(..., bands, H, W)`` float32."""
        return self._standardize(self.replace_outliers(images))

    def prepare_input(self, image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return an HWC ``image`` as the network's CHW input of ``size``."""
        return self._standardize(resize_image(self.replace_outliers(image), size))

    def _standardize(self, images: np.ndarray) -> np.ndarray:
        return normalize_images(images, self.pixel_mean.tolist(), self.pixel_std.tolist())

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible fields, without ``bands`` and ``statistics`` if they are unset."""
        return {name: value for name, value in asdict(self).items() if value not in ((), None)}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Preprocessing:
        """Build from untrusted JSON. Raises TypeError or ValueError if it is invalid."""
        fields = convert_lists_to_tuples(values)
        if fields.get("statistics") is not None:
            fields["statistics"] = BandStatistics.from_dict(fields["statistics"])
        preprocessing = cls(**fields)
        preprocessing._validate()
        return preprocessing

    def _validate(self) -> None:
        check_bands(self.bands)
        validity = {
            "mean": len(self.mean) == 3 and all(abs(mean) < 1e3 for mean in self.mean),
            "std": len(self.std) == 3 and all(0 < std < 1e3 for std in self.std),
            "resize": self.resize in get_args(ResizeMode),
            "size": 0 < self.size <= (64 if self.resize == "factor" else 10_000),
            "multiple": isinstance(self.multiple, int) and 0 < self.multiple <= 256,
            "bands": len(self.bands) in (0, self.band_count, self.band_count if self.statistics else 1),
        }
        for name, is_valid in validity.items():
            if not is_valid:
                raise ValueError(f"invalid preprocessing: {name}={getattr(self, name)!r}")
