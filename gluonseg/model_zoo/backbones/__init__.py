"""Backbones: networks that turn an image into feature maps."""

from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.model_zoo.backbones.registry import BACKBONES, BackboneConfig, BackboneKind, get_backbone_info

__all__ = ["BACKBONES", "Backbone", "BackboneConfig", "BackboneKind", "Feature", "get_backbone_info"]
