"""DINOv2's vision transformers (Oquab et al., 2023)."""

from typing import Any

import mxnet as mx
from mxnet.gluon import Block, HybridBlock, nn

from gluonseg.graph.graph import AUXILIARY_PREFIX
from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.nn.attention import Attention, to_feature_map, to_tokens
from gluonseg.nn.layers import BlockList, dense
from gluonseg.nn.resize import resize_bicubic_like
from gluonseg.nn.token_merging import TokenMerger

PATCH_SIZE = 14
DEFAULT_FEATURE_DEPTHS = (3, 6, 9, 12)
_POSITION_GRID_SIZE = 37
_HEAD_WIDTH = 64
_MERGE_DEPTH = 2


def _create_layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-6, in_channels=width)


class PatchEmbedding(HybridBlock):
    """Returns the class token followed by the patch tokens, and the patch embeddings as a feature map."""

    def __init__(self, width: int, band_count: int) -> None:
        super().__init__()
        self.patches = nn.Conv2D(width, PATCH_SIZE, PATCH_SIZE, in_channels=band_count)
        self.token = self.params.get("token", shape=(1, 1, width), init=mx.init.Normal(0.02))
        self.positions = self.params.get(
            "positions", shape=(1 + _POSITION_GRID_SIZE**2, width), init=mx.init.Normal(0.02)
        )

    def hybrid_forward(self, F: Any, image: Any, token: Any, positions: Any) -> tuple[Any, Any]:
        patches = self.patches(image)
        grid = F.transpose(F.slice_axis(positions, 0, 1, None), (1, 0)).reshape(
            (1, -1, _POSITION_GRID_SIZE, _POSITION_GRID_SIZE)
        )
        tokens = to_tokens(
            F, F.broadcast_add(patches, resize_bicubic_like(F, grid, _POSITION_GRID_SIZE, patches))
        )
        class_token = F.broadcast_add(token, F.slice_axis(positions, 0, 0, 1))
        batch_zeros = F.BlockGrad(F.slice_axis(tokens, 1, 0, 1)) * 0
        return F.concat(F.broadcast_add(batch_zeros, class_token), tokens, dim=1), patches


class TransformerLayer(HybridBlock):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = _create_layer_norm(width)
        self.attention = Attention(width, width // _HEAD_WIDTH)
        self.scale1 = self.params.get("scale1", shape=(width,), init="ones")
        self.norm2 = _create_layer_norm(width)
        self.fc1 = dense(width, 4 * width)
        self.gelu = nn.GELU()
        self.fc2 = dense(4 * width, width)
        self.scale2 = self.params.get("scale2", shape=(width,), init="ones")

    def hybrid_forward(self, F: Any, x: Any, scale1: Any, scale2: Any) -> Any:
        normalized = self.norm1(x)
        x = x + F.broadcast_mul(self.attention(normalized, normalized), scale1)
        return x + F.broadcast_mul(self.fc2(self.gelu(self.fc1(self.norm2(x)))), scale2)


class DinoV2(Backbone):
    """Returns the normalised patch tokens at each of ``feature_depths``, in twelfths of the layers."""

    renames = (
        (r"^dinov2\.", ""),
        (r"^(embeddings\.mask_token|classifier\..*)", ""),
        (r"^embeddings\.cls_token", "embedding.token"),
        (r"^embeddings\.position_embeddings", "embedding.positions"),
        (r"^embeddings\.patch_embeddings\.projection", "embedding.patches"),
        (r"^encoder\.layer\.", "layers."),
        (r"attention\.attention", "attention"),
        (r"output\.dense", "output"),
        (r"layer_(scale\d)\.lambda1", r"\1"),
        (r"mlp\.", ""),
        (r"^layernorm", "norm"),
        (r"q_proj", "query"),
        (r"k_proj", "key"),
        (r"v_proj", "value"),
        (r"o_proj", "output"),
        # The names of timm and of the authors' own files.
        (r"^(mask_token|head\..*)", ""),
        (r"^cls_token", "embedding.token"),
        (r"^pos_embed", "embedding.positions"),
        (r"^patch_embed\.proj", "embedding.patches"),
        (r"^blocks\.", "layers."),
        (r"\.ls(\d)\.gamma", r".scale\1"),
        (r"\.attn\.proj", ".attention.output"),
        (r"^(.*)\.attn\.qkv(.*)", "|".join(rf"\1.attention.{name}\2" for name in ("query", "key", "value"))),
    )

    def __init__(
        self, width: int, depth: int, feature_depths: tuple[int, ...] | None = None, band_count: int = 3
    ) -> None:
        super().__init__()
        self.embedding = PatchEmbedding(width, band_count)
        self.layers = BlockList(*(TransformerLayer(width) for _ in range(depth)))
        self.norm = _create_layer_norm(width)
        self.depth, self.feature_depths = depth, feature_depths
        self.features = (Feature(width, PATCH_SIZE),) * len(DEFAULT_FEATURE_DEPTHS)

    def stages(self) -> list[list[Block]]:
        *early_layers, last_layer = self.layers
        return [[self.embedding], *([layer] for layer in early_layers), [last_layer, self.norm]]

    def hybrid_forward(self, F: Any, image: Any, merge_tokens: bool = False) -> list[Any]:
        """``merge_tokens`` is for symbols. It renames no layer, so an int8 calibration fits either graph."""
        x, patches = self.embedding(image)
        output_depths = [depth * self.depth // 12 for depth in self.feature_depths or DEFAULT_FEATURE_DEPTHS]
        feature_maps, merger = [], None
        for depth, layer in enumerate(self.layers, 1):
            x = layer(x)
            if depth in output_depths:
                with mx.name.Prefix(AUXILIARY_PREFIX):
                    tokens = merger.unmerge(x) if merger else x
                feature_maps.append(to_feature_map(F, self.norm(F.slice_axis(tokens, 1, 1, None)), patches))
            if merge_tokens and depth == _MERGE_DEPTH:
                norm = list(self.layers)[depth].norm1
                with mx.name.Prefix(AUXILIARY_PREFIX):  # calling the block itself would replace this prefix
                    merger = TokenMerger(F, x, F.LayerNorm(x, norm.gamma.var(), norm.beta.var()), patches)
                x = merger.kept_tokens
        return feature_maps
