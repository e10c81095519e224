"""Models by GluonCV-style names, such as ``fcn_resnet50_voc``."""

import re
from typing import Any

from mxnet.gluon import nn

from gluonseg.data import get_named_label_map
from gluonseg.data.catalog.named_datasets import get_canonical_name
from gluonseg.errors import UserError, create_unknown_name_error
from gluonseg.files import PathLike
from gluonseg.model_zoo.build import build_model
from gluonseg.model_zoo.model import SegModel
from gluonseg.model_zoo.parameters import Contexts
from gluonseg.model_zoo.pretrained.cards import get_cards
from gluonseg.model_zoo.pretrained.loading import load_model
from gluonseg.model_zoo.spec import Spec

_DATASETS = {"voc": "pascal_voc", "ade": "ade20k", "coco": "coco", "citys": "citys", "camvid": "camvid"}
_SUFFIXES = {dataset: suffix for suffix, dataset in _DATASETS.items()} | {"pascal_aug": "voc"}
_NAME_PATTERN = re.compile(rf"([^_]+)_(.+)_({'|'.join(_DATASETS)})(?:_torchvision)?")


def get_model_list() -> list[str]:
    """Return the names that have pretrained weights."""
    return list(get_cards())


def get_model(
    name: str,
    pretrained: bool = False,
    aux: bool | None = None,
    ctx: Contexts = None,
    root: PathLike | None = None,
    pretrained_base: bool | str = True,
    *,
    base_size: int = 520,
    crop_size: int = 480,
    height: int | None = None,
    width: int | None = None,
    norm_layer: type | None = None,
    norm_kwargs: dict[str, Any] | None = None,
) -> SegModel:
    """Return an initialised model. Without ``pretrained``, any ``<model>_<backbone>_<data set>`` is valid.

    By default it has an auxiliary head if its pretrained weights or its paper do. The keyword-only options
    are GluonCV's: ``MultiEvalModel`` reads ``base_size`` and ``crop_size``, and ``height`` and ``width`` have
    no effect, because logits always have the input's size.
    """
    if norm_layer not in (None, nn.BatchNorm) or norm_kwargs:
        raise UserError(
            f"norm_layer={norm_layer!r} with norm_kwargs={norm_kwargs!r} is not supported: models use plain "
            "BatchNorm. gluonseg.train(syncbn=True) synchronises its statistics across devices."
        )
    name = name.lower()
    if pretrained and name in get_cards():
        model = load_model(name, ctx, aux, root)
    else:
        spec = _parse_name(name, aux)
        if pretrained:
            raise UserError(f"{name} has no pretrained weights. These have: {', '.join(get_cards())}.")
        model = build_model(spec, pretrained_base, ctx)
    model.base_size, model.crop_size = base_size, crop_size
    return model


def _parse_name(name: str, aux: bool | None) -> Spec:
    if not (match := _NAME_PATTERN.fullmatch(name)):
        raise create_unknown_name_error("model", name, get_cards())
    model, backbone, suffix = match.groups()
    aux = model in ("fcn", "psp", "deeplab") if aux is None else aux
    return Spec(model, backbone, get_named_label_map(_DATASETS[suffix]), aux)


def get_segmentation_model(
    model: str, dataset: str = "pascal_voc", backbone: str = "resnet50", *args: Any, **options: Any
) -> SegModel:
    """Return ``model`` with the classes of a named data set. Other arguments are those of ``get_model``."""
    if (canonical_name := get_canonical_name(dataset)) not in _SUFFIXES:
        raise create_unknown_name_error("data set", dataset, _SUFFIXES)
    return get_model(f"{model}_{backbone}_{_SUFFIXES[canonical_name]}", *args, **options)


def get_fcn(
    dataset: str = "pascal_voc",
    backbone: str = "resnet50",
    pretrained: bool = False,
    aux: bool = True,
    ctx: Contexts = None,
    root: PathLike | None = None,
    pretrained_base: bool | str = True,
    **options: Any,
) -> SegModel:
    """Return an initialised FCN with the classes of a named data set."""
    return get_segmentation_model(
        "fcn", dataset, backbone, pretrained, aux, ctx, root, pretrained_base, **options
    )


def get_psp(*args: Any, **options: Any) -> SegModel:
    """Return an initialised PSPNet. The arguments are those of ``get_fcn``."""
    return get_segmentation_model("psp", *args, **options)


def get_deeplab(*args: Any, **options: Any) -> SegModel:
    """Return an initialised DeepLabV3. The arguments are those of ``get_fcn``."""
    return get_segmentation_model("deeplab", *args, **options)
