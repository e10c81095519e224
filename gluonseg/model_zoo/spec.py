"""The models by name, and the specification from which one is built."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

from mxnet.gluon import HybridBlock

from gluonseg.data import LabelMap
from gluonseg.data.transforms.band_statistics import convert_lists_to_tuples
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.model_zoo.backbones import Backbone, BackboneConfig, BackboneKind, Feature, get_backbone_info
from gluonseg.model_zoo.backbones.mit import MitConfig
from gluonseg.model_zoo.heads.context import DeepLabHead, DeepLabPlusHead, PSPHead
from gluonseg.model_zoo.heads.deconv import DeconvHead, ForegroundHead
from gluonseg.model_zoo.heads.detail import DetailHead
from gluonseg.model_zoo.heads.fcn import FCNHead
from gluonseg.model_zoo.heads.feature_selection import MissingFeaturesError
from gluonseg.model_zoo.heads.full_resolution import FullResolutionHead
from gluonseg.model_zoo.heads.realtime import RealtimeHead
from gluonseg.model_zoo.heads.segformer import SegFormerHead
from gluonseg.model_zoo.heads.segnet import SegNetHead
from gluonseg.model_zoo.heads.skips import SkipHead
from gluonseg.model_zoo.heads.unet import UNetHead
from gluonseg.options import format_option

PARSE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""The exceptions that JSON with an unexpected structure raises in the code that reads it."""

_BACKBONE_PREPROCESSING = Preprocessing()  # A sentinel, compared by identity.


@dataclass(frozen=True)
class ModelKind:
    """A head's constructor, its default backbone and its backbone settings."""

    create_head: Callable[[Sequence[Feature], Spec], HybridBlock]
    default_backbone: str
    output_stride: int = 32
    dense_layers: bool = False
    image_stride: int = 1
    """The stride to which the head itself downsamples the image."""


def _describe_classic_fcn(stride: int) -> ModelKind:
    return ModelKind(
        lambda features, spec: SkipHead(features, spec.nclass, stride), "vgg16", dense_layers=True
    )


def _describe_resizing_head(head: type[HybridBlock], output_stride: int) -> ModelKind:
    return ModelKind(
        lambda features, spec: head(features, spec.nclass, spec.align_corners), "resnet50", output_stride
    )


def _create_detail_head(features: Sequence[Feature], spec: Spec) -> HybridBlock:
    if spec.backbone == "tiny":
        return FullResolutionHead(features, spec.nclass)
    return DetailHead(features, spec.nclass, spec.head_width, spec.band_count)


def _create_deconv_head(features: Sequence[Feature], spec: Spec) -> HybridBlock:
    return (ForegroundHead if spec.backbone == "vgg16" else DeconvHead)(features, spec.nclass)


def _create_segformer_head(features: Sequence[Feature], spec: Spec) -> HybridBlock:
    default_width = 768 if spec.backbone in ("mit_b2", "mit_b3", "mit_b4", "mit_b5") else 256
    return SegFormerHead(features, spec.nclass, spec.head_width or default_width, spec.align_corners)


MODELS = {
    "detail": ModelKind(_create_detail_head, "dinov2_small", 16, image_stride=4),
    "realtime": ModelKind(
        lambda features, spec: RealtimeHead(features, spec.nclass, spec.head_width), "mobilenetv4_small"
    ),
    "fcn": ModelKind(lambda features, spec: FCNHead(features, spec.nclass, spec.head_bias), "resnet50", 8),
    "fcn32s": _describe_classic_fcn(32),
    "fcn16s": _describe_classic_fcn(16),
    "fcn8s": _describe_classic_fcn(8),
    "deconv": ModelKind(_create_deconv_head, "resnet18"),
    "unet": ModelKind(lambda features, spec: UNetHead(features, spec.nclass), "resnet18"),
    "segnet": ModelKind(lambda features, spec: SegNetHead(features, spec.nclass), "vgg16"),
    "segformer": ModelKind(_create_segformer_head, "mit_b0"),
    "psp": _describe_resizing_head(PSPHead, 8),
    "deeplab": ModelKind(lambda features, spec: DeepLabHead(features, spec.nclass), "resnet50", 8),
    "deeplabplus": _describe_resizing_head(DeepLabPlusHead, 16),
}


def get_default_backbone(model: str) -> str:
    if model not in MODELS:
        raise create_unknown_name_error("model", model, MODELS)
    return MODELS[model].default_backbone


