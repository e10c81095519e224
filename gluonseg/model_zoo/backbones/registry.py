"""The backbones by name, each with its capabilities and the source of its pretrained weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import create_unknown_name_error
from gluonseg.model_zoo.backbones.base import Backbone
from gluonseg.model_zoo.backbones.dinov2 import PATCH_SIZE, DinoV2
from gluonseg.model_zoo.backbones.googlenet import GoogLeNet
from gluonseg.model_zoo.backbones.mit import MIT_CONFIGS, MitConfig, MixTransformer
from gluonseg.model_zoo.backbones.mobilenet import Activation, MobileNetV3
from gluonseg.model_zoo.backbones.mobilenet_v4 import MobileNetV4
from gluonseg.model_zoo.backbones.plain import create_alexnet, create_vgg16
from gluonseg.model_zoo.backbones.resnet import BLOCK_COUNTS, DilatedResNetV0
from gluonseg.model_zoo.backbones.tiny import TinyNet
from gluonseg.weights.download import RemoteFile


class BackboneConfig(NamedTuple):
    """A model's settings for its backbone. Each backbone reads the fields that apply to it."""

    band_count: int = 3
    output_stride: int = 8
    dense_layers: bool = False
    mit: MitConfig | None = None
    feature_depths: tuple[int, ...] | None = None


@dataclass(frozen=True)
class BackboneKind:
    """A backbone's constructor, pretrained weights and capabilities."""

    create: Callable[[BackboneConfig], Backbone]
    weights: str | RemoteFile | None
    preprocessing: Preprocessing = Preprocessing()
    supports_dilation: bool = False
    has_attention: bool = False
    patch_size: int | None = None
    """The stride of every feature of a plain vision transformer."""
    preferred_feature_depths: tuple[int, ...] | None = None
    """The ``Spec.feature_depths`` for a new ``detail`` head, or None if the depths are fixed."""

    @property
    def max_pixel_count(self) -> int:
        """The largest input to run without tiling. The cost of attention is quadratic in it."""
        return 768 * 1024 if self.has_attention else 1024 * 1280


def _describe_resnet(depth: int, weights: str | RemoteFile, deep_stem: bool = False) -> BackboneKind:
    return BackboneKind(
        lambda config: DilatedResNetV0(depth, config.output_stride, deep_stem, config.band_count),
        weights,
        supports_dilation=True,
    )


def _describe_resnet_v1s(depth: int, sha1: str) -> BackboneKind:
    return _describe_resnet(depth, RemoteFile.from_gluoncv(f"resnet{depth}_v1s", sha1), deep_stem=True)


def _describe_plain_net(create: Callable[[bool, int], Backbone], weights: str | RemoteFile) -> BackboneKind:
    return BackboneKind(lambda config: create(config.dense_layers, config.band_count), weights)


def _describe_mobilenet(size: str, recipe: str, activation: Activation = "hard_swish") -> BackboneKind:
    return BackboneKind(
        lambda config: MobileNetV3(size, config.band_count, activation),
        f"timm/mobilenetv3_{size}_100.{recipe}_in1k",
    )


def _describe_mit(name: str) -> BackboneKind:
    return BackboneKind(
        lambda config: MixTransformer(config.mit or MIT_CONFIGS[name], config.band_count),
        f"nvidia/{name.replace('_', '-')}",
        has_attention=True,
    )


def _describe_dinov2(size: str, width: int, depth: int) -> BackboneKind:
    return BackboneKind(
        lambda config: DinoV2(width, depth, config.feature_depths, config.band_count),
        f"facebook/dinov2-{size}",
        Preprocessing(multiple=PATCH_SIZE),
        has_attention=True,
        patch_size=PATCH_SIZE,
        preferred_feature_depths=(3, 8, 10, 12),
    )


BACKBONES = {
    **{f"resnet{depth}": _describe_resnet(depth, f"timm/resnet{depth}.a1_in1k") for depth in BLOCK_COUNTS},
    "resnet50_v1s": _describe_resnet_v1s(50, "25a187fa281ddc98afbcd0cc0f0646885b874b80"),
    "resnet101_v1s": _describe_resnet_v1s(101, "bd93a83c05f709a803b1221aeff0b028e6eebb03"),
    "resnet152_v1s": _describe_resnet_v1s(152, "cf74621d988ad06c6c6aa44f5597e5b600a966cc"),
    "vgg16": _describe_plain_net(create_vgg16, "timm/vgg16.tv_in1k"),
    "alexnet": _describe_plain_net(create_alexnet, RemoteFile.from_torchvision("alexnet-owt", "7be5be79")),
    "googlenet": BackboneKind(
        lambda config: GoogLeNet(config.band_count),
        RemoteFile.from_torchvision("googlenet", "1378be20"),
        Preprocessing(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)),
    ),
    "mobilenetv3_large": _describe_mobilenet("large", "ra"),
    "mobilenetv3_large_gelu": _describe_mobilenet("large", "ra", "gelu"),
    "mobilenetv3_large_relu": _describe_mobilenet("large", "ra", "relu"),
    "mobilenetv3_small": _describe_mobilenet("small", "lamb"),
    "mobilenetv4_small": BackboneKind(
        lambda config: MobileNetV4(config.band_count), "timm/mobilenetv4_conv_small.e2400_r224_in1k"
    ),
    **{name: _describe_mit(name) for name in MIT_CONFIGS},
    "dinov2_small": _describe_dinov2("small", 384, 12),
    "dinov2_base": _describe_dinov2("base", 768, 12),
    "dinov2_large": _describe_dinov2("large", 1024, 24),
    "tiny": BackboneKind(lambda config: TinyNet(config.band_count), None),
}


def get_backbone_info(name: str) -> BackboneKind:
    if name not in BACKBONES:
        raise create_unknown_name_error("backbone", name, BACKBONES)
    return BACKBONES[name]
