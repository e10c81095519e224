"""
Large images, int8 and ONNX
===========================

Three things come up when a model goes to work: images too large for one pass, the time that each takes, and a
machine with no MXNet. This page uses ``fcn_resnet18_camvid``, a small bundled model of street scenes.
"""

import json
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime

import gluonseg
from gluonseg.data import open_dataset, read_image
from gluonseg.data.synthetic import real_or_drawn
from gluonseg.inference.export import export_onnx

ACROSS, REPEATS = (2, 1) if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else (4, 5)

temporary_directory = TemporaryDirectory()
source, real = real_or_drawn("camvid", temporary_directory.name)
if not real:
    print("The model knows streets and not drawings, so expect odd labels. The comparisons still hold.")
dataset = open_dataset(source)
paths = dataset.split("test").paths
frames = [read_image(paths[index]) for index in np.linspace(0, len(paths) - 1, ACROSS**2, dtype=int)]

segmenter = gluonseg.load("fcn_resnet18_camvid")

# %%
# Large images
# ------------
# By default an image is first scaled as the model's training images were. That suits a photo, whose subject
# is the same at any number of pixels. In a map or a slide, more pixels mean more ground. ``tile=True`` keeps
# the image's own scale and predicts in overlapping windows that fade into each other, so the network's memory
# stays that of one window. Tiling also starts by itself when the scaled image is too large for one pass.
#
# A mosaic of frames stands in for such an image here.

mosaic = np.vstack([np.hstack(frames[row * ACROSS : (row + 1) * ACROSS]) for row in range(ACROSS)])
start = time.perf_counter()
tiled = segmenter.predict(mosaic, tile=True, tile_size=512)
print(f"{mosaic.shape[1]}x{mosaic.shape[0]} pixels in {time.perf_counter() - start:.1f} s")

plt.figure(figsize=(9, 6.8), layout="constrained")
plt.imshow(tiled.overlay())
plt.axis("off")
plt.show()

# %%
# int8
# ----
# With ``int8=True``, convolutions run on 8-bit integers. That needs the range of each layer's values, which
# is measured on a few images like those that you will label. No masks are needed.

quantised = gluonseg.load("fcn_resnet18_camvid", int8=True, calibrate=dataset.split("train").paths)

# %%
# ONNX
# ----
# The exported file holds the resizing and the normalisation too, and takes any batch and size.
# ``export_onnx`` runs it in ONNX Runtime, and keeps it only if it agrees with MXNet.

path = Path(temporary_directory.name, "model.onnx")
difference = export_onnx(segmenter.model, path)
print(f"{path.name}: {path.stat().st_size / 1e6:.0f} MB, relative difference {difference:.1e}")

# %%
# Using it needs neither MXNet nor gluonseg.

session = onnxruntime.InferenceSession(path)
print(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))


def label_with_onnx(image):
    batch = image.transpose(2, 0, 1)[None].astype(np.float32)  # RGB, 0 to 255
    return session.run(None, {"image": batch})[0][0].argmax(0)


# %%
# Side by side
# ------------
# The first call at a size builds a graph, so it is not timed. What int8 gains depends on the processor.

ways = {
    "float32": lambda image: segmenter.predict(image).labels,
    "int8": lambda image: quantised.predict(image).labels,
    "ONNX Runtime": label_with_onnx,
}
image, labels = frames[0], {}
figure, row = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for axes, (name, label) in zip(row, ways.items(), strict=True):
    labels[name] = label(image)
    start = time.perf_counter()
    for _ in range(REPEATS):
        label(image)
    seconds = (time.perf_counter() - start) / REPEATS
    same = np.mean(labels[name] == labels["float32"])
    axes.imshow(gluonseg.viz.overlay(image, labels[name], segmenter.label_map.palette))
    axes.set(
        title=f"{name}: {1000 * seconds:.0f} ms\n{same:.2%} of pixels as in float32", xticks=[], yticks=[]
    )
plt.show()

# %%
# Agreement is not accuracy. ``eval --int8`` scores both forms against the truth and reports the loss in mIoU.
#
# .. code-block:: shell
#
#     gluonseg predict map.tif --weights fcn_resnet18_camvid --tile -o labels
#     gluonseg eval --weights fcn_resnet18_camvid --dataset camvid --split test --int8
#     gluonseg export --weights fcn_resnet18_camvid -o model.onnx
