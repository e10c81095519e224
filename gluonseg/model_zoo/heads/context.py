"""Heads that gather context at several scales: PSPNet, DeepLabV3 and DeepLabV3+."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet.gluon import HybridBlock, nn

from gluonseg.model_zoo.backbones import Feature
from gluonseg.model_zoo.heads.feature_selection import find_features
from gluonseg.nn.layers import BlockList, classifier, conv, conv_bn_relu, sequence
from gluonseg.nn.resize import pool_adaptive_average, resize_like


def _create_pooled_branch(
    in_channels: int, out_channels: int, initial_gamma: float = 1
) -> nn.HybridSequential:
    # A pooled map may have one value per image, too few for batch statistics, so it uses running statistics.
    norm = nn.BatchNorm(
        use_global_stats=True, gamma_initializer=mx.init.Constant(initial_gamma), in_channels=out_channels
    )
    return sequence(conv(in_channels, out_channels, 1), norm, nn.Activation("relu"))


class PSPHead(HybridBlock):
    """Pyramid pooling (Zhao et al., 2017)."""

    bins = (1, 2, 3, 6)

    def __init__(self, features: Sequence[Feature], nclass: int, align_corners: bool) -> None:
        super().__init__()
        self.uses = (len(features) - 1,)
        self.align_corners = align_corners
        channels = features[-1].channels
        branch_width = channels // 4
        self.pyramid = BlockList(*(_create_pooled_branch(channels, branch_width) for _ in self.bins))
        self.block = conv_bn_relu(channels + 4 * branch_width, branch_width)
        self.dropout = nn.Dropout(0.1)
        self.classifier = classifier(branch_width, nclass)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        x = features[-1]
        levels = (
            branch(pool_adaptive_average(F, x, bins))
            for bins, branch in zip(self.bins, self.pyramid, strict=True)
        )
        concatenated = F.concat(x, *(resize_like(F, level, x, self.align_corners) for level in levels), dim=1)
        return self.classifier(self.dropout(self.block(concatenated)))


class ASPP(HybridBlock):
    """Atrous spatial pyramid pooling to 256 channels, with rates fixed in image pixels."""

    def __init__(self, feature: Feature) -> None:
        super().__init__()
        rates = (max(round(pixels / feature.stride), 1) for pixels in (96, 192, 288))
        atrous = (conv_bn_relu(feature.channels, 256, dilation=rate) for rate in rates)
        self.branches = BlockList(conv_bn_relu(feature.channels, 256, 1), *atrous)
        # At batch size 1, the next BatchNorm cancels this branch's gradient, so its initial scale is small.
        self.pooled = _create_pooled_branch(feature.channels, 256, initial_gamma=0.1)
        self.project = conv_bn_relu(5 * 256, 256, 1)
        self.dropout = nn.Dropout(0.5)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        global_context = resize_like(F, self.pooled(pool_adaptive_average(F, x, 1)), x, False)
        return self.dropout(
            self.project(F.concat(*(branch(x) for branch in self.branches), global_context, dim=1))
        )


class DeepLabHead(HybridBlock):
    """DeepLabV3 (Chen et al., 2017)."""

    def __init__(self, features: Sequence[Feature], nclass: int) -> None:
        super().__init__()
        self.uses = (len(features) - 1,)
        self.aspp = ASPP(features[-1])
        self.block = conv_bn_relu(256, 256)
        self.dropout = nn.Dropout(0.1)
        self.classifier = classifier(256, nclass)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        return self.classifier(self.dropout(self.block(self.aspp(features[-1]))))


class DeepLabPlusHead(HybridBlock):
    """DeepLabV3+ (Chen et al., 2018), which concatenates ASPP's output with the feature at stride 4."""

    def __init__(self, features: Sequence[Feature], nclass: int, align_corners: bool) -> None:
        super().__init__()
        self.uses = (*find_features(features, [4]), len(features) - 1)
        self.align_corners = align_corners
        self.aspp = ASPP(features[-1])
        self.skip = conv_bn_relu(features[self.uses[0]].channels, 48, 1)
        self.decoder = sequence(conv_bn_relu(256 + 48, 256), conv_bn_relu(256, 256))
        self.classifier = classifier(256, nclass)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        fine = self.skip(features[self.uses[0]])
        coarse = resize_like(F, self.aspp(features[-1]), fine, self.align_corners)
        return self.classifier(self.decoder(F.concat(coarse, fine, dim=1)))
