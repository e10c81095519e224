"""Construction of new models."""

from dataclasses import replace

import numpy as np

from gluonseg.data import LabelMap
from gluonseg.model_zoo.backbones.pretrained_weights import initialize_backbone
from gluonseg.model_zoo.model import SegModel
from gluonseg.model_zoo.parameters import Contexts, set_parameters
from gluonseg.model_zoo.spec import Spec


class FCN(SegModel):
    """An initialised FCN on a dilated ResNet. Given a ``Spec``, it is uninitialised, like any SegModel."""

    def __init__(
        self,
        nclass: int | Spec,
        backbone: str = "resnet50",
        aux: bool = True,
        ctx: Contexts = None,
        pretrained_base: bool | str = True,
    ) -> None:
        if isinstance(nclass, Spec):
            super().__init__(nclass)
        else:
            super().__init__(Spec("fcn", backbone, create_numbered_label_map(nclass), aux))
            _initialize_model(self, pretrained_base, ctx)


def create_numbered_label_map(nclass: int) -> LabelMap:
    return replace(LabelMap.of_classes([f"class {index}" for index in range(nclass)]), named=False)


def create_uninitialized_model(spec: Spec) -> SegModel:
    return FCN(spec) if spec.model == "fcn" else SegModel(spec)


def build_model(
    spec: Spec,
    pretrained_base: bool | str = True,
    ctx: Contexts = None,
    band_mixing: np.ndarray | None = None,
) -> SegModel:
    """Return a model whose heads are initialised from MXNet's random generator.

    ``pretrained_base`` is True for the default weights, False for random ones, or a hub id or path.
    ``band_mixing`` is the 3 x bands matrix through which RGB weights read other bands.
    """
    model = create_uninitialized_model(spec)
    _initialize_model(model, pretrained_base, ctx, band_mixing)
    return model


def _initialize_model(
    model: SegModel, pretrained_base: bool | str, ctx: Contexts, band_mixing: np.ndarray | None = None
) -> None:
    initialize_backbone(model.backbone, model.spec.backbone, pretrained_base, ctx, band_mixing)
    set_parameters(model, {}, ctx)
