"""U-Net's decoder (Ronneberger et al., 2015), with padding, BatchNorm and nearest upsampling."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon import HybridBlock

from gluonseg.model_zoo.backbones import Feature
from gluonseg.model_zoo.heads.feature_selection import find_feature_pyramid
from gluonseg.nn.layers import BlockList, classifier, conv, conv_bn_relu, norm_relu, sequence
from gluonseg.nn.resize import crop_like


class DecoderBlock(HybridBlock):
    """Upsamples ``x`` and merges a skip. Summing two convolutions equals concatenating, and is faster."""

    def __init__(self, coarse: Feature, skip: Feature, width: int) -> None:
        super().__init__()
        self.factor = coarse.stride // skip.stride
        self.from_below = conv(coarse.channels, width, 3)
        self.from_skip = conv(skip.channels, width, 3) if skip.channels else None
        self.mix = sequence(*norm_relu(width), conv_bn_relu(width, width))

    def hybrid_forward(self, F: Any, x: Any, skip: Any) -> Any:
        x = crop_like(F, self.from_below(F.UpSampling(x, scale=self.factor, sample_type="nearest")), skip)
        return self.mix(x if self.from_skip is None else x + self.from_skip(skip))


class UNetHead(HybridBlock):
    def __init__(self, features: Sequence[Feature], nclass: int) -> None:
        super().__init__()
        self.uses = find_feature_pyramid(features)
        coarse, *skips = (features[index] for index in self.uses)
        if skips[-1].stride > 1:
            skips.append(Feature(0, 1))  # A last block at full resolution, without a skip.
        self.steps = BlockList()
        for skip in skips:
            width = min(16 * skip.stride, 256)
            self.steps.register_child(DecoderBlock(coarse, skip, width))
            coarse = Feature(width, skip.stride)
        self.classifier = classifier(coarse.channels, nclass, kernel=3)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        x, *skips = (features[index] for index in self.uses)
        for block, skip in zip(self.steps, [*skips, image], strict=False):
            x = block(x, skip)
        return self.classifier(x)
