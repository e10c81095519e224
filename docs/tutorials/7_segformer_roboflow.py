"""
SegFormer on a Roboflow export
==============================

This fine-tunes SegFormer-B0 (Xie et al., 2021), a small transformer, on a data set just as Roboflow exports
it. It sets up early stopping, and shows where TensorBoard finds the run.
"""

# sphinx_gallery_thumbnail_number = -1
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

import gluonseg
from gluonseg.data import open_dataset
from gluonseg.data.synthetic import real_or_drawn
from gluonseg.model_zoo import Spec, build_model
from gluonseg.viz.plots import plot_comparison

MINUTES = 0.12 if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else 1

temporary_directory = TemporaryDirectory()

# %%
# The export
# ----------
# In Roboflow, export as "Semantic Segmentation Masks" and unzip the file. ``train``, ``valid`` and ``test``
# each hold ``x.jpg`` beside ``x_mask.png``, and a ``_classes.csv`` that names the masks' values. Set
# ``folder`` to yours. The example is Matterport's balloon photos.

folder, _ = real_or_drawn("own/balloons", temporary_directory.name)
dataset = open_dataset(folder)
print(dataset.describe())

# %%
# The encoder's weights
# ---------------------
# ``mit_b0`` starts from ``nvidia/mit-b0`` on the Hugging Face hub, which is licensed for non-commercial use.
# gluonseg never falls back to random weights by itself: a failed download is an error. This page catches it
# and says so.

try:
    build_model(Spec("segformer", "mit_b0", dataset.label_map))
    start = {}
    print("Starting from nvidia/mit-b0.")
except gluonseg.UserError as error:
    start = {"pretrained_base": False, "lr": 3e-4, "head_lr_factor": 3}
    print(error)
    print("\nGoing on from RANDOM weights. The results below do not show what a pretrained SegFormer can do.")

# %%
# Train, with early stopping
# --------------------------
# ``monitor="loss"`` keeps the checkpoint with the lowest validation loss, and ``early_stop=3`` ends the run
# after three validations that do not beat it. The time limit ends it otherwise. A limit also spaces
# validations out, so for a real run leave it off and raise ``early_stop`` to about 10.

run = gluonseg.train(
    folder,
    model="segformer",
    backbone="mit_b0",
    base_size=256,
    crop_size=192,
    monitor="loss",
    early_stop=3,
    max_minutes=MINUTES,
    runs_dir=Path(temporary_directory.name, "runs"),
    **start,
)

validations = [each for each in run.history if "val_loss" in each]
best = min(validations, key=lambda each: each["val_loss"])
ending = "Early stopping" if len(validations) - 1 - validations.index(best) >= 3 else "The time limit"
print(
    f"{ending} ended the run at step {validations[-1]['step']}. The best model is from step {best['step']}."
)

figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
for key, rows in {"train_loss": run.history, "val_loss": validations}.items():
    axes.plot([each["step"] for each in rows], [each[key] for each in rows], marker=".", label=key)
axes.axvline(best["step"], color="grey", linestyle=":", label="best checkpoint")
axes.set(xlabel="step", ylabel="cross-entropy")
axes.legend()
plt.show()

# %%
# TensorBoard
# -----------
# Every run writes these curves, and pictures of its predictions, as TensorBoard events. Writing them needs no
# flag. Viewing them needs ``pip install tensorboard``, and works while the run goes on.

for path in run.tensorboard.iterdir():
    print(
        f"{path.relative_to(temporary_directory.name).parent}: {path.stat().st_size / 1000:.0f} kB of events"
    )
print(f"View them with: tensorboard --logdir {Path(temporary_directory.name, 'runs')}")

# %%
# The test split
# --------------
# It played no part in training or in choosing the checkpoint.

segmenter = run.load()
scores = gluonseg.evaluate(segmenter, folder, "test").scores
print(f"mIoU {scores.miou:.1%}, pixel accuracy {scores.pixel_accuracy:.1%}")
for each in scores.per_class:
    print(f"{each.name:12} IoU {gluonseg.metrics.percent(each.iou)}")

image, truth = dataset.split("test")[0]
plot_comparison(image, truth, segmenter.predict(image).labels, segmenter.classes, dataset.label_map.palette)
plt.show()

# %%
# To start from a whole trained SegFormer rather than its encoder, name a hub id or a ``save_pretrained``
# folder. It gets a new classifier for your classes.
#
# .. code-block:: shell
#
#     gluonseg train --dataset balloons --model-zoo nvidia/segformer-b0-finetuned-ade-512-512 \
#         --monitor loss --early-stop 10
