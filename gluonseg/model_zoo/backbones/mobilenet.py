"""MobileNetV3 (Howard et al., 2019), with timm's parameter names."""

from typing import Any, Literal, NamedTuple

import numpy as np
from mxnet.gluon import Block, HybridBlock, nn

from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.nn.layers import BlockList, conv, sequence
from gluonseg.weights.tensors import Renames

type Activation = Literal["hard_swish", "gelu", "relu"]

_STEM_WIDTH = 16
_GELU_SCALE = 0.52  # gelu(s * x) is close to s * hard_swish(x)


class BlockConfig(NamedTuple):
    kernel: int
    stride: int
    hidden_channels: int
    out_channels: int
    has_squeeze_excitation: bool = False
    has_hard_swish: bool = False


# Tables 1 and 2 of the paper, grouped as timm numbers the blocks.
MOBILENET_CONFIGS: dict[str, list[list[tuple[Any, ...]]]] = {
    "large": [
        [(3, 1, 16, 16)],
        [(3, 2, 64, 24), (3, 1, 72, 24)],
        [(5, 2, 72, 40, True), *[(5, 1, 120, 40, True)] * 2],
        [(3, 2, 240, 80, False, True), *((3, 1, width, 80, False, True) for width in (200, 184, 184))],
        [(3, 1, 480, 112, True, True), (3, 1, 672, 112, True, True)],
        [(5, 2, 672, 160, True, True), *[(5, 1, 960, 160, True, True)] * 2],
    ],
    "small": [
        [(3, 2, 16, 16, True)],
        [(3, 2, 72, 24), (3, 1, 88, 24)],
        [(5, 2, 96, 40, True, True), *[(5, 1, 240, 40, True, True)] * 2],
        [(5, 1, 120, 48, True, True), (5, 1, 144, 48, True, True)],
        [(5, 2, 288, 96, True, True), *[(5, 1, 576, 96, True, True)] * 2],
    ],
}


def _hard_sigmoid(F: Any, x: Any) -> Any:
    return F.hard_sigmoid(x, alpha=1 / 6, beta=0.5)


class HardSwish(HybridBlock):
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x * _hard_sigmoid(F, x)


class SqueezeExcitation(HybridBlock):
    def __init__(self, channels: int) -> None:
        super().__init__()
        # A quarter of the channels, rounded to a multiple of 8 that is at most 10% smaller.
        width = max((channels + 16) // 32 * 8, 8)
        width += 8 if width < 0.9 * channels / 4 else 0
        self.conv_reduce = conv(channels, width, 1, bias=True)
        self.relu = nn.Activation("relu")
        self.conv_expand = conv(width, channels, 1, bias=True)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        mean = F.Pooling(x, global_pool=True, pool_type="avg")
        return F.broadcast_mul(x, _hard_sigmoid(F, self.conv_expand(self.relu(self.conv_reduce(mean)))))


class InvertedResidual(HybridBlock):
    def __init__(self, in_channels: int, config: BlockConfig, activation: Activation) -> None:
        super().__init__()
        kernel, stride, width, out_channels, has_squeeze_excitation, has_hard_swish = config
        self.has_shortcut = stride == 1 and in_channels == out_channels
        self.conv_pw = conv(in_channels, width, 1) if width != in_channels else None
        self.bn1 = nn.BatchNorm(in_channels=width) if width != in_channels else None
        self.conv_dw = nn.Conv2D(
            width, kernel, stride, kernel // 2, groups=width, use_bias=False, in_channels=width
        )
        self.bn2 = nn.BatchNorm(in_channels=width)
        self.activation = _create_activation(activation if has_hard_swish else "relu")
        self.se = SqueezeExcitation(width) if has_squeeze_excitation else None
        self.conv_pwl = conv(width, out_channels, 1)
        self.bn3 = nn.BatchNorm(in_channels=out_channels)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        y = x if self.conv_pw is None or self.bn1 is None else self.activation(self.bn1(self.conv_pw(x)))
        y = self.activation(self.bn2(self.conv_dw(y)))
        y = self.bn3(self.conv_pwl(y if self.se is None else self.se(y)))
        return y + x if self.has_shortcut else y


def _create_activation(name: Activation) -> HybridBlock:
    return {"hard_swish": HardSwish, "gelu": nn.GELU, "relu": lambda: nn.Activation("relu")}[name]()


def _create_conv_unit(layer: nn.Conv2D, activation: Activation) -> HybridBlock:
    return sequence(layer, nn.BatchNorm(in_channels=layer.weight.shape[0]), _create_activation(activation))


class MobileNetV3(Backbone):
    """Returns the last feature map at each stride from 2 to 32.

    ``activation`` can replace hard-swish by one that MXNet fuses into the preceding convolution on a CPU.
    """

    renames: Renames = (
        (r"^(conv_head|classifier)\..*", ""),
        (r"^conv_stem\.", "stem.0."),
        (r"^bn1\.", "stem.1."),
        # The first block has no expansion layer, and timm numbers its other layers from 1.
        (r"^(blocks\.0\.0)\.bn2\.", r"\1.bn3."),
        (r"^(blocks\.0\.0)\.bn1\.", r"\1.bn2."),
        (r"^(blocks\.0\.0)\.conv_pw\.", r"\1.conv_pwl."),
    )

    def __init__(self, size: str, band_count: int = 3, activation: Activation = "hard_swish") -> None:
        super().__init__()
        self._activation = activation
        self.stem = _create_conv_unit(conv(band_count, _STEM_WIDTH, 3, 2), activation)
        self.blocks = BlockList()
        channels, stride = _STEM_WIDTH, 2
        stages, widths = {stride: [self.stem]}, {stride: channels}
        for group in MOBILENET_CONFIGS[size]:
            blocks = nn.HybridSequential()
            for config in (BlockConfig(*values) for values in group):
                blocks.add(InvertedResidual(channels, config, activation))
                channels, stride = config.out_channels, stride * config.stride
            self.blocks.register_child(blocks)
            stages.setdefault(stride, []).append(blocks)
            widths[stride] = channels
        widths[stride] = 6 * channels
        self.expansion = _create_conv_unit(conv(channels, widths[stride], 1), activation)
        stages[stride].append(self.expansion)
        # Gluon warns about blocks in a list attribute, although these are registered above.
        self._get_stages = stages.values
        self.features = tuple(Feature(width, stride) for stride, width in widths.items())
        last_block = rf"^blocks\.{len(MOBILENET_CONFIGS[size])}\.0\."
        self.renames = (
            *self.renames,
            (last_block + "conv", "expansion.0"),
            (last_block + "bn1", "expansion.1"),
        )

    def stages(self) -> list[list[Block]]:
        return list(self._get_stages())

    def convert_pretrained(self, name: str, array: np.ndarray) -> np.ndarray:
        """For GELU, scale every feature map by ``_GELU_SCALE``, and undo that in the layers that read it."""
        if self._activation != "gelu":
            return array
        if name.endswith(("gamma", "beta")):
            return array * _GELU_SCALE
        reads_feature_map = name.endswith("weight") and name != "stem.0.weight" and "conv_expand" not in name
        return array / _GELU_SCALE if reads_feature_map else array
