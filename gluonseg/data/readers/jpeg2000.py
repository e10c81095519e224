"""The JPEG 2000 decoder. Pillow would reduce colour to 8 bits and refuse more than four bands."""

import struct
from pathlib import Path

import numpy as np

from gluonseg.data.readers.decoder import Decoder, Window, check_band_count, check_size

JPEG2000_SIGNATURES = (b"\x00\x00\x00\x0cjP  ", b"\xff\x4f\xff\x51")
_GEOREFERENCE_MARKERS = (bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"), b"gml.root-instance")


class Jpeg2000Decoder(Decoder):
    is_alpha_reliable = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._content = path.read_bytes()
        self._pixels: np.ndarray | None = None
        # The codestream begins with its SIZ marker segment (ISO/IEC 15444-1, A.5.1).
        start = self._content.index(JPEG2000_SIGNATURES[1])
        right, bottom, left, top, self.sample_count, depth = struct.unpack_from(
            ">8x4I16xHB", self._content, start
        )
        self.stored_size = bottom - top, right - left
        if min(*self.stored_size, self.sample_count) < 1:
            raise ValueError("invalid SIZ marker")
        check_band_count(self.sample_count, path)
        check_size(*self.stored_size, path, self.sample_count)
        is_signed, bit_count = depth >> 7, (depth & 127) + 1
        self.dtype = np.dtype(
            f"{'i' if is_signed else 'u'}{1 if bit_count <= 8 else 2 if bit_count <= 16 else 4}"
        )
        self.black_and_white = (0, 2**bit_count - 1)
        self.has_alpha = self.sample_count in (2, 4)
        self.has_embedded_georeference = any(marker in self._content for marker in _GEOREFERENCE_MARKERS)

    def decode(self, window: Window, frame: int) -> np.ndarray:
        import imagecodecs

        if self._pixels is None:
            pixels = imagecodecs.jpeg2k_decode(self._content, planar=False)
            self._pixels = pixels.reshape(*self.stored_size, self.sample_count)
        return self._pixels[window].astype(self.dtype)
