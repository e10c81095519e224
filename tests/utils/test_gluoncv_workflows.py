"""The workflows of GluonCV's tutorials, as scripts that use only its names."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.data.saving import COLORS, make_pairs, write_voc

SCRIPT = """
import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon.data.vision import transforms
import gluonseg
from gluonseg.data.transforms.presets.segmentation import test_transform
from gluonseg.loss import MixSoftmaxCrossEntropyLoss
from gluonseg.model_zoo.segbase import *
from gluonseg.utils.parallel import *
from gluonseg.utils.viz import get_color_pallete

np.random.seed(0)
mx.random.seed(0)
normalize = transforms.Normalize([.485, .456, .406], [.229, .224, .225])
transform = transforms.Compose([transforms.ToTensor(), normalize])
trainset = gluonseg.data.VOCSegmentation(".", transform=transform, base_size=32, crop_size=24)
loader = gluon.data.DataLoader(trainset, 4, shuffle=True, last_batch="rollover", num_workers=2, timeout=900)
sizes = dict(crop_size=32, base_size=32)
model = gluonseg.model_zoo.{constructor}("pascal_voc", "resnet18", pretrained_base=False, **sizes)
assert "Conv2D" in str(model)
contexts = [mx.cpu(0), mx.cpu(1)]
network, criterion = DataParallelModel(model, contexts), DataParallelCriterion({loss}(aux=True), contexts)
scheduler = gluonseg.utils.{scheduler}
settings = dict(lr_scheduler=scheduler, wd=1e-4, momentum=0.9, multi_precision=True)
trainer = gluon.Trainer(network.module.collect_params(), "sgd", settings, kvstore=mx.kv.create("device"))
for data, target in loader:
    with autograd.record(True):
        losses = criterion(network(data), target)
        autograd.backward(losses)
    trainer.step(4)
    print(np.mean([loss.asnumpy() for loss in losses]))

metric = gluonseg.utils.metrics.SegmentationMetric(trainset.num_class)
outputs = DataParallelModel(SegEvalModel(model), contexts)(data)
metric.update(gluon.utils.split_and_load(target, contexts), [output[0] for output in outputs])
valset = gluonseg.data.VOCSegmentation(".", split="val", mode="testval", transform=transform)
for images, masks in gluon.data.DataLoader(valset, 2, batchify_fn=gluonseg.data.ms_batchify_fn):
    outputs = MultiEvalModel(model, valset.num_class, contexts, scales=[1.0]).parallel_forward(images)
    metric.update(masks, [output[0] for output in outputs])
assert 0 < metric.get()[1] <= 1

logits = model.predict(test_transform(mx.image.imread("VOC2012/JPEGImages/0.jpg"), mx.cpu(0)))
get_color_pallete(mx.nd.squeeze(mx.nd.argmax(logits, 1)).asnumpy(), "pascal_voc").save("mask.png")
"""
POLY_SCHEDULER = 'LRScheduler("poly", base_lr=0.003, nepochs=2, iters_per_epoch=len(loader), power=0.9)'


@pytest.mark.parametrize(
    ("constructor", "loss", "scheduler"),
    [
        (
            "get_fcn",
            "SoftmaxCrossEntropyLossWithAux",
            "PolyLRScheduler(0.003, niters=len(loader), nepochs=2)",
        ),
        ("get_psp", "MixSoftmaxCrossEntropyLoss", POLY_SCHEDULER),
        ("get_deeplab", "MixSoftmaxCrossEntropyLoss", POLY_SCHEDULER),
    ],
    ids=["fcn", "psp", "deeplab"],
)
def test_train_evaluate_and_predict(tmp_path, constructor, loss, scheduler):
    write_voc(tmp_path, [(COLORS[labels], labels) for _, labels in make_pairs(22)])
    (tmp_path / "script.py").write_text(
        SCRIPT.format(constructor=constructor, loss=loss, scheduler=scheduler)
    )
    process = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    losses = np.array(process.stdout.split(), float)
    assert len(losses) == 5 and losses[-2:].mean() < losses[0]
    with Image.open(tmp_path / "mask.png") as mask:
        assert (mask.mode, mask.size, mask.getpalette()[3:6]) == ("P", (32, 24), [128, 0, 0])
