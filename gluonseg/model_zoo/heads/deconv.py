"""Decoders that are a stack of transposed convolutions on the last feature."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet.gluon import HybridBlock, nn

from gluonseg.model_zoo.backbones import Feature
from gluonseg.model_zoo.heads.feature_selection import find_features
from gluonseg.nn.resize import crop_like


class _BilinearMixInitializer(mx.init.Initializer):
    """A random channel mix with bilinear 2x upsampling, which avoids checkerboard artefacts."""

    def _init_weight(self, name: str, weight: mx.nd.NDArray) -> None:
        taps = mx.nd.array([0.25, 0.75, 0.75, 0.25], weight.context)
        mix = mx.nd.random.normal(0, (2 / len(weight)) ** 0.5, (*weight.shape[:2], 1, 1), ctx=weight.context)
        weight[:] = mix * taps.reshape((4, 1)) * taps


class DeconvHead(HybridBlock):
    """From stride 32: five 4x4 layers without bias."""

    widths: tuple[int, ...] = (256, 128, 64, 32, 16)
    kernel = 4
    bias = False

    def __init__(self, features: Sequence[Feature], nclass: int) -> None:
        super().__init__()
        self.uses = find_features(features, [2 ** len(self.widths)])
        self.layers = nn.HybridSequential()
        in_channels = features[self.uses[0]].channels
        for width in self.widths:
            # He initialisation for a 3x3, of which a quarter contributes to each output pixel.
            initializer = (
                _BilinearMixInitializer()
                if self.kernel == 4
                else mx.init.Normal((8 / in_channels) ** 0.5 / self.kernel)
            )
            settings = {"use_bias": self.bias, "weight_initializer": initializer, "in_channels": in_channels}
            layer = nn.Conv2DTranspose(width, self.kernel, 2, 1, output_padding=self.kernel % 2, **settings)
            self.layers.add(layer, nn.Activation("relu"))
            in_channels = width
        # Without BatchNorm, a near-zero initial classifier causes dead ReLUs in the preceding layers.
        self.classifier = nn.Conv2D(nclass, 1, in_channels=in_channels, weight_initializer=mx.init.Xavier())

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        return crop_like(F, self.classifier(self.layers(features[self.uses[0]])), image)


class ForegroundHead(DeconvHead):
    """From stride 16: four 3x3 layers. For two classes it has one output z and returns (0, z), whose softmax
    is the sigmoid of z and whose cross-entropy is the binary one."""

    widths = (256, 128, 64, 32)
    kernel = 3
    bias = True

    def __init__(self, features: Sequence[Feature], nclass: int) -> None:
        super().__init__(features, 1 if nclass == 2 else nclass)
        self.is_binary = nclass == 2

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        z = super().hybrid_forward(F, image, *features)
        return F.concat(z * 0, z, dim=1) if self.is_binary else z
