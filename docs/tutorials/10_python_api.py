"""
Training from your own pipeline
===============================

``gluonseg.train`` takes any sequence of (image, mask) pairs: a list of arrays, or a Gluon or PyTorch dataset.
This page trains on one, with an albumentations pipeline and a callback.
"""

import os
import pickle
from tempfile import TemporaryDirectory

import albumentations
import matplotlib.pyplot as plt
import numpy as np

import gluonseg
from gluonseg.viz.plots import plot_comparison

EPOCHS = 2 if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else 12
CLASSES = ["wall", "cell"]

temporary_directory = TemporaryDirectory()

# %%
# The data
# --------
# A sequence needs only ``__len__`` and ``__getitem__``. This one draws cells separated by walls when they are
# requested. Its masks get the same checks as a directory's, and gluonseg does not keep a large one in memory.


class Cells:
    def __init__(self, seeds):
        self.seeds = seeds

    def __len__(self):
        return len(self.seeds)

    def __getitem__(self, index):
        rng = np.random.default_rng(self.seeds[index])
        pixels = np.stack(np.mgrid[:128, :128], axis=-1)[:, :, None]
        distances = np.sort(np.linalg.norm(pixels - rng.uniform(0, 128, (12, 2)), axis=-1))
        mask = (distances[..., 1] - distances[..., 0] > 6).astype(np.uint8)
        image = rng.normal(90 + 50 * mask[..., None], 40, (128, 128, 3))
        return image.clip(0, 255).astype(np.uint8), mask


train_pairs, val_pairs, test_pairs = Cells(range(24)), Cells(range(100, 104)), Cells(range(200, 204))

# %%
# A transform and a callback
# --------------------------
# ``transform`` replaces the built-in augmentation. Leave out ``Normalize`` and ``ToTensorV2``: the model
# normalises its own input, in training and in prediction. A callback overrides any hook, and may end the run.

transform = albumentations.Compose([albumentations.D4(), albumentations.RandomBrightnessContrast()])


class StopAtTarget(gluonseg.training.Callback):
    def on_validation_end(self, row):
        print(f"step {row['step']}: val mIoU {row['val_miou']:.1%}")
        self.should_stop = row["val_miou"] > 0.95


run = gluonseg.train(
    train_pairs,
    val_dataset=val_pairs,
    classes=CLASSES,
    transform=transform,
    callbacks=[StopAtTarget()],
    epochs=EPOCHS,
    runs_dir=temporary_directory.name,
)

# %%
# Evaluate and predict
# --------------------
# ``evaluate`` takes the same kinds of data. A list of images gives a list of results, which can be pickled,
# for example to return them from another process.

segmenter = run.load()
print(gluonseg.evaluate(segmenter, test_pairs))

images, masks = zip(test_pairs[0], test_pairs[1], strict=True)
results = pickle.loads(pickle.dumps(segmenter.predict(list(images))))
plot_comparison(images[0], masks[0], results[0].labels, CLASSES, segmenter.label_map.palette)
plt.show()
