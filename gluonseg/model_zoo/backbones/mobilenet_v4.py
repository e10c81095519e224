"""MobileNetV4-Conv-S (Qin et al., 2024), with timm's parameter names."""

from typing import Any, NamedTuple

from mxnet.gluon import Block, HybridBlock, nn

from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.nn.layers import BlockList, sequence


class BottleneckConfig(NamedTuple):
    """The kernel sizes are of the depthwise layers before and after the expansion, or 0 for no layer."""

    start_kernel: int
    middle_kernel: int
    expansion: int


# The paper's specification of strides 16 and 32.
_STRIDE16_BLOCKS = [(5, 5, 3), *[(0, 3, 2)] * 4, (3, 0, 4)]
_STRIDE32_BLOCKS = [(3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), *[(0, 3, 4)] * 2]


class ConvUnit(HybridBlock):
    """A convolution, BatchNorm and an optional ReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int,
        stride: int = 1,
        groups: int = 1,
        has_relu: bool = True,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2D(
            out_channels, kernel, stride, kernel // 2, groups=groups, use_bias=False, in_channels=in_channels
        )
        self.bn = nn.BatchNorm(in_channels=out_channels)
        self.relu = nn.Activation("relu") if has_relu else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        x = self.bn(self.conv(x))
        return x if self.relu is None else self.relu(x)


class UniversalInvertedBottleneck(HybridBlock):
    def __init__(self, in_channels: int, out_channels: int, stride: int, config: BottleneckConfig) -> None:
        super().__init__()
        width = config.expansion * in_channels
        self.has_shortcut = stride == 1
        if config.start_kernel:
            self.dw_start = ConvUnit(
                in_channels, in_channels, config.start_kernel, groups=in_channels, has_relu=False
            )
        self.pw_exp = ConvUnit(in_channels, width, 1)
        if config.middle_kernel:
            self.dw_mid = ConvUnit(width, width, config.middle_kernel, stride, groups=width)
        self.pw_proj = ConvUnit(width, out_channels, 1, has_relu=False)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        y = x
        for unit in self._children.values():
            y = unit(y)
        return y + x if self.has_shortcut else y


def _create_stage(in_channels: int, width: int, configs: list[tuple[int, int, int]]) -> HybridBlock:
    first, *others = (BottleneckConfig(*values) for values in configs)
    return sequence(
        UniversalInvertedBottleneck(in_channels, width, 2, first),
        *(UniversalInvertedBottleneck(width, width, 1, config) for config in others),
    )


class MobileNetV4(Backbone):
    """Has no hard-swish or squeeze-excitation, so on a CPU each activation fuses into its convolution."""

    features = (Feature(32, 2), Feature(32, 4), Feature(64, 8), Feature(96, 16), Feature(960, 32))
    renames = (
        (r"^(conv_head|norm_head|classifier)\..*", ""),
        (r"^conv_stem\.", "stem.conv."),
        (r"^bn1\.", "stem.bn."),
        (r"\.bn1\.", ".bn."),
    )

    def __init__(self, band_count: int = 3) -> None:
        super().__init__()
        self.stem = ConvUnit(band_count, 32, 3, 2)
        self.blocks = BlockList(
            sequence(ConvUnit(32, 32, 3, 2), ConvUnit(32, 32, 1)),
            sequence(ConvUnit(32, 96, 3, 2), ConvUnit(96, 64, 1)),
            _create_stage(64, 96, _STRIDE16_BLOCKS),
            _create_stage(96, 128, _STRIDE32_BLOCKS),
            sequence(ConvUnit(128, 960, 1)),
        )

    def stages(self) -> list[list[Block]]:
        *early_groups, stride32, expansion = self.blocks
        return [[self.stem], *([group] for group in early_groups), [stride32, expansion]]
