"""Small test data sets, and functions that write them in different encodings."""

import numpy as np
from PIL import ExifTags, Image

SIZE = (24, 32)
CLASS_NAMES = ("road", "car", "tree")
COLORS = np.array([(10, 20, 30), (200, 30, 40), (20, 190, 60)], np.uint8)


def make_pairs(count=4, classes=3, seed=0):
    """Return noise images, with masks of 4x4 blocks in which every class occurs."""
    rng = np.random.default_rng(seed)
    blocks = (rng.permutation(48).reshape(6, 8) % classes for _ in range(count))
    return [
        (rng.integers(0, 256, (*SIZE, 3), np.uint8), np.kron(ids, np.ones((4, 4))).astype(np.uint8))
        for ids in blocks
    ]


def save_image(path, image, **save_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **save_options)
    return path


def write_pairs(root, pairs, image="images/{i}.png", mask="masks/{i}.png", encode=lambda ids: ids, **fields):
    """Save ``pairs`` under ``root``. ``image`` and ``mask`` are formatted with the index and ``fields``."""
    for index, (pixels, ids) in enumerate(pairs):
        save_image(root / image.format(i=index, **fields), pixels)
        save_image(root / mask.format(i=index, **fields), encode(ids))
    return root


def create_palette_image(indices, colors):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colors, np.uint8).tobytes())
    return image


def create_encoder(values, dtype=np.uint8):
    """Return a function that maps class id ``i`` to ``values[i]``."""
    return lambda ids: np.array(values, dtype)[ids]


def serialize_pairs(pairs):
    """Return the pixels of ``pairs`` in a form that compares equal in any order."""
    return sorted((image.tobytes(), labels.astype(np.int16).tobytes()) for image, labels in pairs)


def serialize_dataset(dataset):
    return serialize_pairs(pair for split in dataset.splits.values() for pair in split)


def create_exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def write_voc(root, pairs, val=2):
    """Write VOC's layout, with the last ``val`` pairs as its val split."""
    directory = write_pairs(root / "VOC2012", pairs, "JPEGImages/{i}.jpg", "SegmentationClass/{i}.png")
    list_directory = directory / "ImageSets/Segmentation"
    list_directory.mkdir(parents=True)
    names = [f"{index}\n" for index in range(len(pairs))]
    (list_directory / "train.txt").write_text("".join(names[:-val]))
    (list_directory / "val.txt").write_text("".join(names[-val:]))
    return root
