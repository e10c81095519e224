"""
Your own folder to a good model in minutes
==========================================

Four commands take a folder of images and masks to labelled pictures. This page does the same from Python.

.. code-block:: shell

    gluonseg check my_folder --sheet sheet.png
    gluonseg train --dataset my_folder --max-minutes 1
    gluonseg eval --weights runs/my_folder/detail/default --dataset my_folder --split test
    gluonseg predict new_photos --weights runs/my_folder/detail/default -o labels --overlay
"""

# sphinx_gallery_thumbnail_number = -1
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

import gluonseg
from gluonseg.cli import main
from gluonseg.data import open_dataset
from gluonseg.data.synthetic import real_or_drawn
from gluonseg.inference import OutputOptions, predict_files
from gluonseg.viz.plots import contact_sheet, plot_comparison

MINUTES = 0.2 if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else 1

temporary_directory = TemporaryDirectory()
work_directory = Path(temporary_directory.name)

# %%
# Set ``folder`` to your own. It needs no conversion: ``images/`` beside ``masks/``, a Roboflow export, COCO
# JSON and LabelMe JSON are all read as they are. The example is Matterport's balloon photos, as exported from
# Roboflow.

folder, _ = real_or_drawn("own/balloons", work_directory)

# %%
# Check
# -----
# ``check`` shows how files were paired and what each mask value was taken to mean, and lists every problem at
# once. Read the classes and their shares: a misread mask trains without complaint into a useless model.

main(["check", folder])

# %%
# Then look. Each mask should match the image beside it.

dataset = open_dataset(folder)
classes, palette = dataset.label_map.classes, dataset.label_map.palette
plt.figure(figsize=(12, 4.6), layout="constrained")
plt.imshow(contact_sheet(dataset.examples(6), classes, palette))
plt.axis("off")
plt.show()

# %%
# Train
# -----
# With no model named, a probe of the data selects the backbone. For photos, a small head learns from the
# image itself and from four layers of a pretrained DINOv2, which is frozen on a CPU and fine-tuned on a GPU.
# For fine structures such as vessels, and for scribbles, a tiny U-Net learns at full resolution.
# ``max_minutes`` covers the whole call, and the learning rate completes its schedule in it.

run = gluonseg.train(folder, max_minutes=MINUTES, runs_dir=work_directory / "runs")
print(sorted(path.name for path in run.folder.glob("[!.]*")))

# %%
# Read the report
# ---------------
# ``run.report`` is one HTML file for your browser, with the curves, the scores of each class, the confusion
# matrix and the worst images. The curves come from ``run.history``. If validation is still rising at the end,
# train for longer. If it falls while training rises, label more images.

figure, row = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
for axes, (score, title) in zip(row, {"loss": "Loss", "miou": "mIoU"}.items(), strict=True):
    for split in ("train", "val"):
        points = [(each["step"], each[key]) for each in run.history if (key := f"{split}_{score}") in each]
        axes.plot(*zip(*points, strict=True), marker=".", label=split)
    axes.set(title=title, xlabel="step")
    axes.legend()
plt.show()

# %%
# This recipe's training loss includes overlap terms and the validation loss does not, so compare their
# trends and not their values. Validation chose the best checkpoint, which makes its score slightly
# optimistic. Quote the test split's.

test_split = "test" if "test" in dataset.splits else "val"
segmenter = run.load()
scores = gluonseg.evaluate(segmenter, folder, test_split).scores
print(f"{test_split} mIoU {scores.miou:.1%}, pixel accuracy {scores.pixel_accuracy:.1%}")

# %%
# Predict
# -------
# The checkpoint holds the classes and the preprocessing, so it is the only file to keep. Copy ``run.best``
# out of the temporary folder, and ``gluonseg.load`` reads it anywhere.

pairs = dataset.split(test_split)
predict_files(segmenter, pairs.paths[:2], work_directory / "labels", writing=OutputOptions(overlay=True))
print(*sorted(path.name for path in (work_directory / "labels").iterdir()), sep="\n")

image, truth = pairs[0]
plot_comparison(image, truth, segmenter.predict(image).labels, classes, palette)
plt.show()
