"""SegNet's decoder (Badrinarayanan et al., 2017)."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon import HybridBlock

from gluonseg.model_zoo.backbones import Feature
from gluonseg.model_zoo.heads.feature_selection import find_feature_pyramid
from gluonseg.nn.layers import BlockList, classifier, conv_bn_relu, sequence
from gluonseg.nn.resize import pool_max_2x2, unpool


class SegNetHead(HybridBlock):
    """Mirrors the encoder, and unpools to the positions of the encoder's 2x2 maxima.

    A ResNet strides instead of pooling, so it gets the positions that pooling would select.
    """

    def __init__(self, features: Sequence[Feature], nclass: int) -> None:
        super().__init__()
        self.uses = find_feature_pyramid(features)
        widths = [features[index].channels for index in self.uses]
        # VGG's last feature precedes its last pooling layer.
        self.pools_first = features[0].stride == 1
        self.steps = BlockList()
        for in_channels, out_channels in zip(widths, [*widths[1:], None], strict=True):
            hidden_width = min(in_channels, 512)
            layer_widths = [
                in_channels,
                hidden_width,
                *([hidden_width] if in_channels >= 256 else []),
                *([out_channels] if out_channels else []),
            ]
            self.steps.register_child(
                sequence(*map(conv_bn_relu, layer_widths[:-1], layer_widths[1:], strict=True))
            )
        self.classifier = classifier(hidden_width, nclass, kernel=3)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        deepest = features[self.uses[0]]
        x = unpool(F, pool_max_2x2(F, deepest), deepest) if self.pools_first else deepest
        for index, block in zip(self.uses, self.steps, strict=True):
            x = block(x if index == self.uses[0] else unpool(F, x, features[index]))
        return self.classifier(x)
