"""Class ids as palette images and as overlays."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from gluonseg.errors import UserError
from gluonseg.metrics import validate_class_ids
from gluonseg.viz.display import ImageLike, render_rgb
from gluonseg.viz.legend import Legend, Palette

IGNORE_COLOR = (224, 224, 192)  # The colour of PASCAL VOC's boundaries.
CHUNK_PIXELS = 1 << 20


def create_color_table(palette: Palette) -> np.ndarray:
    """Return an RGB row for each class, and a last row for id -1."""
    return np.array([*palette, IGNORE_COLOR], np.uint8)


def palette_image(labels: np.ndarray, palette: Palette) -> Image.Image:
    """Return an image whose pixel values are the class ids: mode P, or 16-bit grey if they need it.

    "Ignore" (-1) becomes the largest value, 255 or 65535.
    """
    labels = validate_class_ids(labels, len(palette), "mask")
    if labels.dtype.kind == "f":
        labels = labels.astype(np.int32)
    if len(palette) + (labels.min() < 0) > 256:
        return Image.fromarray(labels.astype(np.uint16))
    colors = np.zeros((256, 3), np.uint8)  # A shorter palette would be saved with fewer bits per pixel.
    colors[-1] = IGNORE_COLOR
    colors[: len(palette)] = palette
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette(colors.tobytes())
    return image


def overlay(
    image: ImageLike, labels: np.ndarray, palette: Palette, classes: Sequence[str] | None = None
) -> Image.Image:
    """Return the image, of any bands and depth, tinted by class. Ignored pixels keep their colour.

    Given ``classes``, the top left corner has a legend of those present, largest first.
    """
    labels = validate_class_ids(labels, len(palette), "mask")
    canvas = Image.fromarray(render_rgb(image))
    if labels.shape != canvas.size[::-1]:
        raise UserError(f"image has shape {canvas.size[::-1]}, but labels has shape {labels.shape}.")
    # One RGBA word for each class, and a transparent last one for id -1.
    colors = np.array([*((*color, 128) for color in palette), (0, 0, 0, 0)], np.uint8).view(np.uint32)[:, 0]
    areas, row_count = np.zeros(len(palette) + 1, np.int64), max(CHUNK_PIXELS // canvas.width, 1)
    for top in range(0, canvas.height, row_count):
        chunk = labels[top : top + row_count].astype(np.intp)
        tint = Image.fromarray(colors.take(chunk)[..., None].view(np.uint8))
        canvas.paste(tint, (0, top), tint)
        areas += np.bincount(chunk.ravel() + 1, minlength=len(areas))
    if classes is not None:
        present_ids = [index for index in np.argsort(-areas[1:], kind="stable").tolist() if areas[index + 1]]
        font_size = max(min(canvas.size) // 36, 9)
        legend = Legend([(classes[index], palette[index]) for index in present_ids], font_size)
        legend.draw(canvas, (0, 0), canvas.width, canvas.height // 4)
    return canvas


def create_thumbnail(image: ImageLike, max_side: int) -> Image.Image:
    """Return the image as RGB, with its longer side reduced to at most ``max_side``."""
    thumbnail = Image.fromarray(render_rgb(image))
    thumbnail.thumbnail((max_side, max_side), Image.Resampling.BILINEAR)
    return thumbnail


def resize_labels(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize by nearest pixel centre to ``size``, which is (width, height) as in Pillow."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(labels.shape, size[::-1], strict=True)
    )
    return labels[np.ix_(rows, columns)].astype(np.int32)
