"""The position of a raster on the ground, read through rasterio."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.readers.decoder import create_missing_extra_error, translate_errors

# Not every driver: a virtual raster under another suffix would open other files or URLs.
_DRIVERS = ["GTiff", "JP2OpenJPEG", "PNG", "JPEG", "BMP", "GIF", "WEBP"]
_GEOCENTRIC_CRS = "EPSG:4978"


@dataclass(frozen=True)
class Georeference:
    crs: Any
    """A rasterio CRS, or None if the file has only a transform."""
    transform: Any
    """An ``Affine`` from (column, row) to CRS coordinates."""
    pixel_area: float | None
    """Square metres at the centre of the raster, if the CRS is known."""

    @property
    def ground_resolution(self) -> float | None:
        """Metres per pixel."""
        return None if self.pixel_area is None else math.sqrt(self.pixel_area)


def has_georeference_sidecar(path: Path) -> bool:
    """Return whether a world file, or a GDAL ``.aux.xml`` file with a transform, accompanies ``path``."""
    suffix = path.suffix
    names = (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld") if suffix else ()
    if any(path.with_suffix(case).is_file() for name in names for case in (name.lower(), name.upper())):
        return True
    auxiliary_path = path.with_name(f"{path.name}.aux.xml")
    return auxiliary_path.is_file() and b"<GeoTransform" in auxiliary_path.read_bytes()


def read_georeference(path: Path) -> Georeference | None:
    """Return None if the file has no affine transform, as with ground control points only."""
    try:
        import rasterio
    except ImportError:
        raise create_missing_extra_error(f"The georeference of {path}", "geo") from None
    with translate_errors(path), warnings.catch_warnings(), rasterio.Env():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.io.DatasetReader(str(path.absolute()), driver=_DRIVERS) as dataset:
            crs, transform, size = dataset.crs or None, dataset.transform, dataset.shape
        if transform.is_identity and crs is None:
            return None
        return Georeference(crs, transform, _compute_pixel_area(crs, transform, size))


def _compute_pixel_area(crs: Any, transform: Any, size: tuple[int, int]) -> float | None:
    """Return the nominal area in a projected CRS, unless the projection distorts it by over 1%."""
    from rasterio import warp

    if crs is None or not (crs.is_projected or crs.is_geographic):
        return None
    nominal_area = abs(transform.determinant) * crs.linear_units_factor[1] ** 2 if crs.is_projected else None
    columns, rows = size[1] / 2 + np.array([-0.5, 0.5, 0, 0]), size[0] / 2 + np.array([0, 0, -0.5, 0.5])
    xs, ys, _ = np.reshape(transform, (3, 3)) @ [columns, rows, np.ones(4)]
    try:
        left, right, top, bottom = np.transpose(warp.transform(crs, _GEOCENTRIC_CRS, xs, ys, np.zeros(4)))
    except Exception:  # GDAL's error classes are private. The centre is outside the CRS's domain.
        return nominal_area
    area = float(np.linalg.norm(np.cross(right - left, bottom - top)))
    if not 0 < area < math.inf or (nominal_area and abs(area / nominal_area - 1) <= 0.01):
        return nominal_area
    return area
