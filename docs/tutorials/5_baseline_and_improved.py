"""
A ResNet-18 baseline against an improved model
==============================================

Two models get the same street scenes (CamVid, by Brostow, Fauqueur and Cipolla) and the same time. They are
then compared in three ways: their curves, the IoU of each class, and an example of each class.
"""

# sphinx_gallery_thumbnail_number = 2
import os
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np

import gluonseg
from gluonseg.data import open_dataset
from gluonseg.data.synthetic import real_or_drawn
from gluonseg.metrics import ConfusionMatrix, percent

MINUTES, TEST_IMAGES = (0.15, 4) if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else (2.5, 24)

temporary_directory = TemporaryDirectory()
source, _ = real_or_drawn("camvid", temporary_directory.name)
dataset = open_dataset(source)
classes = dataset.label_map.classes

# %%
# Train both
# ----------
# The baseline, ``deconv``, shrinks the image 32 times with a ResNet-18 and enlarges it again with five
# transposed convolutions. Every detail has to pass through that narrow middle, and every layer is trained.
#
# ``detail``, the default model, changes four things. On a CPU its DINOv2 backbone is frozen, so time goes
# into the head alone. That head also sees the image at high resolution. Its loss has Dice and IoU terms, in
# which a small class counts as much as a large one. And its optimiser, Muon, learns rare classes sooner.

runs = {
    model: gluonseg.train(
        source, model=model, backbone=backbone, max_minutes=MINUTES, runs_dir=temporary_directory.name
    )
    for model, backbone in {"deconv": "resnet18", "detail": "dinov2_small"}.items()
}

# %%
# Curves
# ------
# The models' steps differ in cost and their losses in kind, so plot mIoU against time. ``detail`` starts
# late, as it first computes its features. Under a time limit validation is rare, and may use only part of the
# split.

figure, row = plt.subplots(1, 2, figsize=(9, 3), sharey=True, layout="constrained")
for axes, (key, title) in zip(row, {"train_miou": "Training", "val_miou": "Validation"}.items(), strict=True):
    for model, run in runs.items():
        rows = [each for each in run.history if key in each]
        axes.plot([each["seconds"] for each in rows], [100 * each[key] for each in rows], ".-", label=model)
    axes.set(title=f"{title} mIoU (%)", xlabel="seconds", xlim=(0, None), ylim=(0, 100))
    axes.legend()
plt.show()

# %%
# Each class
# ----------
# Pixel accuracy is dominated by the large classes, and mIoU counts all alike. To be quick this scores an even
# sample of the test split. ``gluonseg.evaluate(run.best, source, "test")`` scores all of it.

test = dataset.split("test")
pairs = [test[index] for index in np.linspace(0, len(test) - 1, min(TEST_IMAGES, len(test)), dtype=int)]
predictions, scores = {}, {}
for model, run in runs.items():
    segmenter, confusion = run.load(), ConfusionMatrix(classes)
    predictions[model] = [segmenter.predict(image).labels for image, _ in pairs]
    for (_, truth), labels in zip(pairs, predictions[model], strict=True):
        confusion.update(truth, labels)
    scores[model] = result = confusion.scores()
    print(f"{model}: mIoU {percent(result.miou)}, pixel accuracy {percent(result.pixel_accuracy)}")

figure, axes = plt.subplots(figsize=(9, 3.6), layout="constrained")
for shift, (model, result) in zip((-0.2, 0.2), scores.items(), strict=True):
    ious = [each.iou for each in result.per_class]
    bars = axes.bar(np.arange(len(classes)) + shift, [100 * (iou or 0) for iou in ious], 0.4, label=model)
    axes.bar_label(bars, map(percent, ious), fontsize=7)
axes.set_xticks(range(len(classes)), classes, rotation=30, ha="right")
axes.set(title=f"IoU (%) on {len(pairs)} test images", ylim=(0, 108))
figure.legend(loc="outside right upper")
plt.show()

# %%
# An example of each class
# ------------------------
# Each row is the image that holds the most of one class, with that class in yellow.

areas = np.array([np.bincount(truth[truth >= 0], minlength=len(classes)) for _, truth in pairs])
present = np.flatnonzero(areas.sum(0))
figure, grid = plt.subplots(len(present), 4, figsize=(9, 1.7 * len(present)), layout="constrained")
for row, class_id in zip(grid, present, strict=True):
    index = areas[:, class_id].argmax()
    image, truth = pairs[index]
    row[0].imshow(image)
    row[0].set_ylabel(classes[class_id])
    for axes, labels in zip(row[1:], [truth, *(each[index] for each in predictions.values())], strict=True):
        axes.imshow(np.where((labels == class_id)[..., None], (255, 200, 0), image // 2))
for axes, title in zip(grid[0], ["Image", "Truth", *runs], strict=True):
    axes.set_title(title)
plt.setp(grid, xticks=[], yticks=[])
plt.show()

# %%
# One short run of each is weak evidence for a small gap: repeat it with another ``seed`` before believing
# one. To learn which change matters, make one at a time, such as ``model="unet"`` for skips, ``iou=2`` or
# ``class_weights="auto"``.
