"""The base class of the format decoders, which return stored samples without interpreting them."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np

from gluonseg.errors import UserError
from gluonseg.runtime.installation import format_install_command

MAX_PIXELS = 16384 * 12288
"""The limit for one read. A TIFF may be larger if it is read by window."""
MAX_SAMPLES = 4 * MAX_PIXELS
MAX_BANDS = 1024

Window = tuple[slice, slice]
"""Rows and columns."""


class Decoder(ABC):
    """An open image source. A subclass sets the attributes and implements ``decode``."""

    name: str
    stored_size: tuple[int, int]
    sample_count: int
    """Samples per pixel, including alpha."""
    dtype: np.dtype
    path: Path | None = None
    orientation = 1
    frame_count = 1
    frame_rate: Fraction | None = None
    palette: np.ndarray | None = None
    """A uint8 RGB or RGBA row for each index."""
    has_alpha = False
    """Whether the last sample is declared as alpha."""
    is_alpha_reliable = True
    """False for sources in which a data band is commonly declared as alpha."""
    black_and_white: tuple[int, int] = (0, 255)
    """The stored values of black and of white, in a source of up to 8 bits per sample."""
    nodata: float | None = None
    band_names: tuple[str, ...] = ()
    has_embedded_georeference = False
    is_lossy = False
    supports_windows = False
    """Whether a window is read without decoding the whole frame."""

    def __init__(self, source: Path | str) -> None:
        self.name, self._lock = str(source), threading.Lock()
        if isinstance(source, Path):
            self.path = source

    @abstractmethod
    def decode(self, window: Window, frame: int) -> np.ndarray:
        """Return a new HxWxS array of the samples in ``window``, which is in stored coordinates."""

    def decode_validity(self, window: Window, frame: int) -> np.ndarray | None:
        """Return the HxW mask of valid pixels, if the source stores one apart from its samples."""
        return None

    def clear_cache(self) -> None:  # noqa: B027
        """Release decoded pixels."""

    def close(self) -> None:
        self.clear_cache()

    @property
    def size(self) -> tuple[int, int]:
        """The upright (height, width)."""
        height, width = self.stored_size
        return (width, height) if self.orientation > 4 else (height, width)

    def read(self, window: Window | None, frame: int | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the upright HxWxS samples, and a mask that broadcasts to them and is true at nodata."""
        stored_window, frame = self._locate_window(window), self._check_frame(frame)
        with self._lock, translate_errors(self.name):
            samples = apply_exif_orientation(self.decode(stored_window, frame), self.orientation)
            validity = self.decode_validity(stored_window, frame)
        is_nodata = None
        if self.nodata is not None:
            with np.errstate(over="ignore"):
                is_nodata = samples == self.nodata
        if validity is not None:
            is_invalid = apply_exif_orientation(~validity, self.orientation)[..., None]
            is_nodata = is_invalid if is_nodata is None else is_nodata | is_invalid
        return samples, is_nodata if is_nodata is not None and is_nodata.any() else None

    def _locate_window(self, window: Window | None) -> Window:
        """Clip an upright window to the image, and return it in stored coordinates."""
        parts, flips = [], _get_flips(self.orientation)
        for part, length, is_flipped in zip(window or np.s_[:, :], self.size, flips, strict=True):
            start, stop, step = part.indices(length)
            if step != 1 or start >= stop:
                raise UserError(
                    f"window={window} must be non-empty, with step 1, in an image of {self.size}."
                )
            parts.append(slice(length - stop, length - start) if is_flipped else slice(start, stop))
        rows, columns = parts[::-1] if self.orientation > 4 else parts
        check_size(*get_window_size((rows, columns)), self.name, self.sample_count)
        return rows, columns

    def _check_frame(self, frame: int | None) -> int:
        if frame is None and self.frame_count > 1:
            raise UserError(
                f"{self.name} has {self.frame_count} frames, but a single image is expected here."
            )
        if not 0 <= (frame or 0) < self.frame_count:
            raise UserError(f"frame={frame} is out of range: {self.name} has {self.frame_count} frames.")
        return int(frame or 0)


def get_window_size(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def check_size(height: float, width: float, name: object, band_count: int = 1) -> None:
    """Raise UserError if an image of this size may not be held in memory."""
    limit = min(MAX_PIXELS, MAX_SAMPLES // band_count)
    if height * width > limit:
        bands = f" for {band_count} bands" if limit < MAX_PIXELS else ""
        raise UserError(
            f"{name} is over the limit of {math.floor(limit / 1e6)} megapixels{bands}. Split it into tiles."
        )


def check_band_count(band_count: int, name: object) -> None:
    if band_count > MAX_BANDS:
        raise UserError(f"{name} has {band_count} bands, over the limit of {MAX_BANDS}.")


def apply_exif_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return stored pixels as a viewer displays them under an EXIF ``orientation``."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    flip_rows, flip_columns = _get_flips(orientation)
    return np.ascontiguousarray(pixels[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1])


def _get_flips(orientation: int) -> tuple[bool, bool]:
    return orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)


def create_missing_extra_error(name: object, extra: str) -> UserError:
    return UserError(f"{name} needs the {extra!r} extra. Run {format_install_command(extra)}.")


@contextmanager
def translate_errors(name: object) -> Iterator[None]:
    """Convert any decoding error inside the block to a UserError that names the source."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except FileNotFoundError:
        raise UserError(f"{name} does not exist. Check the path.") from None
    except Exception as error:  # The decoding libraries share no base exception.
        cause = str(error) or type(error).__name__
        raise UserError(f"{name} cannot be read ({cause}). Replace or remove it.") from error
