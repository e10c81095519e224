"""Backbones, heads, the class that joins them, and the catalogue of pretrained models."""

from gluonseg.model_zoo import dilatedresnetv0, segbase
from gluonseg.model_zoo.backbones import BACKBONES, Backbone, Feature, get_backbone_info
from gluonseg.model_zoo.build import FCN, build_model
from gluonseg.model_zoo.evaluators import MultiEvalModel, SegEvalModel
from gluonseg.model_zoo.model import SegBaseModel, SegModel
from gluonseg.model_zoo.pretrained.loading import load_model
from gluonseg.model_zoo.pretrained.registry import (
    get_deeplab,
    get_fcn,
    get_model,
    get_model_list,
    get_psp,
    get_segmentation_model,
)
from gluonseg.model_zoo.pretrained.transfer import transfer_weights
from gluonseg.model_zoo.resnetv1b import (
    resnet18_v1b,
    resnet34_v1b,
    resnet50_v1b,
    resnet50_v1s,
    resnet101_v1b,
    resnet101_v1s,
    resnet152_v1b,
    resnet152_v1s,
)
from gluonseg.model_zoo.serialization import save_model
from gluonseg.model_zoo.spec import MODELS, Spec, get_default_backbone

__all__ = [
    "BACKBONES",
    "FCN",
    "MODELS",
    "Backbone",
    "Feature",
    "MultiEvalModel",
    "SegBaseModel",
    "SegEvalModel",
    "SegModel",
    "Spec",
    "build_model",
    "dilatedresnetv0",
    "get_backbone_info",
    "get_default_backbone",
    "get_deeplab",
    "get_fcn",
    "get_model",
    "get_model_list",
    "get_psp",
    "get_segmentation_model",
    "load_model",
    "resnet18_v1b",
    "resnet34_v1b",
    "resnet50_v1b",
    "resnet101_v1b",
    "resnet152_v1b",
    "resnet50_v1s",
    "resnet101_v1s",
    "resnet152_v1s",
    "save_model",
    "segbase",
    "transfer_weights",
]
