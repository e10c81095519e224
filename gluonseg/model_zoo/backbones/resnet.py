"""ResNets (He et al., 2016) with dilation in place of striding (Yu et al., 2017)."""

from typing import Any

from mxnet.gluon import Block, HybridBlock, nn

from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.nn.layers import conv, conv_bn_relu, sequence

BLOCK_COUNTS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _create_shortcut(in_channels: int, out_channels: int, stride: int) -> nn.HybridSequential | None:
    if in_channels == out_channels and stride == 1:
        return None
    return sequence(conv(in_channels, out_channels, 1, stride), nn.BatchNorm(in_channels=out_channels))


class DilatedBasicBlockV0(HybridBlock):
    expansion = 1

    def __init__(
        self, in_channels: int, width: int, stride: int, dilation_in: int, dilation_out: int
    ) -> None:
        super().__init__()
        self.conv1 = conv(in_channels, width, 3, stride, dilation_in)
        self.bn1 = nn.BatchNorm(in_channels=width)
        self.conv2 = conv(width, width, 3, 1, dilation_out)
        self.bn2 = nn.BatchNorm(in_channels=width)
        self.relu = nn.Activation("relu")
        self.downsample = _create_shortcut(in_channels, width, stride)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class DilatedBottleneckV0(HybridBlock):
    expansion = 4

    def __init__(
        self, in_channels: int, width: int, stride: int, dilation_in: int, dilation_out: int
    ) -> None:
        super().__init__()
        self.conv1 = conv(in_channels, width, 1)
        self.bn1 = nn.BatchNorm(in_channels=width)
        self.conv2 = conv(width, width, 3, stride, dilation_in)
        self.bn2 = nn.BatchNorm(in_channels=width)
        self.conv3 = conv(width, 4 * width, 1)
        self.bn3 = nn.BatchNorm(in_channels=4 * width)
        self.relu = nn.Activation("relu")
        self.downsample = _create_shortcut(in_channels, 4 * width, stride)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(y)))))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class DilatedResNetV0(Backbone):
    """Returns the outputs of the stem and of each stage. ``deep_stem`` uses three 3x3s for the 7x7."""

    renames = (
        (r"^(model\.)?backbone\.(conv_encoder\.)?model\.", ""),
        # transformers' names.
        (r"^resnet\.", ""),
        (r"^embedder\.embedder\.convolution", "conv1"),
        (r"^embedder\.embedder\.normalization", "bn1"),
        *((rf"^encoder\.stages\.{index}\.layers", f"layer{index + 1}") for index in range(4)),
        *((rf"\.layer\.{index}\.convolution", f".conv{index + 1}") for index in range(3)),
        *((rf"\.layer\.{index}\.normalization", f".bn{index + 1}") for index in range(3)),
        (r"shortcut\.convolution", "downsample.0"),
        (r"shortcut\.normalization", "downsample.1"),
        (r"^(?!conv1\.|bn1\.|layer\d\.).*", ""),
    )

    def __init__(
        self, depth: int = 50, output_stride: int = 8, deep_stem: bool = False, band_count: int = 3
    ) -> None:
        super().__init__()
        channels = 128 if deep_stem else 64
        if deep_stem:
            self.conv1 = sequence(
                *conv_bn_relu(band_count, 64, stride=2), *conv_bn_relu(64, 64), conv(64, 128, 3)
            )
        else:
            self.conv1 = conv(band_count, 64, 7, 2)
        self.bn1 = nn.BatchNorm(in_channels=channels)
        self.relu = nn.Activation("relu")
        self.maxpool = nn.MaxPool2D(3, 2, 1)
        self.features = (Feature(channels, 2),)

        block = DilatedBasicBlockV0 if depth < 50 else DilatedBottleneckV0
        input_stride, dilation = 4, 1
        for stage, block_count in enumerate(BLOCK_COUNTS[depth]):
            width, undilated_stride = 64 << stage, 4 << stage
            stride = min(undilated_stride, output_stride)
            # The layer whose stride is removed keeps the previous dilation. Later layers use the new one.
            input_dilation, dilation = dilation, undilated_stride // stride
            first_block = block(channels, width, stride // input_stride, input_dilation, dilation)
            channels, input_stride = width * block.expansion, stride
            other_blocks = (block(channels, width, 1, dilation, dilation) for _ in range(block_count - 1))
            setattr(self, f"layer{stage + 1}", sequence(first_block, *other_blocks))
            self.features += (Feature(channels, stride),)

    def stages(self) -> list[list[Block]]:
        return [[self.conv1, self.bn1], [self.layer1], [self.layer2], [self.layer3], [self.layer4]]

    def hybrid_forward(self, F: Any, x: Any) -> list[Any]:
        stem = self.relu(self.bn1(self.conv1(x)))
        c1 = self.layer1(self.maxpool(stem))
        c2 = self.layer2(c1)
        c3 = self.layer3(c2)
        return [stem, c1, c2, c3, self.layer4(c3)]
