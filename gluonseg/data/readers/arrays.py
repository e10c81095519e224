"""The decoder for arrays and tensors in memory."""

from pathlib import Path
from typing import Any

import numpy as np

from gluonseg.data.readers.decoder import Decoder, Window, check_band_count
from gluonseg.errors import UserError
from gluonseg.metrics import to_numpy


class ArrayDecoder(Decoder):
    """Reads windows of a frames x height x width x samples array, without copying the rest."""

    supports_windows, is_alpha_reliable = True, False

    def __init__(self, frames: np.ndarray, source: Path | str = "The array") -> None:
        super().__init__(source)
        self._frames, self.dtype = frames, frames.dtype.newbyteorder("=")
        self.frame_count, height, width, self.sample_count = frames.shape
        self.stored_size = height, width
        check_band_count(self.sample_count, self.name)
        self.has_alpha = self.sample_count == 4 or (self.sample_count == 2 and self.dtype == np.uint8)
        if self.dtype == bool:
            self.black_and_white = (0, 1)

    def decode(self, window: Window, frame: int) -> np.ndarray:
        return self._frames[frame][window].astype(self.dtype, order="C")


def convert_to_hwc(source: Any) -> np.ndarray:
    """Return an HW, HWC or CHW array or tensor, optionally a batch of one, as an HWC NumPy array."""
    if isinstance(source, np.ma.MaskedArray) and np.ma.is_masked(source):
        source = source.astype(np.float32).filled(np.nan)
    elif hasattr(source, "is_floating_point"):  # PyTorch. NumPy has no bfloat16.
        source = (source.detach().float() if source.is_floating_point() else source).cpu()
    try:
        array = np.asarray(to_numpy(source))
    except ValueError, TypeError:
        array = np.array(None)
    if array.dtype.kind not in "buif" or not array.ndim:
        raise UserError(
            f"An image must be a path, a Pillow image or a numeric array, not {type(source).__name__} "
            f"(dtype {array.dtype})."
        )
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim not in (2, 3) or not array.size:
        raise UserError(
            f"An image array must be non-empty with axes HW, HWC or CHW, not of shape {array.shape}. "
            "Pass several images as a list."
        )
    return array.transpose(1, 2, 0) if _is_channels_first(array.shape) else np.atleast_3d(array)


def _is_channels_first(shape: tuple[int, ...]) -> bool:
    """The first axis must be much the shortest, and the last too long for a plausible band count."""
    return len(shape) == 3 and 2 * shape[0] <= min(shape[1:]) and shape[2] > (4 if shape[0] <= 4 else 16)
