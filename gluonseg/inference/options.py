"""The options that control how the network is applied to an image."""

from dataclasses import dataclass

from gluonseg.data.readers.options import ImageOptions
from gluonseg.errors import UserError
from gluonseg.options import format_option, option

GROUP = "Prediction"


@dataclass(frozen=True)
class InferenceOptions:
    """The options that prediction and evaluation share."""

    tile: bool = option(False, "predict in overlapping tiles, by default at scale 1", group=GROUP)
    tile_size: int = option(512, "the largest side of a tile, in the network's pixels", group=GROUP)
    scales: tuple[float, ...] = option(
        (1.0,), "average over these multiples of the scale, such as 0.75 1 1.25", group=GROUP
    )
    flip: bool = option(False, "average with the mirrored image", group=GROUP)
    threshold: float | None = option(
        None, "for two classes: the probability above which a pixel is foreground", group=GROUP
    )
    scale: float | None = option(
        None, "resize images by this factor for the network (default: chosen for each image)", group=GROUP
    )
    base_size: int | None = option(None, "resize each image's long side to this length instead", group=GROUP)

    def __post_init__(self) -> None:
        limits = {"tile_size": (64, 2048), "scales": (0.1, 4), "scale": (0.001, 64), "base_size": (32, 65536)}
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            values = value if name == "scales" else [value]
            if value is not None and not (len(values) and all(low <= each <= high for each in values)):
                raise UserError(f"{format_option(name, value)} must be from {low} to {high}.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise UserError(f"{format_option('threshold', self.threshold)} must be between 0 and 1.")
        if self.scale and self.base_size:
            raise UserError(
                f"{format_option('scale', self.scale)} and {format_option('base_size', self.base_size)} "
                "both set the scale. Give one of them."
            )


@dataclass(frozen=True)
class PredictOptions(ImageOptions, InferenceOptions):
    """The keywords of :meth:`Segmenter.predict`, which are also flags of ``predict`` and ``eval``."""

    def __post_init__(self) -> None:
        ImageOptions.__post_init__(self)
        InferenceOptions.__post_init__(self)
