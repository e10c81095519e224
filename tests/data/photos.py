"""Photo-like test images, and the edits by which copies of them arise."""

import io

import cv2
import numpy as np
from PIL import Image


def create_photo(seed, size=(96, 128)):
    """Return a random image with detail at several scales, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(side, side, 3)), size[::-1], interpolation=cv2.INTER_CUBIC) / side**0.5
        for side in (4, 8, 16, 32)
    ]
    return (128 + 70 * sum(layers)).clip(0, 255).astype(np.uint8)


def add_masks(images):
    """Pair each image with a mask whose left half is class 1."""
    return [(image, np.indices(image.shape[:2])[1] < image.shape[1] // 2) for image in images]


def compress_image(image, quality=60):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=quality)
    return np.array(Image.open(buffer))


def scale_image(image, width_factor, height_factor, resampling=Image.Resampling.BICUBIC):
    size = round(image.shape[1] * width_factor), round(image.shape[0] * height_factor)
    return np.array(Image.fromarray(image).resize(size, resampling))


def create_panning_frames(count, seed=0, step=2):
    scene = create_photo(seed, (96, 128 + step * count))
    return [scene[:, step * index :][:, :128].copy() for index in range(count)]


def create_fixed_camera_frames(count, seed=0):
    """Return frames of one background with sensor noise, and a small object that moves slowly."""
    background, rng, frames = create_photo(seed), np.random.default_rng(seed), []
    for index in range(count):
        frames.append((background + rng.normal(0, 1, background.shape)).clip(0, 255).astype(np.uint8))
        frames[-1][40:44, 10 + index : 14 + index] = 255
    return frames


COPY_EDITS = {
    "identical": lambda image: image,
    "compressed": compress_image,
    "halved": lambda image: scale_image(image, 0.5, 0.5),
    "enlarged": lambda image: scale_image(image, 1.7, 1.7, Image.Resampling.NEAREST),
    "stretched": lambda image: compress_image(scale_image(image, 0.8, 1.2), 80),
    "mirrored": lambda image: image[:, ::-1],
    "upside down": lambda image: compress_image(image[::-1], 85),
    "quarter turn": np.rot90,
}
