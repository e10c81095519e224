"""
Train FCN on Pascal VOC, step by step
=====================================

This builds FCN's training from its parts, in plain Gluon: the dilated backbone, the heads, the data, the
loss, the schedule and the loop. It takes only a few steps, on small crops. The commands at the end do the
full job.
"""

import itertools
import os
import time
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon.data.vision import transforms

from gluonseg.data import Augmentation, open_dataset
from gluonseg.data.synthetic import real_or_drawn
from gluonseg.model_zoo import FCN
from gluonseg.model_zoo.segbase import SoftmaxCrossEntropyLossWithAux
from gluonseg.utils import PolyLRScheduler
from gluonseg.utils.parallel import DataParallelCriterion, DataParallelModel
from gluonseg.viz import palette_image

STEPS = 2 if os.environ.get("GLUONSEG_DOCS_QUICK") == "1" else 24
BATCH, CROP = 4, 128

temporary_directory = TemporaryDirectory()
source, _ = real_or_drawn("pascal_voc", temporary_directory.name)
dataset = open_dataset(source)
classes, palette = dataset.label_map.classes, dataset.label_map.palette
print(dataset.describe())

# %%
# Dilation
# --------
# A ResNet shrinks its input 32 times, which is too coarse for outlines. Taking the strides out of its last
# two stages leaves 8 times, but each later filter would then see a smaller part of the image than it was
# trained on. Dilation gives that back: it spreads a filter's nine weights apart, and adds no parameters.

figure, row = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained")
for axes, dilation in zip(row, (1, 2, 4), strict=True):
    taps = np.zeros((11, 11))
    reach = slice(5 - dilation, 6 + dilation)
    taps[reach, reach] = 0.15
    taps[reach, reach][::dilation, ::dilation] = 1
    axes.pcolormesh(taps, cmap="Blues", vmax=1.2, edgecolors="lightgrey", linewidth=0.5)
    span = 2 * dilation + 1
    axes.set(title=f"Dilation {dilation} spans {span}x{span}", aspect=1, xticks=[], yticks=[])
plt.show()

# %%
# The backbone
# ------------
# ``FCN`` loads a ResNet-50 trained on ImageNet, and adds new heads. For a named data set,
# ``get_fcn("pascal_voc", "resnet50")`` gives the same. ``base_forward`` gives the maps of stages 3 and 4.

mx.random.seed(0)
model = FCN(len(classes), backbone="resnet50", aux=True)

for name in ("layer2", "layer3", "layer4"):
    print(name, getattr(model.backbone, name)[-1].conv2)
images = mx.nd.zeros((1, 3, 224, 224))
c3, c4 = model.base_forward(images)
print("input:", images.shape, "c3:", c3.shape, "c4:", c4.shape)

# %%
# The heads
# ---------
# The main head turns ``c4`` into a score for each class at each position, and the model enlarges those to the
# input's size. The auxiliary head does the same from ``c3``. It serves only in training, where it gives the
# earlier layers a shorter path to a loss.

print(model.head)
print("head:", model.head(c4).shape, "auxiliary head:", model.auxlayer(c3).shape)
print("model:", [logits.shape for logits in model(images)])

# %%
# Augmentation
# ------------
# Each time an image is used it is flipped, scaled by 0.5 to 2, rotated by up to 10 degrees, cropped and
# perhaps blurred. The mask moves with it. Padding, like VOC's outlines, gets the label -1, which means
# "ignore".

pairs = dataset.split("train")
augment = Augmentation(base_size=CROP * 3 // 2, crop_size=CROP)
rng = np.random.default_rng(0)
views = [pairs[0], *(augment(*pairs[0], rng) for _ in range(4))]

figure, grid = plt.subplots(2, len(views), figsize=(10, 4), layout="constrained")
for (top, bottom), (image, labels) in zip(grid.T, views, strict=True):
    top.imshow(image)
    bottom.imshow(palette_image(labels, palette), interpolation="nearest")
plt.setp(grid, xticks=[], yticks=[])
grid[0, 0].set_title("Original")
plt.show()

# %%
# A Gluon ``DataLoader`` makes batches of them. For VOC alone,
# ``gluonseg.data.VOCSegmentation(split="train", transform=normalise)`` is this data set ready made.

normalise = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)


