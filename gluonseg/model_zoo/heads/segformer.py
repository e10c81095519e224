"""SegFormer's all-MLP decoder (Xie et al., 2021).

The paper projects each feature, resizes, concatenates and fuses. All four steps are linear, so here each
projection is multiplied by its slice of the fusion weights and applied once, before the resize.
"""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet.gluon import HybridBlock, nn

from gluonseg.model_zoo.backbones import Feature
from gluonseg.nn.layers import BlockList, classifier
from gluonseg.nn.resize import resize_like


class Projection(HybridBlock):
    """A linear layer on a map's channels, followed by the matrix ``fusion``."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.weight = self.params.get("weight", shape=(width, in_channels), init=mx.init.Normal(0.02))
        self.bias = self.params.get("bias", shape=(width,), init="zeros")

    def hybrid_forward(self, F: Any, x: Any, fusion: Any, weight: Any, bias: Any) -> Any:
        weight = F.dot(fusion, weight).reshape((0, 0, 1, 1))
        bias = F.dot(fusion, bias.reshape((-1, 1))).reshape((-1,))
        return F.Convolution(x, weight, bias, kernel=(1, 1), num_filter=self.width, no_bias=False)


class SegFormerHead(HybridBlock):
    def __init__(self, features: Sequence[Feature], nclass: int, width: int, align_corners: bool) -> None:
        super().__init__()
        self.uses = tuple(range(len(features)))[-4:]
        self.width, self.align_corners = width, align_corners
        self.projections = BlockList(*(Projection(features[index].channels, width) for index in self.uses))
        self.fuse = self.params.get("fuse", shape=(width, len(self.uses) * width), init=mx.init.Normal(0.02))
        self.norm = nn.BatchNorm(in_channels=width)
        self.relu = nn.Activation("relu")
        self.dropout = nn.Dropout(0.1)
        self.classifier = classifier(width, nclass)

    def hybrid_forward(self, F: Any, image: Any, *features: Any, fuse: Any) -> Any:
        # The columns of the fusion weights start with the coarsest feature.
        starts = range(0, len(self.uses) * self.width, self.width)[::-1]
        x, *coarser = (
            project(features[index], F.slice_axis(fuse, 1, start, start + self.width))
            for index, project, start in zip(self.uses, self.projections, starts, strict=True)
        )
        for level in coarser:
            x = x + resize_like(F, level, features[self.uses[0]], self.align_corners)
        return self.classifier(self.dropout(self.relu(self.norm(x))))
