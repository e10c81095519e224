"""The peers of the accuracy benchmark. Each is trained for a fixed time, and labels the test images.

Usage: ``python -m benchmarks.accuracy_peers ARRAYS.npz PEER MINUTES SEED``. The time covers training alone.
"""

import math
import sys
import time
from typing import NamedTuple

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from torch.nn import functional

PHOTO_SIDE = 384  # photos are reduced to this side, so that a crop holds whole objects
FOREST_IMAGE_COUNT, FOREST_PIXEL_COUNT = 20, 200_000


class Recipe(NamedTuple):
    architecture: str
    options: dict
    crop_size: int
    batch_size: int
    encoder_lr: float
    decoder_lr: float


RECIPES = {
    "unet": Recipe("unet", {"encoder_name": "tu-resnet18"}, 192, 4, 1e-3, 2e-3),
    "mobilenet": Recipe(
        "fpn",
        {
            "encoder_name": "tu-mobilenetv3_large_100",
            "decoder_pyramid_channels": 64,
            "decoder_segmentation_channels": 32,
            "decoder_dropout": 0.0,
        },
        256,
        6,
        1e-3,
        6e-3,
    ),
}


def train_network(recipe, images, labels, class_count, kind, seconds, rng):
    """Fine-tune every layer with AdamW and cross-entropy plus Dice, and return the prediction function."""
    scale = min(PHOTO_SIDE / math.sqrt(labels[0].size), 1) if kind == "photos" else 1

    def sample_crop():
        index = rng.integers(len(images))
        zoom = scale * (rng.uniform(0.8, 1.25) if kind != "overhead" else 1)
        side = min(round(recipe.crop_size / zoom), *labels[index].shape)
        top, left = (rng.integers(length - side + 1) for length in labels[index].shape)
        window, size = np.s_[top : top + side, left : left + side], (recipe.crop_size,) * 2
        x = torch.from_numpy(cv2.resize(images[index][window], size)).permute(2, 0, 1)
        y = torch.from_numpy(cv2.resize(labels[index][window], size, interpolation=cv2.INTER_NEAREST_EXACT))
        turns = int(rng.integers(4)) if kind == "overhead" else 0
        crops = [array.rot90(turns, (-2, -1)) for array in (x, y.long())]
        return [array.flip(-1) for array in crops] if rng.random() < 0.5 else crops

    network = smp.create_model(
        recipe.architecture, in_channels=images[0].shape[2], classes=class_count, **recipe.options
    ).to(memory_format=torch.channels_last)
    decoder_parameters = [*network.decoder.parameters(), *network.segmentation_head.parameters()]
    optimizer = torch.optim.AdamW(
        [{"params": network.encoder.parameters()}, {"params": decoder_parameters}], fused=True
    )
    dice_loss = smp.losses.DiceLoss("multiclass", ignore_index=-1)
    start_time = time.monotonic()
    while (progress := (time.monotonic() - start_time) / seconds) < 1:
        for group, lr in zip(optimizer.param_groups, (recipe.encoder_lr, recipe.decoder_lr), strict=True):
            group["lr"] = lr * min(progress / 0.05 + 0.05, 1) * (1 - progress)
        x, y = map(torch.stack, zip(*(sample_crop() for _ in range(recipe.batch_size)), strict=True))
        if y.max() < 0:
            continue
        logits = network(x.contiguous(memory_format=torch.channels_last)).contiguous()
        optimizer.zero_grad()
        (functional.cross_entropy(logits, y, ignore_index=-1) + dice_loss(logits, y)).backward()
        optimizer.step()
    network.eval()

    @torch.inference_mode()
    def predict(image):
        x = torch.from_numpy(cv2.resize(image, None, fx=scale, fy=scale)).permute(2, 0, 1)[None]
        height, width = x.shape[2:]
        logits = network(functional.pad(x, (0, -width % 32, 0, -height % 32), "reflect"))
        logits = functional.interpolate(logits[..., :height, :width], image.shape[:2], mode="bilinear")
        return logits[0].max(0).indices.numpy()

    return predict


def train_forest(images, labels, rng):
    """Fit a random forest to scikit-image's multiscale features, and return the prediction function."""

    def compute_features(image):
        features = multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=-1)
        return np.concatenate([image, features], -1).reshape(image[..., 0].size, -1)

    indices, samples = rng.permutation(len(images))[:FOREST_IMAGE_COUNT], []
    for index in indices:
        pixels = rng.permutation(np.flatnonzero(labels[index] >= 0))[: FOREST_PIXEL_COUNT // len(indices)]
        samples.append((compute_features(images[index])[pixels], labels[index].ravel()[pixels]))
    forest = RandomForestClassifier(
        50, max_depth=16, max_samples=0.25, n_jobs=-1, random_state=int(rng.integers(2**31))
    ).fit(*map(np.concatenate, zip(*samples, strict=True)))
    return lambda image: forest.predict(compute_features(image)).reshape(image.shape[:2])


def main(path, peer, minutes, seed):
    arrays, rng = dict(np.load(path)), np.random.default_rng(int(seed))
    torch.manual_seed(int(seed))
    images, labels, test_images = (
        [array for key, array in arrays.items() if key.startswith(name)]
        for name in ("images", "labels", "test_images")
    )
    pixels = np.concatenate([image[::4, ::4].reshape(-1, image.shape[2]) for image in images])
    mean, std = np.float32([statistic(pixels, 0, np.float64) for statistic in (np.nanmean, np.nanstd)])
    images, test_images = (
        [np.nan_to_num((image - mean) / std) for image in group] for group in (images, test_images)
    )
    if peer == "forest":
        predict = train_forest(images, labels, rng)
    else:
        data = images, labels, int(arrays["class_count"]), str(arrays["kind"])
        predict = train_network(RECIPES[peer], *data, 60 * float(minutes), rng)
    np.savez(path, *(predict(image).astype(np.uint8) for image in test_images))


if __name__ == "__main__":
    main(*sys.argv[1:])
