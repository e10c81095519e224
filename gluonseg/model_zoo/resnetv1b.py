"""ResNet classifiers under GluonCV's names, such as ``resnet50_v1b(pretrained=True)``."""

from functools import partial
from typing import Any

from mxnet.gluon import nn

from gluonseg.files import PathLike
from gluonseg.model_zoo.backbones import get_backbone_info
from gluonseg.model_zoo.backbones.pretrained_weights import fetch_weights, read_backbone_weights
from gluonseg.model_zoo.backbones.resnet import DilatedResNetV0
from gluonseg.model_zoo.parameters import Contexts, set_parameters


class ResNetV1b(DilatedResNetV0):
    """A ResNet with its classifier, and with GluonCV's parameter names."""

    renames = ()

    def __init__(
        self, depth: int, classes: int = 1000, dilated: bool = False, deep_stem: bool = False
    ) -> None:
        super().__init__(depth, 8 if dilated else 32, deep_stem)
        self.avgpool = nn.GlobalAvgPool2D()
        self.fc = nn.Dense(classes, in_units=self.features[-1].channels)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.fc(self.avgpool(super().hybrid_forward(F, x)[-1]))


def create_resnet_classifier(
    depth: int,
    deep_stem: bool,
    pretrained: bool = False,
    root: PathLike | None = None,
    ctx: Contexts = None,
    classes: int = 1000,
    dilated: bool = False,
) -> ResNetV1b:
    """Return an initialised classifier. ``pretrained`` loads the ImageNet weights of the same backbone."""
    name, arrays = f"resnet{depth}{'_v1s' * deep_stem}", {}
    network = ResNetV1b(depth, classes, dilated, deep_stem)
    if pretrained and (source := get_backbone_info(name).weights):
        arrays = read_backbone_weights(network, name, fetch_weights(source, root=root))
    set_parameters(network, arrays, ctx)
    return network


resnet18_v1b = partial(create_resnet_classifier, 18, False)
resnet34_v1b = partial(create_resnet_classifier, 34, False)
resnet50_v1b = partial(create_resnet_classifier, 50, False)
resnet101_v1b = partial(create_resnet_classifier, 101, False)
resnet152_v1b = partial(create_resnet_classifier, 152, False)
resnet50_v1s = partial(create_resnet_classifier, 50, True)
resnet101_v1s = partial(create_resnet_classifier, 101, True)
resnet152_v1s = partial(create_resnet_classifier, 152, True)
