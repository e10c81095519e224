"""GoogLeNet (Szegedy et al., 2015) in torchvision's form: with BatchNorm, and 3x3 in place of 5x5."""

from typing import Any

from mxnet.gluon import Block, HybridBlock, nn

from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.nn.layers import conv, sequence

# Channel counts from table 1 of the paper: input, 1x1 branch, two (reduction, 3x3) branches, pooling branch.
_STAGE3 = ((192, 64, 96, 128, 16, 32, 32), (256, 128, 128, 192, 32, 96, 64))
_STAGE4 = (
    (480, 192, 96, 208, 16, 48, 64),
    (512, 160, 112, 224, 24, 64, 64),
    (512, 128, 128, 256, 24, 64, 64),
    (512, 112, 144, 288, 32, 64, 64),
    (528, 256, 160, 320, 32, 128, 128),
)
_STAGE5 = ((832, 256, 160, 320, 32, 128, 128), (832, 384, 192, 384, 48, 128, 128))


def _create_conv_unit(
    in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1
) -> nn.HybridSequential:
    norm = nn.BatchNorm(epsilon=1e-3, in_channels=out_channels)
    return sequence(conv(in_channels, out_channels, kernel, stride), norm, nn.Activation("relu"))


class Inception(HybridBlock):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        in_channels, direct, reduced2, wide2, reduced3, wide3, pooled = widths
        self.branch1 = _create_conv_unit(in_channels, direct)
        self.branch2 = sequence(
            _create_conv_unit(in_channels, reduced2), _create_conv_unit(reduced2, wide2, 3)
        )
        self.branch3 = sequence(
            _create_conv_unit(in_channels, reduced3), _create_conv_unit(reduced3, wide3, 3)
        )
        self.branch4 = sequence(nn.MaxPool2D(3, 1, 1), _create_conv_unit(in_channels, pooled))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.concat(self.branch1(x), self.branch2(x), self.branch3(x), self.branch4(x), dim=1)


class GoogLeNet(Backbone):
    """The pooling layers are padded so that every feature map covers the whole image."""

    features = (Feature(64, 2), Feature(192, 4), Feature(480, 8), Feature(832, 16), Feature(1024, 32))
    renames = (
        (r"^(aux\d|fc)\..*", ""),
        (r"^conv1\.", "stage1."),
        (r"^conv2\.", "stage2.1."),
        (r"^conv3\.", "stage2.2."),
        *((rf"^inception(\d){letter}\.", rf"stage\1.{index}.") for index, letter in enumerate("abcde", 1)),
        (r"\.conv\.", ".0."),
        (r"\.bn\.", ".1."),
    )

    def __init__(self, band_count: int = 3) -> None:
        super().__init__()
        self.stage1 = _create_conv_unit(band_count, 64, 7, 2)
        self.stage2 = sequence(
            nn.MaxPool2D(3, 2, 1), _create_conv_unit(64, 64), _create_conv_unit(64, 192, 3)
        )
        self.stage3 = sequence(nn.MaxPool2D(3, 2, 1), *map(Inception, _STAGE3))
        self.stage4 = sequence(nn.MaxPool2D(3, 2, 1), *map(Inception, _STAGE4))
        self.stage5 = sequence(nn.MaxPool2D(2, ceil_mode=True), *map(Inception, _STAGE5))

    def stages(self) -> list[list[Block]]:
        return [[self.stage1], [self.stage2], [self.stage3], [self.stage4], [self.stage5]]
