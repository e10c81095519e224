"""The perceptual hash of an image, and the record of many that a checkpoint stores.

A fingerprint holds a digest of the pixels, the image size, and the 12 x 12 lowest DCT coefficients of the
luma, weighted by frequency so that edges count as much as large areas.
"""

import base64
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from gluonseg.errors import UserError

THUMBNAIL_SIDE = 48
_FREQUENCY_COUNT = 12
_FINGERPRINT_DTYPE = np.dtype(
    [("digest", "<u8"), ("size", "<u4", 2), ("coefficients", "i1", (_FREQUENCY_COUNT, _FREQUENCY_COUNT))]
)
_RECORD_VERSION = 1
FREQUENCIES = np.mgrid[:_FREQUENCY_COUNT, :_FREQUENCY_COUNT]
_WEIGHTS = np.hypot(*FREQUENCIES)


def compute_fingerprint(thumbnail: np.ndarray, digest: int, size: tuple[int, int]) -> bytes:
    """Hash a float32 luma thumbnail of side ``THUMBNAIL_SIDE``. ``digest`` is 0 for a flat image."""
    coefficients = cv2.dct(thumbnail)[:_FREQUENCY_COUNT, :_FREQUENCY_COUNT] * _WEIGHTS
    peak = np.abs(coefficients).max()
    quantized = np.rint(coefficients * (127 / peak)) if digest and peak > 0 else 0
    return np.array((digest, size, quantized), _FINGERPRINT_DTYPE).tobytes()


def stack_fingerprints(fingerprints: Iterable[bytes]) -> np.ndarray:
    """Return a structured array with the fields ``digest``, ``size`` and ``coefficients``."""
    return np.frombuffer(b"".join(fingerprints), _FINGERPRINT_DTYPE)


def encode_fingerprints(fingerprints: np.ndarray) -> dict[str, Any]:
    """Return the JSON record that a checkpoint stores."""
    return {"version": _RECORD_VERSION, "data": base64.b64encode(fingerprints.tobytes()).decode()}


def decode_fingerprints(record: dict[str, Any]) -> np.ndarray:
    """Invert :func:`encode_fingerprints`."""
    try:
        if record["version"] != _RECORD_VERSION:
            raise ValueError(f"version is {record['version']!r}, expected {_RECORD_VERSION}")
        return stack_fingerprints([base64.b64decode(record["data"], validate=True)])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"Invalid record of training images: {error}.") from error


def merge_fingerprints(*records: dict[str, Any] | None) -> dict[str, Any]:
    """Return the union of records from ``Split.get_fingerprints``. None counts as empty."""
    rows = (row.tobytes() for record in records if record for row in decode_fingerprints(record))
    return encode_fingerprints(stack_fingerprints(dict.fromkeys(rows)))
