"""
Foreground segmentation from 25 frames
======================================

A fixed camera sees the same background all day, so a few labelled frames can teach a network what moves in
front of it. The frames are from CDnet 2014 (changedetection.net), whose masks also mark the pixels that
nobody could be sure of. This trains the foreground model, and measures what ignoring those pixels changes.
"""

# sphinx_gallery_thumbnail_number = -1
# sphinx_gallery_multi_image = "single"
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from scipy.ndimage import binary_dilation

import gluonseg
from gluonseg.data import open_dataset
from gluonseg.data.synthetic import real_or_drawn
from gluonseg.metrics import ConfusionMatrix, percent
from gluonseg.viz.plots import plot_comparison

MINUTES, TEST_IMAGES = (0.1, 2) if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else (1.5, 10)

temporary_directory = TemporaryDirectory()
folder, real = real_or_drawn("own/cdnet2014", temporary_directory.name)

if not real:  # Give the drawn scenes CDnet's kind of mask, with houses as the foreground.
    house = open_dataset(folder).label_map.classes.index("house")
    Path(folder, "classes.csv").unlink()
    for path in Path(folder).glob("*/masks/*.png"):
        inside = np.asarray(Image.open(path)) == house
        greys = np.select([inside, binary_dilation(inside, iterations=2)], [255, 170])
        Image.fromarray(greys.astype(np.uint8)).save(path)

# %%
# Five grey levels, two classes
# -----------------------------
# In CDnet's masks 0 is static, 50 is shadow and 255 is moving. 85 is outside the region of interest, and 170
# is unknown: the blurred rim of a moving thing. gluonseg knows these levels, and ignores the last two.

dataset = open_dataset(folder)
print(dataset.describe())

test = dataset.split("test")
pairs = [test[index] for index in range(min(TEST_IMAGES, len(test)))]
frame, mask = max(pairs, key=lambda pair: np.sum(pair[1] == 1))
figure, row = plt.subplots(1, 3, figsize=(10, 2.9), layout="constrained")
panels = {"Frame": frame, "Foreground": mask == 1, f"Ignored: {np.mean(mask < 0):.1%}": mask < 0}
for axes, (title, picture) in zip(row, panels.items(), strict=True):
    axes.imshow(picture, cmap="gray")
    axes.set(title=title, xticks=[], yticks=[])
plt.show()

# %%
# Train twice
# -----------
# ``deconv`` on ``vgg16`` is the foreground model: VGG-16 (a download of about 500 MB) with only its last
# convolution trained, four transposed convolutions and one sigmoid output. The first run leaves the unsure
# pixels out of the loss. The second calls them background, as thresholding the masks at 255 would.

readings = {
    "ignored": None,
    "as background": {0: 0, 50: 0, 85: 0, 170: 0, 255: 1},  # from grey level to class id
}
segmenters = {
    name: gluonseg.train(
        folder,
        model="deconv",
        backbone="vgg16",
        label_map=label_map,
        max_minutes=MINUTES,
        checkname=name.replace(" ", "_"),
        runs_dir=temporary_directory.name,
    ).load()
    for name, label_map in readings.items()
}

# %%
# Score twice
# -----------
# The same choice comes up in scoring, so there are four results. The F-measure is the foreground's Dice
# score. Most of a frame is background, so pixel accuracy means little until it is set beside a model that
# finds nothing.

predictions = {name: [each.predict(image).labels for image, _ in pairs] for name, each in segmenters.items()}
predictions["(all background)"] = [np.zeros_like(truth) for _, truth in pairs]

line = "{:18}{:16}{:>10}{:>11}{:>8}{:>11}".format
print(line("in training", "in scoring", "accuracy", "precision", "recall", "F-measure"))
for trained, predicted in predictions.items():
    for scored in readings:
        confusion = ConfusionMatrix(dataset.label_map.classes)
        for (_, truth), labels in zip(pairs, predicted, strict=True):
            confusion.update(truth if scored == "ignored" else truth.clip(0), labels)
        scores = confusion.scores()
        moving = scores.per_class[1]
        figures = scores.pixel_accuracy, moving.precision, moving.recall, moving.dice
        print(line(trained, scored, *map(percent, figures)))

# %%
# Counting unsure pixels as background can only lower a model's precision, and leaves its recall alone. So a
# score can be compared only with one that treats them alike. Here is what each model makes of them.

unsure = np.concatenate([truth.ravel() < 0 for _, truth in pairs])
for name, segmenter in segmenters.items():
    share = np.concatenate([labels.ravel() for labels in predictions[name]])[unsure].mean()
    print(f"Trained with them {name}, it calls {share:.0%} of the unsure pixels foreground.")

    labels = segmenter.predict(frame).labels
    figure = plot_comparison(frame, mask, labels, segmenter.classes, dataset.label_map.palette)
    figure.suptitle(f"Trained with unsure pixels {name}")
    plt.show()

# %%
# Without a time limit, the model's recipe cuts the rate when the validation loss stops falling, and then
# stops by itself. ``--threshold`` trades recall for precision afterwards.
#
# .. code-block:: shell
#
#     gluonseg train --dataset cdnet2014 --model deconv --backbone vgg16
#     gluonseg predict frames --weights runs/cdnet2014/deconv/default -o masks --threshold 0.8
