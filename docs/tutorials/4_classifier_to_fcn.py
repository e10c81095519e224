"""
From classifier to FCN-32s, 16s and 8s
======================================

Long, Shelhamer and Darrell (2015) saw that an image classifier is nearly a segmenter already. This follows
their three steps: turn the dense layers into convolutions, learn to enlarge the coarse scores, and add finer
layers back in.
"""

# sphinx_gallery_thumbnail_number = -1
import os
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import mxnet as mx
from huggingface_hub import hf_hub_download
from matplotlib import cbook
from safetensors.numpy import load_file

import gluonseg
from gluonseg.data import open_dataset, read_image
from gluonseg.data.synthetic import real_or_drawn
from gluonseg.model_zoo import Spec, build_model, transfer_weights
from gluonseg.viz import palette_image

MINUTES = 0.08 if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else 0.5

temporary_directory = TemporaryDirectory()
source, _ = real_or_drawn("camvid", temporary_directory.name)
dataset = open_dataset(source)

# %%
# A dense layer is a convolution
# ------------------------------
# The paper uses VGG-16. This page uses ResNet-18, which has a tenth of the weights. As a classifier, it
# averages its last map over all positions and applies a dense layer. The same weights as a 1x1 convolution
# give scores at *every* position, and the mean of those is the classifier's answer.

classifier = "timm/resnet18.a1_in1k"
model = build_model(Spec("fcn32s", "resnet18", dataset.label_map), pretrained_base=classifier)
imagenet = load_file(hf_hub_download(classifier, "model.safetensors", local_files_only=True))
weight, bias = mx.nd.array(imagenet["fc.weight"]), mx.nd.array(imagenet["fc.bias"])

photo = read_image(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
features = model.backbone(mx.nd.array(model.spec.preprocessing.normalise(photo)[None]))[-1]

dense = mx.nd.FullyConnected(features.mean(axis=(2, 3)), weight, bias, num_hidden=1000)
maps = mx.nd.Convolution(features, weight.reshape((0, 0, 1, 1)), bias, kernel=(1, 1), num_filter=1000)
print("photo:", photo.shape, "dense:", dense.shape, "convolution:", maps.shape)
print(f"largest difference of the means: {(maps.mean(axis=(2, 3)) - dense).abs().max().asscalar():.1e}")

# %%
# With no training at all, each of ImageNet's classes now has a map, with one cell for every 32x32 pixels.

figure, row = plt.subplots(1, 3, figsize=(10, 4), layout="constrained")
row[0].imshow(photo)
for axes, (name, index) in zip(row[1:], {"sunglasses": 837, "bow tie": 457}.items(), strict=True):
    axes.imshow(maps[0, index].asnumpy(), cmap="magma", vmin=0)
    axes.set_title(f"Score of {name}")
plt.setp(row, xticks=[], yticks=[])
plt.show()

# %%
# Enlarging the scores
# --------------------
# FCN-32s puts a new 1x1 convolution for our own classes in that place, and enlarges its scores 32 times with
# a transposed convolution. That filter starts as bilinear interpolation, and is then learned.

plt.figure(figsize=(4.4, 3.4), layout="constrained")
plt.imshow(model.head.upsampler.weight.data()[0, 0].asnumpy())
plt.colorbar()
plt.title("The upsampling filter at the start")
plt.show()

# %%
# Adding skips
# ------------
# No filter can bring back what stride 32 lost. FCN-16s doubles the coarse scores and adds scores taken from
# the map at stride 16, and FCN-8s does so again at stride 8. A new skip starts at zero, so each model can
# start from the one before.

print(transfer_weights(model, build_model(Spec("fcn16s", "resnet18", dataset.label_map), False)))

# %%
# ``resume`` does that for a run. To be quick, these runs freeze the backbone and train only the heads, at a
# higher rate than the recipe's.

runs, previous = {}, None
for name in ("fcn32s", "fcn16s", "fcn8s"):
    runs[name] = gluonseg.train(
        source,
        model=name,
        backbone="resnet18",
        resume=previous,
        freeze_backbone=True,
        lr=1e-4,
        max_minutes=MINUTES,
        val=False,
        runs_dir=temporary_directory.name,
    )
    previous = runs[name].best

# %%
# Compare
# -------
# All three are scored on the same few validation images. The later models have also trained for longer, so
# not all of a difference is due to the skips.

val = dataset.split("val")
pairs = [val[index] for index in range(0, len(val), max(len(val) // 6, 1))]
image, truth = pairs[0]
panels = {"Image": image, "Truth": palette_image(truth, dataset.label_map.palette)}
for name, run in runs.items():
    segmenter, confusion = run.load(), gluonseg.metrics.ConfusionMatrix(dataset.label_map.classes)
    results = [segmenter.predict(image) for image, _ in pairs]
    for (_, truth), result in zip(pairs, results, strict=True):
        confusion.update(truth, result.labels)
    panels[f"{name}: {confusion.scores().miou:.1%} mIoU on {len(pairs)} images"] = results[0].mask()

figure, grid = plt.subplot_mosaic(".aabb.;ccddee", figsize=(10, 5.6), layout="constrained")
for axes, (title, picture) in zip(grid.values(), panels.items(), strict=True):
    axes.imshow(picture, interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])
plt.show()

# %%
# The paper's models
# ------------------
# These commands use VGG-16, whose first two dense layers become a 7x7 and a 1x1 convolution with their
# pretrained weights, and train every layer.
#
# .. code-block:: shell
#
#     gluonseg train --dataset camvid --model fcn32s
#     gluonseg train --dataset camvid --model fcn16s --resume runs/camvid/fcn32s/default/model_best.params
#     gluonseg train --dataset camvid --model fcn8s --resume runs/camvid/fcn16s/default/model_best.params