@dataclass(frozen=True)
class Spec:
    """A model's architecture, classes and preprocessing: everything but its weights.

    ``output_stride`` (8, 16 or 32; None for the model's default) dilates a ResNet and changes no parameter.
    ``preprocessing`` defaults to the backbone's, and determines the number of input bands. ``head_width`` is
    the channel count of a detail, realtime or SegFormer head. ``feature_depths`` lists the twelfths of its
    depth at which DINOv2 outputs features (None for each quarter). ``pad_input`` pads the input to a multiple
    of the stride, which aligns the logits with the image at every size. ``align_corners``, ``head_bias`` and
    ``mit`` describe other libraries' variants.
    """

    model: str
    backbone: str
    label_map: LabelMap
    aux: bool = False
    output_stride: int | None = None
    align_corners: bool = False
    preprocessing: Preprocessing = _BACKBONE_PREPROCESSING
    head_bias: bool = True
    mit: MitConfig | None = None
    head_width: int | None = None
    feature_depths: tuple[int, ...] | None = None
    pad_input: bool = True

    def __post_init__(self) -> None:
        get_default_backbone(self.model)
        info, stride_option = self.backbone_info, format_option("output_stride", self.output_stride)
        if self.output_stride is not None and not info.supports_dilation:
            raise UserError(f"{stride_option} applies to ResNets only. Omit it for {self.backbone}.")
        if self.output_stride not in (None, 8, 16, 32):
            raise UserError(f"{stride_option} must be 8, 16 or 32.")
        if (depths := self.feature_depths) is not None:
            if info.preferred_feature_depths is None:
                raise UserError(f"feature_depths={depths!r} does not apply to {self.backbone}.")
            if len(depths) != 4 or list(depths) != [*(n for n in range(1, 12) if n in depths), 12]:
                raise UserError(f"feature_depths={depths!r} must be four increasing integers that end at 12.")
        if self.preprocessing is _BACKBONE_PREPROCESSING:
            object.__setattr__(self, "preprocessing", self._align_multiple(info.preprocessing))

    @property
    def nclass(self) -> int:
        return len(self.label_map.classes)

    @property
    def band_count(self) -> int:
        return self.preprocessing.band_count

    @property
    def backbone_info(self) -> BackboneKind:
        return get_backbone_info(self.backbone)

    @cached_property
    def stride(self) -> int:
        """The smallest side length that every feature map of the model divides into whole cells."""
        backbone_stride = self.backbone_info.patch_size or self.create_backbone().features[-1].stride
        return math.lcm(backbone_stride, MODELS[self.model].image_stride)

    @property
    def input_multiple(self) -> int:
        """The multiple to which the input is padded, by repeating its last row and column."""
        return self.stride if self.pad_input and not self.align_corners else 1

    def upgrade_conventions(self) -> Spec:
        """Return a copy with the padding and resizing conventions of a new model."""
        preprocessing = self._align_multiple(self.preprocessing)
        return replace(self, pad_input=True, align_corners=False, preprocessing=preprocessing)

    def _align_multiple(self, preprocessing: Preprocessing) -> Preprocessing:
        """Make a model that resizes to whole patches resize to its stride, so that it needs no padding."""
        if preprocessing.multiple == self.backbone_info.patch_size:
            return replace(preprocessing, multiple=self.stride)
        return preprocessing

    def create_backbone(self) -> Backbone:
        kind = MODELS[self.model]
        output_stride = self.output_stride or kind.output_stride
        return self.backbone_info.create(
            BackboneConfig(self.band_count, output_stride, kind.dense_layers, self.mit, self.feature_depths)
        )

    def create_head(self, features: Sequence[Feature]) -> HybridBlock:
        kind = MODELS[self.model]
        try:
            return kind.create_head(features, self)
        except MissingFeaturesError as error:
            strides = ", ".join(map(str, sorted({feature.stride for feature in features})))
            hint = (
                f"Omit {format_option('output_stride')}"
                if self.output_stride
                else f"Use {format_option('backbone', kind.default_backbone)}"
            )
            raise UserError(
                f"{self.model} needs {error}, and {self.backbone} has features at stride {strides}. {hint}."
            ) from None

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "label_map": self.label_map.to_dict(),
            "preprocessing": self.preprocessing.to_dict(),
            "mit": self.mit and asdict(self.mit),
        }

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Spec:
        """Build from untrusted JSON. Checkpoint versions 1 and 2 have no ``pad_input``, and did not pad."""
        try:
            parsed_values = {
                "label_map": LabelMap.from_dict(values["label_map"]),
                "preprocessing": Preprocessing.from_dict(values["preprocessing"]),
                "mit": MitConfig(**convert_lists_to_tuples(values["mit"])) if values.get("mit") else None,
            }
            spec = cls(**{"pad_input": False, **convert_lists_to_tuples(values), **parsed_values})
            for name in ("aux", "align_corners", "head_bias", "pad_input"):
                if not isinstance(value := getattr(spec, name), bool):
                    raise ValueError(f"{name}={value!r} must be true or false")
            for name in ("nclass", "output_stride", "head_width"):
                if (value := getattr(spec, name)) is not None and not (isinstance(value, int) and value > 0):
                    raise ValueError(f"{name}={value!r} must be a positive integer")
        except UserError:
            raise
        except PARSE_ERRORS as error:
            raise UserError(f"Invalid model specification: {error!r}.") from None
        return spec
