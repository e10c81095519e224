"""Masks for the label tests, and functions that open them as a data set."""

import io

import numpy as np
import tifffile
from PIL import Image, ImageDraw

from gluonseg.data import DataOptions, open_dataset
from tests.data.saving import CLASS_NAMES, COLORS, make_pairs, save_image, serialize_pairs

PAIRS = make_pairs()
BINARY = make_pairs(classes=2)
COLOR_TABLE = "name,r,g,b\n" + "".join(
    f"{n},{r},{g},{b}\n" for n, (r, g, b) in zip(CLASS_NAMES, COLORS, strict=True)
)


def serialize_relabeled(pairs, ids):
    return serialize_pairs((image, np.array(ids)[labels]) for image, labels in pairs)


def draw_disc(size=96, scale=1):
    canvas = Image.new("L", (size * scale,) * 2)
    ImageDraw.Draw(canvas).ellipse([20 * scale, 20 * scale, 70 * scale - 1, 80 * scale - 1], fill=255)
    return canvas.reduce(scale)


def draw_scene(seed, disc_id, corner_ids=(), size=96):
    """Return a mask with a disc of ``disc_id``, and a square of each of ``corner_ids`` on the left."""
    rng, (rows, columns) = np.random.default_rng(seed), np.mgrid[:size, :size] / size
    mask = (np.hypot(rows - rng.uniform(0.4, 0.6), columns - 0.62) < rng.uniform(0.2, 0.3)) * disc_id
    for index, class_id in enumerate(corner_ids):
        mask[index * size // 3 :][: size // 4 - 1, : size // 4 - 1] = class_id
    return mask.astype(np.uint8)


def compress_jpeg(mask, quality):
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(mask)).save(buffer, "JPEG", quality=quality)
    return np.array(Image.open(buffer))


def write_nodata_tiff(path, mask, nodata):
    tifffile.imwrite(path, mask, extratags=[(42113, "s", 0, str(nodata))])


def write_masks(root, masks, name="masks/{i:03}.png", image_name="images/{i:03}.png", save=save_image):
    """Save ``masks`` with a noise image for each."""
    for index, mask in enumerate(masks):
        image = np.random.default_rng(index).integers(0, 256, (*np.shape(mask)[:2], 3), np.uint8)
        save_image(root / image_name.format(i=index), image)
        path = root / name.format(i=index)
        path.parent.mkdir(parents=True, exist_ok=True)
        save(path, mask)
    return root


def open_masks(root, label_map_of_model=None, **options):
    return open_dataset(root, DataOptions(val_fraction=0, **options), label_map_of_model)


def read_all_labels(dataset):
    return np.array([split.read_labels(i) for split in dataset.splits.values() for i in range(len(split))])
