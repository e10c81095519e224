"""
Label a photo with a pretrained FCN
===================================

Semantic segmentation gives every pixel a class. ``fcn_resnet50_voc`` knows Pascal VOC's twenty kinds of
object and "background", and its weights come with the package.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import mxnet as mx
import numpy as np
from matplotlib import cbook
from mxnet.gluon.data.vision import transforms
from PIL import Image

import gluonseg

temporary_directory = TemporaryDirectory()
work = Path(temporary_directory.name)

# %%
# Predict
# -------
# ``predict`` takes a path, a Pillow image or an array of any size. This portrait of Grace Hopper ships with
# matplotlib. Put the path of your own photo in its place.

photo = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)

segmenter = gluonseg.load("fcn_resnet50_voc")
result = segmenter.predict(photo)

print("labels:", result.labels.shape, result.labels.dtype)
for index, count in zip(*np.unique(result.labels, return_counts=True), strict=True):
    print(f"{result.classes[index]:12} {count / result.labels.size:6.1%} of the pixels")

# %%
# ``labels`` holds the most probable class of each pixel, and ``probabilities`` shows how sure the model is.

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(10, 4), layout="constrained")
left.imshow(result.image)
middle.imshow(result.overlay())
heat = right.imshow(result.probabilities[..., result.classes.index("person")], vmin=0, vmax=1)
figure.colorbar(heat, shrink=0.8)
for axes, title in zip((left, middle, right), ("Photo", "Overlay", "Probability of person"), strict=True):
    axes.set(title=title, xticks=[], yticks=[])
plt.show()

# %%
# Save
# ----
# The file is a palette PNG: a viewer shows colours, and a program reads class ids.

result.save(work / "labels.png")
print("The file holds the ids:", np.array_equal(Image.open(work / "labels.png"), result.labels))

# %%
# The command does the same for files and folders:
#
# .. code-block:: shell
#
#     gluonseg predict photo.jpg more_photos/ --weights fcn_resnet50_voc -o labels --overlay
#
# The same in Gluon
# -----------------
# Underneath is an ordinary Gluon block. It takes a normalised batch, and gives a tuple of logits of the
# input's size, the main head's first.

model = gluonseg.model_zoo.get_fcn("pascal_voc", "resnet50", pretrained=True, aux=False)
normalise = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)
batch = normalise(mx.nd.array(result.image, dtype="uint8")).expand_dims(0)
logits = model(batch)[0]
labels = logits[0].asnumpy().argmax(0)
print("input:", batch.shape, "logits:", logits.shape)

# %%
# ``Segmenter`` also scales the photo to the size that the model was trained for, so its labels can differ
# from these. Beside both is the model that ``gluonseg predict`` uses when no weights are named. It downloads
# its DINOv2 backbone on first use.

print(f"Block and Segmenter agree on {np.mean(labels == result.labels):.1%} of the pixels.")
masks = {
    "FCN, as a Gluon block": gluonseg.utils.viz.get_color_pallete(labels, "pascal_voc"),
    "FCN, as a Segmenter": result.mask(),
    "The default model": gluonseg.load().predict(photo).mask(),
}
figure, row = plt.subplots(1, 3, figsize=(10, 4), layout="constrained")
for axes, (title, mask) in zip(row, masks.items(), strict=True):
    axes.imshow(mask)
    axes.set(title=title, xticks=[], yticks=[])
plt.show()
