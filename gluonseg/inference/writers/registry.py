"""The output formats by name, and the choice of writers for an input or a path."""

import math
from dataclasses import dataclass
from pathlib import Path

from gluonseg.data.readers.decoder import MAX_PIXELS
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.inference.prediction import SourceInfo
from gluonseg.inference.writers.area_table import AreaTableWriter
from gluonseg.inference.writers.base import Writer
from gluonseg.inference.writers.geotiff import GeoTiffWriter
from gluonseg.inference.writers.images import MaskWriter, OverlayWriter, OwnValuesWriter, ProbabilityWriter
from gluonseg.inference.writers.polygons.coco import CocoWriter
from gluonseg.inference.writers.polygons.geojson import GeoJsonWriter
from gluonseg.inference.writers.polygons.labelme import LabelMeWriter
from gluonseg.inference.writers.polygons.yolo import YoloDataWriter, YoloWriter
from gluonseg.inference.writers.video import OverlayVideoWriter
from gluonseg.options import format_option, option

FORMATS: dict[str, tuple[type[Writer], ...]] = {
    "png": (MaskWriter,),
    "geotiff": (GeoTiffWriter,),
    "geojson": (GeoJsonWriter,),
    "coco": (CocoWriter,),
    "labelme": (LabelMeWriter,),
    "yolo": (YoloWriter, YoloDataWriter),
    "csv": (AreaTableWriter,),
}
"""The writers of each format. ``Result.save`` uses the first."""

GROUP = "Output"
_LOSSLESS_SUFFIXES = (".png", ".bmp", ".tif", ".tiff")


@dataclass(frozen=True)
class OutputOptions:
    """Which files to write for each input."""

    overlay: bool = option(False, "also write <stem>_overlay.jpg, with a legend", group=GROUP)
    probabilities: bool = option(False, "also write <stem>_probabilities.npy, HxWxC float32", group=GROUP)
    own_values: bool = option(
        False, "also write <stem>_values.png, in the training masks' values or colours", group=GROUP
    )
    overwrite: bool = option(
        False, "replace files that are not unedited predictions of the same input", group=GROUP
    )
    format: tuple[str, ...] = option(
        (),
        f"any of {' '.join(FORMATS)} (default: png for an image, also geotiff if it is georeferenced, "
        "geotiff for a stack, and an overlay video for a video)",
        group=GROUP,
    )

    def __post_init__(self) -> None:
        if isinstance(self.format, str):
            object.__setattr__(self, "format", (self.format,))
        for name in self.format:
            _get_format(name)

    def select_writers(self, source: SourceInfo) -> list[type[Writer]]:
        is_video = source.frame_rate is not None
        names = self.format or _get_default_formats(source)
        writers = [writer for name in dict.fromkeys(names) for writer in FORMATS[name]]
        if self.overlay or not writers:
            writers.append(OverlayVideoWriter if is_video else OverlayWriter)
        return writers + [OwnValuesWriter] * self.own_values + [ProbabilityWriter] * self.probabilities


def select_writer(path: Path, format: str | None, own_values: bool) -> type[Writer]:
    """Return the writer for one prediction in ``path``."""
    suffix = path.suffix.lower()
    if own_values:
        if suffix not in _LOSSLESS_SUFFIXES or format not in (None, "png"):
            raise UserError(f"Cannot save own_values=True as {path}: expected .png, .bmp or .tif.")
        return OwnValuesWriter
    named_suffix = {".bmp": ".png", ".tiff": ".tif"}.get(suffix, suffix)
    candidates = {format: _get_format(format)} if format else FORMATS | {"npy": (ProbabilityWriter,)}
    matches = {
        name: writer for name, (writer, *_) in candidates.items() if named_suffix == _get_suffix(writer)
    }
    if len(matches) == 1:
        return next(iter(matches.values()))
    if matches:
        raise UserError(
            f"{path} is ambiguous. Give {' or '.join(format_option('format', n) for n in matches)}."
        )
    expected = sorted({_get_suffix(writer) for writer, *_ in candidates.values()})
    raise UserError(f"Cannot save class ids as {path}: expected one of {', '.join(expected)}.")


def _get_suffix(writer: type[Writer]) -> str:
    return "." + writer.suffix.rpartition(".")[2]


def _get_format(name: str) -> tuple[type[Writer], ...]:
    if name not in FORMATS:
        raise create_unknown_name_error(format_option("format"), name, FORMATS)
    return FORMATS[name]


def _get_default_formats(source: SourceInfo) -> tuple[str, ...]:
    if source.frame_rate is not None:
        return ()
    if source.frame_count > 1 or math.prod(source.size) > MAX_PIXELS:
        return ("geotiff",)
    return ("png", "geotiff") if source.georeference_or_error else ("png",)
