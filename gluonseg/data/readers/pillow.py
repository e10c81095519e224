"""The decoder for Pillow images and for the formats that Pillow reads."""

import base64
import io
import json
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageMode

from gluonseg.data.readers.decoder import MAX_PIXELS, Decoder, Window, check_size, translate_errors
from gluonseg.files import PathLike

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_ANIMATED_FORMATS = ("PNG", "GIF", "WEBP", "AVIF")  # Not MPO, whose later frames are previews.

# Pillow's limit is lower than the one that `check_size` enforces.
if Image.MAX_IMAGE_PIXELS and Image.MAX_IMAGE_PIXELS < MAX_PIXELS:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)


class PillowDecoder(Decoder):
    """Decodes a file, or the current frame of a caller's Pillow image, which it leaves open."""

    def __init__(self, source: Path | Image.Image, frame_count: int = 1) -> None:
        super().__init__(source if isinstance(source, Path) else "The image")
        image: Any = _open_file(source) if isinstance(source, Path) else source
        self._image, self.stored_size = image, (image.height, image.width)
        self._cached_frame: tuple[int, np.ndarray] | None = None
        self.is_lossy = image.format in ("JPEG", "MPO", "AVIF")
        if image.format != "TIFF":  # Pillow applies a TIFF's orientation itself.
            self.orientation = read_orientation(image)
        is_animated = self.path and image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False)
        self.frame_count = image.n_frames if is_animated else frame_count
        self._mode = self._select_mode()
        mode = ImageMode.getmode(self._mode)
        self._is_16bit_color = _is_16bit_color_png(image)
        self.dtype = np.dtype(np.uint16 if self._is_16bit_color else mode.typestr).newbyteorder("=")
        self.sample_count, self.has_alpha = len(mode.bands), "A" in mode.bands
        if self._mode == "1":
            self.black_and_white = (0, 1)
        elif self._mode == "P":
            self.palette = _read_palette(image)

    def _select_mode(self) -> str:
        mode = self._image.mode
        # The frames of an animation may differ in palette.
        is_direct = mode in ("1", "L", "LA", "RGB", "RGBA") or (mode == "P" and self.frame_count == 1)
        if is_direct or mode[0] in "IF":
            return mode
        return "RGBA" if self._image.has_transparency_data else "RGB"

    def decode(self, window: Window, frame: int) -> np.ndarray:
        if self._cached_frame is None or self._cached_frame[0] != frame:
            self._cached_frame = frame, np.atleast_3d(self._decode_frame(frame))
        return self._cached_frame[1][window].astype(self.dtype)

    def _decode_frame(self, frame: int) -> np.ndarray:
        image = self._image
        if self._is_16bit_color:
            image.fp.seek(0)
            pixels = cv2.imdecode(np.frombuffer(image.fp.read(), np.uint8), cv2.IMREAD_UNCHANGED)
            if pixels is None:
                raise ValueError("invalid PNG data")
            return pixels[..., [2, 1, 0, 3][: self.sample_count]]
        if self.frame_count > 1:
            image.seek(frame)
            if (image.height, image.width) != self.stored_size:
                raise ValueError(f"frame {frame} differs in size from frame 0")
        return np.asarray(image if image.mode == self._mode else image.convert(self._mode))

    def clear_cache(self) -> None:
        self._cached_frame = None

    def close(self) -> None:
        super().close()
        if self.path:
            self._image.close()


@contextmanager
def open_image(path: PathLike) -> Iterator[Image.Image]:
    """Open a file with Pillow. A decoding error inside the block becomes a UserError."""
    with translate_errors(path), closing(_open_file(Path(path))) as image:
        yield image


def read_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8."""
    # The base class's method, because PNG's override decodes the whole file in search of EXIF.
    orientation: Any = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in range(1, 9) else 1


def _open_file(path: Path) -> Image.Image:
    ImageFile.LOAD_TRUNCATED_IMAGES = False  # Importing GluonCV enables it, which pads truncated files.
    source: Path | io.BytesIO = path
    if path.suffix.lower() == ".json":  # A LabelMe file with an embedded image.
        source = io.BytesIO(base64.b64decode(json.loads(path.read_bytes())["imageData"]))
    try:
        image = Image.open(source, formats=_FORMATS)
    except Image.UnidentifiedImageError:
        raise ValueError("not a known image format") from None
    except Image.DecompressionBombError:
        check_size(np.inf, 1, path)
        raise
    if image.height * image.width > MAX_PIXELS:
        image.close()
        check_size(image.height, image.width, path)
    return image


def _is_16bit_color_png(image: Any) -> bool:
    """Pillow keeps only the high byte of such a file."""
    is_color_png = image.format == "PNG" and image.mode in ("RGB", "RGBA")
    return is_color_png and bool(image.tile) and ";16" in str(image.tile[0].args)


def _read_palette(image: Any) -> np.ndarray:
    owner = image
    if getattr(image, "tile", None) and image.palette:  # `getpalette` would decode the whole file.
        raw_mode, content = image.palette.getdata()
        owner = Image.new("P", (1, 1))
        owner.putpalette(content, raw_mode)
    palette = np.zeros((256, 4), np.uint8)
    palette[:, 3] = 255
    colors = np.frombuffer(bytes(owner.getpalette("RGBA") or ()), np.uint8).reshape(-1, 4)[:256]
    palette[: len(colors)] = colors
    transparency = image.info.get("transparency")
    if isinstance(transparency, bytes):
        palette[: len(transparency), 3] = list(transparency)
    elif transparency is not None:
        palette[transparency, 3] = 0
    return palette[:, :3] if palette[:, 3].min() == 255 else palette
