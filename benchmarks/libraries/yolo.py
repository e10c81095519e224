"""Ultralytics' YOLO26n-sem in PyTorch. As a script, ``NAME PRECISION HEIGHT WIDTH PATH`` exports it."""

import os
import sys

import torch
from torch import nn
from torch.nn import functional

from benchmarks.worker import CLASS_COUNT

STRIDE = 32


class Yolo(nn.Module):
    """From 0-255 pixels to logits of the same size, as in gluonseg's exports."""

    def __init__(self):
        os.environ["YOLO_OFFLINE"] = "true"  # else it probes the network and sends analytics
        from ultralytics.nn.tasks import SemanticSegmentationModel

        super().__init__()
        self.network = SemanticSegmentationModel("yolo26n-sem.yaml", nc=CLASS_COUNT, verbose=False)
        self.network.eval().fuse(verbose=False)

    def forward(self, images):
        height, width = map(int, images.shape[2:])
        padded = functional.pad(images / 255, (0, -width % STRIDE, 0, -height % STRIDE))
        logits = functional.interpolate(self.network(padded), padded.shape[2:], mode="bilinear")
        return logits[..., :height, :width]


def create_predictor(name):
    module = Yolo().eval().to(memory_format=torch.channels_last)
    return torch.inference_mode()(
        lambda images: module(torch.from_numpy(images).permute(0, 3, 1, 2).float()).max(1).indices.numpy()
    )


if __name__ == "__main__":
    height, width, path = sys.argv[3:]
    torch.onnx.export(Yolo().eval(), torch.zeros(1, 3, int(height), int(width)), path, dynamo=False)
