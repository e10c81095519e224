"""The names in GluonCV's ``model_zoo.segbase``."""

from gluonseg.loss import SoftmaxCrossEntropyLossWithAux
from gluonseg.model_zoo.evaluators import MultiEvalModel, SegEvalModel
from gluonseg.model_zoo.model import SegBaseModel, SegModel
from gluonseg.model_zoo.pretrained.registry import get_segmentation_model

__all__ = [
    "MultiEvalModel",
    "SegBaseModel",
    "SegEvalModel",
    "SegModel",
    "SoftmaxCrossEntropyLossWithAux",
    "get_segmentation_model",
]