def sample(image, labels):
    image, labels = augment(image, labels, rng)
    return normalise(mx.nd.array(image, dtype="uint8")), labels.astype("int32")


np.random.seed(0)
crops = gluon.data.SimpleDataset(pairs).transform(sample)
loader = gluon.data.DataLoader(crops, BATCH, shuffle=True, last_batch="rollover")

# %%
# The loss
# --------
# It is the softmax cross-entropy, averaged over the labelled pixels, plus ``aux_weight`` times the same for
# the auxiliary head. Equal scores for all classes cost the logarithm of their number, which is a useful check
# on the first step of any run.

loss = SoftmaxCrossEntropyLossWithAux(aux=True, aux_weight=0.5)
_, target = next(iter(loader))
undecided = mx.nd.zeros((BATCH, len(classes), CROP, CROP))
print(f"loss of equal scores: {loss(undecided, undecided, target).mean().asscalar():.4f}")
print(f"1.5 ln({len(classes)}): {1.5 * np.log(len(classes)):.4f}")

# %%
# The schedule
# ------------
# The "poly" rate is ``baselr * (1 - step / steps) ** 0.9``. The heads start from nothing, so they learn ten
# times as fast as the backbone.

schedule = PolyLRScheduler(baselr=0.001, niters=STEPS, nepochs=1)

# %%
# Data parallelism
# ----------------
# ``DataParallelModel`` keeps a copy of the model on each device and gives each a part of the batch.
# ``DataParallelCriterion`` takes the loss where the outputs are, and the trainer sums the gradients. Without
# a GPU, two CPU contexts take the same path, though they gain no speed.

devices = [mx.gpu(index) for index in range(mx.context.num_gpus())] or [mx.cpu(0), mx.cpu(1)]
network = DataParallelModel(model, devices)
criterion = DataParallelCriterion(loss, devices)
trainer = gluon.Trainer(
    model.collect_params(),
    "sgd",
    {"lr_scheduler": schedule, "momentum": 0.9, "wd": 1e-4, "multi_precision": True},
    kvstore=mx.kv.create("device"),
)

# %%
# The loop
# --------

batches = itertools.chain.from_iterable(itertools.repeat(loader))
rates, losses, start = [], [], time.monotonic()
for images, target in itertools.islice(batches, STEPS):
    with autograd.record():
        parts = criterion(network(images), target)
    autograd.backward(parts)
    trainer.step(BATCH)
    rates.append(trainer.learning_rate)
    losses.append(sum(part.sum().asscalar() for part in parts) / BATCH)
print(f"{STEPS} steps on {devices} took {time.monotonic() - start:.0f} s.")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
left.plot(rates, marker=".")
left.set(title="The backbone's learning rate", xlabel="step", ylim=0)
right.plot(losses, marker=".")
right.set(title="Loss", xlabel="step")
plt.show()

# %%
# The full job
# ------------
# ``gluonseg train`` adds validation, checkpoints and a report to this loop. The usual recipe has two stages:
# first the many coarser masks of SBD (``pascal_aug``), then VOC's own at a tenth of the rate.
#
# .. code-block:: shell
#
#     gluonseg prepare pascal_aug
#     gluonseg train --dataset pascal_aug --model fcn --backbone resnet50 --lr 0.001 --checkname mycheckpoint
#     gluonseg train --dataset pascal_voc --model fcn --backbone resnet50 --lr 0.0001 \
#         --checkname mycheckpoint --resume runs/pascal_aug/fcn/mycheckpoint/checkpoint.params
#     gluonseg eval --dataset pascal_voc --weights runs/pascal_voc/fcn/mycheckpoint/model_best.params
#
# Given another run's checkpoint, ``--resume`` starts a new run from its weights. Add ``--aux`` for the
# auxiliary head, and ``--max-minutes`` to fit the schedule into the time that you have. In a checkout,
# ``python scripts/segmentation/train.py`` takes the same flags.
