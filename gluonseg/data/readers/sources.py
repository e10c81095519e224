"""Selecting the decoder for a source, and pooling the open decoders of stacks and videos."""

import os
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from PIL import Image

from gluonseg.data.readers.arrays import ArrayDecoder, convert_to_hwc
from gluonseg.data.readers.decoder import Decoder, translate_errors
from gluonseg.data.readers.jpeg2000 import JPEG2000_SIGNATURES, Jpeg2000Decoder
from gluonseg.data.readers.paths import is_unsupported_image, is_video
from gluonseg.data.readers.pillow import PillowDecoder
from gluonseg.data.readers.tiff.pages import TIFF_SIGNATURES, open_tiff
from gluonseg.data.readers.video import VideoDecoder
from gluonseg.errors import UserError

POOL_SIZE = 16

# Reopening a sequence for each frame would take quadratic time, so released decoders stay open.
_idle_decoders: dict[Hashable, Decoder] = {}
_pool_keys: WeakKeyDictionary[Decoder, Hashable] = WeakKeyDictionary()
_pool_lock = threading.Lock()


def acquire_decoder(source: Any) -> Decoder:
    """Return a decoder for a path, a Pillow image or an array. Pass it to ``release_decoder`` afterwards."""
    if isinstance(source, Image.Image):
        with translate_errors("The image"):
            return PillowDecoder(source)
    if not isinstance(source, str | os.PathLike):
        return ArrayDecoder(convert_to_hwc(source)[None])
    path = Path(source)
    with translate_errors(path):
        status = path.stat()
        # Each thread keeps its own position in a video, and a forked process must not share a file offset.
        key = (path, status.st_ino, status.st_ctime_ns, status.st_size, os.getpid(), threading.get_ident())
        with _pool_lock:
            idle_decoder = _idle_decoders.pop(key, None)
        decoder = idle_decoder or _open_file(path)
    if decoder.frame_count > 1 and not isinstance(decoder, ArrayDecoder):
        with _pool_lock:
            _pool_keys[decoder] = key
    return decoder


def release_decoder(decoder: Decoder) -> None:
    decoder.clear_cache()
    with _pool_lock:
        key = _pool_keys.get(decoder)
        if key is None or _idle_decoders.setdefault(key, decoder) is not decoder:
            decoder.close()
        elif len(_idle_decoders) > POOL_SIZE:
            _idle_decoders.pop(next(iter(_idle_decoders))).close()


def _open_file(path: Path) -> Decoder:
    if is_unsupported_image(path):
        raise UserError(f"{path} is in an unsupported image format. Convert it to TIFF or PNG.")
    if is_video(path):
        return VideoDecoder(path)
    with path.open("rb", buffering=0) as file:
        signature = file.read(8)
    if signature.startswith(TIFF_SIGNATURES):
        return open_tiff(path)
    return Jpeg2000Decoder(path) if signature.startswith(JPEG2000_SIGNATURES) else PillowDecoder(path)
