"""The FCN head of dilated networks, which is also every model's auxiliary head."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon import HybridBlock, nn

from gluonseg.model_zoo.backbones import Feature
from gluonseg.nn.layers import classifier, conv_bn_relu


class FCNHead(HybridBlock):
    """Reads the last of ``features``. It can also be called with that feature map alone."""

    def __init__(self, features: Sequence[Feature], nclass: int, bias: bool = True) -> None:
        super().__init__()
        self.uses = (len(features) - 1,)
        channels = features[-1].channels
        self.block = conv_bn_relu(channels, channels // 4, bias=bias)
        self.dropout = nn.Dropout(0.1)
        self.classifier = classifier(channels // 4, nclass)

    def hybrid_forward(self, F: Any, x: Any, *features: Any) -> Any:
        return self.classifier(self.dropout(self.block(features[self.uses[0]] if features else x)))
