"""The dilated ResNets under GluonCV's names: ``dilated_resnet50(pretrained=False, ctx=None)``."""

from functools import partial

from gluonseg.model_zoo.backbones.pretrained_weights import get_backbone
from gluonseg.model_zoo.backbones.resnet import DilatedBasicBlockV0 as DilatedBasicBlockV0
from gluonseg.model_zoo.backbones.resnet import DilatedBottleneckV0 as DilatedBottleneckV0
from gluonseg.model_zoo.backbones.resnet import DilatedResNetV0 as DilatedResNetV0

dilated_resnet18 = partial(get_backbone, "resnet18")
dilated_resnet34 = partial(get_backbone, "resnet34")
dilated_resnet50 = partial(get_backbone, "resnet50")
dilated_resnet101 = partial(get_backbone, "resnet101")
dilated_resnet152 = partial(get_backbone, "resnet152")
