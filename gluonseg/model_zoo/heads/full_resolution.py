"""The default head on the tiny backbone, whose features already reach the image's resolution."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from mxnet.gluon import HybridBlock, nn

from gluonseg.model_zoo.backbones import Feature
from gluonseg.nn.layers import BlockList, classifier, conv_relu


class FullResolutionHead(HybridBlock):
    """A U-Net decoder with additive skips. The stride must double from each feature to the next."""

    def __init__(self, features: Sequence[Feature], nclass: int) -> None:
        super().__init__()
        self.uses = tuple(range(len(features)))
        widths = [feature.channels for feature in reversed(features)]
        self.upsamplers = BlockList(
            *(
                nn.Conv2DTranspose(fine, 2, 2, use_bias=False, in_channels=coarse)
                for coarse, fine in pairwise(widths)
            )
        )
        self.blocks = BlockList(*(conv_relu(width, width) for width in widths[1:]))
        self.classifier = classifier(widths[-1], nclass)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        x, *skips = reversed(features)
        for upsample, block, skip in zip(self.upsamplers, self.blocks, skips, strict=True):
            x = block(upsample(x) + skip)
        return self.classifier(x)
