"""VGG-16 and AlexNet, optionally with their dense layers as convolutions (Long et al., 2015)."""

from typing import Any

from mxnet.gluon import Block, HybridBlock, nn

from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.nn.layers import BlockList, conv, sequence

_DENSE_WIDTH = 4096


class DenseLayers(HybridBlock):
    """A classifier's two hidden layers as convolutions, padded to preserve the input size."""

    def __init__(self, in_channels: int, dense_kernel: int) -> None:
        super().__init__()
        self.has_even_kernel = dense_kernel % 2 == 0
        self.fc6 = conv(in_channels, _DENSE_WIDTH, dense_kernel, bias=True)
        self.fc7 = conv(_DENSE_WIDTH, _DENSE_WIDTH, 1, bias=True)
        self.activation = sequence(nn.Activation("relu"), nn.Dropout(0.5))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        x = self.fc6(x)
        if self.has_even_kernel:
            x = F.slice_axis(F.slice_axis(x, 2, 1, None), 3, 1, None)
        return self.activation(self.fc7(self.activation(x)))


class PlainNet(Backbone):
    """Returns the input of each pooling layer.

    With ``dense_kernel``, returns their outputs instead, and applies the dense layers to the last.
    """

    def __init__(self, layers: list[Block], unpooled: list[Feature], dense_kernel: int | None) -> None:
        super().__init__()
        self.layers = BlockList(*layers)
        self.dense = DenseLayers(unpooled[-1].channels, dense_kernel) if dense_kernel else None
        self.features = tuple(unpooled)
        if dense_kernel:
            *pooled, last = (Feature(channels, 2 * stride) for channels, stride in unpooled)
            self.features = (*pooled, Feature(_DENSE_WIDTH, last.stride))
        self.renames = (
            (r"^features\.", "layers."),
            (r"^(classifier\.[01]|pre_logits\.fc1)\.", "dense.fc6."),
            (r"^(classifier\.[34]|pre_logits\.fc2)\.", "dense.fc7."),
            (r"^(classifier|head)\..*" if dense_kernel else r"^(classifier|head|dense)\..*", ""),
        )

    def stages(self) -> list[list[Block]]:
        """Each convolution is a stage, and the dense layers are one more."""
        return [[layer] for layer in (*self.layers, self.dense) if isinstance(layer, nn.Conv2D | DenseLayers)]

    def hybrid_forward(self, F: Any, x: Any) -> list[Any]:
        unpooled, pooled = [], []
        for layer in self.layers:
            layer_input, x = x, layer(x)
            if isinstance(layer, nn.MaxPool2D):
                unpooled.append(layer_input)
                pooled.append(x)
        return unpooled if self.dense is None else [*pooled[:-1], self.dense(x)]


def _create_conv_relu(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> list[Block]:
    return [conv(in_channels, out_channels, kernel, stride, bias=True), nn.Activation("relu")]


def create_vgg16(dense_layers: bool, band_count: int = 3) -> PlainNet:
    layers, features, channels = [], [], band_count
    for level, (width, depth) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]):
        for _ in range(depth):
            layers += _create_conv_relu(channels, width)
            channels = width
        layers.append(nn.MaxPool2D(2, ceil_mode=True))
        features.append(Feature(width, 2**level))
    return PlainNet(layers, features, 7 if dense_layers else None)


def create_alexnet(dense_layers: bool, band_count: int = 3) -> PlainNet:
    """Return torchvision's AlexNet, padded so that every feature map covers the whole image."""
    layers = [
        *_create_conv_relu(band_count, 64, 11, 4),
        nn.MaxPool2D(3, 2, 1),
        *_create_conv_relu(64, 192, 5),
        nn.MaxPool2D(3, 2, 1),
    ]
    layers += [
        *_create_conv_relu(192, 384),
        *_create_conv_relu(384, 256),
        *_create_conv_relu(256, 256),
        nn.MaxPool2D(3, 2, 1),
    ]
    return PlainNet(layers, [Feature(64, 4), Feature(192, 8), Feature(256, 16)], 6 if dense_layers else None)
