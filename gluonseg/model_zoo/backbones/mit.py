"""The Mix Transformer, SegFormer's encoder (Xie et al., 2021)."""

from dataclasses import asdict, astuple, dataclass
from itertools import accumulate
from operator import mul
from typing import Any

from mxnet.gluon import Block, HybridBlock, nn

from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.nn.attention import Attention, to_feature_map, to_tokens
from gluonseg.nn.layers import BlockList, conv, dense


@dataclass(frozen=True)
class MitConfig:
    """One value for each stage, under the keys of transformers' config.json."""

    hidden_sizes: tuple[int, ...] = (32, 64, 160, 256)
    depths: tuple[int, ...] = (2, 2, 2, 2)
    num_attention_heads: tuple[int, ...] = (1, 2, 5, 8)
    sr_ratios: tuple[int, ...] = (8, 4, 2, 1)
    patch_sizes: tuple[int, ...] = (7, 3, 3, 3)
    strides: tuple[int, ...] = (4, 2, 2, 2)
    mlp_ratios: tuple[int, ...] = (4, 4, 4, 4)

    def __post_init__(self) -> None:
        if not 2 <= (stage_count := len(self.depths)) <= 6:
            raise ValueError(f"depths={self.depths} must have 2 to 6 entries")
        for name, values in asdict(self).items():
            limit = 64 if name == "depths" else 4096
            if len(values) != stage_count or not all(isinstance(n, int) and 0 < n <= limit for n in values):
                raise ValueError(f"{name}={values} must be {stage_count} integers from 1 to {limit}")
        for index, width in enumerate(self.hidden_sizes):
            if width % (head_count := self.num_attention_heads[index]):
                raise ValueError(
                    f"hidden_sizes[{index}]={width} must be divisible by "
                    f"num_attention_heads[{index}]={head_count}"
                )


_HIDDEN_SIZES = (64, 128, 320, 512)
_DEPTHS = ((2, 2, 2, 2), (3, 4, 6, 3), (3, 4, 18, 3), (3, 8, 27, 3), (3, 6, 40, 3))
MIT_CONFIGS = {
    "mit_b0": MitConfig(),
    **{f"mit_b{n}": MitConfig(_HIDDEN_SIZES, depths) for n, depths in enumerate(_DEPTHS, 1)},
}


class TransformerLayer(HybridBlock):
    """Attention with spatially reduced keys, then an MLP whose depthwise 3x3 encodes position."""

    def __init__(self, width: int, head_count: int, reduction: int, hidden_width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(in_channels=width)
        self.shrink = nn.Conv2D(width, reduction, reduction, in_channels=width) if reduction > 1 else None
        self.shrink_norm = nn.LayerNorm(in_channels=width) if reduction > 1 else None
        self.attention = Attention(width, head_count)
        self.norm2 = nn.LayerNorm(in_channels=width)
        self.fc1 = dense(width, hidden_width)
        self.mix = nn.Conv2D(hidden_width, 3, padding=1, groups=hidden_width, in_channels=hidden_width)
        self.gelu = nn.GELU()
        self.fc2 = dense(hidden_width, width)

    def hybrid_forward(self, F: Any, x: Any, grid: Any) -> Any:
        context = normalized = self.norm1(x)
        if self.shrink is not None and self.shrink_norm is not None:
            context = self.shrink_norm(to_tokens(F, self.shrink(to_feature_map(F, normalized, grid))))
        x = x + self.attention(normalized, context)
        mixed = self.mix(to_feature_map(F, self.fc1(self.norm2(x)), grid))
        return x + self.fc2(self.gelu(to_tokens(F, mixed)))


class Stage(HybridBlock):
    def __init__(self, in_channels: int, sizes: tuple[int, ...]) -> None:
        super().__init__()
        width, depth, head_count, reduction, patch_size, stride, mlp_ratio = sizes
        self.patches = conv(in_channels, width, patch_size, stride, bias=True)
        self.patch_norm = nn.LayerNorm(in_channels=width)
        self.layers = BlockList(
            *(TransformerLayer(width, head_count, reduction, mlp_ratio * width) for _ in range(depth))
        )
        self.norm = nn.LayerNorm(in_channels=width)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        grid = self.patches(x)
        tokens = self.patch_norm(to_tokens(F, grid))
        for layer in self.layers:
            tokens = layer(tokens, grid)
        return to_feature_map(F, self.norm(tokens), grid)


class MixTransformer(Backbone):
    # transformers has saved these weights under two sets of names.
    renames = (
        (r"^(decode_head|classifier)\..*", ""),
        (r"^segformer\.", ""),
        (r"^encoder\.patch_embeddings\.(\d+)", r"stages.\1.patch_embeddings"),
        (r"^encoder\.block\.(\d+)", r"stages.\1.blocks"),
        (r"^encoder\.layer_norm\.(\d+)", r"stages.\1.layer_norm"),
        (r"^stages", "levels"),
        (r"patch_embeddings\.proj", "patches"),
        (r"patch_embeddings\.layer_norm", "patch_norm"),
        (r"blocks", "layers"),
        (r"layer_norm_1|layernorm_before", "norm1"),
        (r"layer_norm_2|layernorm_after", "norm2"),
        (r"attention\.(self|sequence_reduction)\.(sr|sequence_reduction)", "shrink"),
        (r"attention\.(self|sequence_reduction)\.layer_norm", "shrink_norm"),
        (r"layer_norm", "norm"),
        (r"self\.query|q_proj", "query"),
        (r"self\.key|k_proj", "key"),
        (r"self\.value|v_proj", "value"),
        (r"output\.dense|o_proj", "output"),
        (r"mlp\.(dense|fc)", "fc"),
        (r"mlp\.dwconv\.dwconv", "mix"),
    )

    def __init__(self, config: MitConfig, band_count: int = 3) -> None:
        super().__init__()
        sizes = zip(*astuple(config), strict=True)
        self.levels = BlockList(*map(Stage, (band_count, *config.hidden_sizes[:-1]), sizes, strict=True))
        self.features = tuple(map(Feature, config.hidden_sizes, accumulate(config.strides, mul), strict=True))

    def stages(self) -> list[list[Block]]:
        return [[level] for level in self.levels]
