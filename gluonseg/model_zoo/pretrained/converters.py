"""GluonCV's and torchvision's FCN, PSPNet and DeepLabV3, recognised by their tensors' names."""

from typing import NamedTuple

from gluonseg.data import LabelMap, get_named_label_map
from gluonseg.data.labels.label_map import MAX_CLASSES
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.model_zoo.backbones.resnet import BLOCK_COUNTS
from gluonseg.model_zoo.build import create_numbered_label_map
from gluonseg.model_zoo.spec import Spec
from gluonseg.runtime.logging import logger
from gluonseg.weights.tensors import Renames, Tensors, rename_tensor

# The data sets that both libraries' training scripts support.
_DATASETS_BY_CLASS_COUNT = {21: "pascal_voc", 150: "ade20k", 19: "citys"}


class ConvertedModel(NamedTuple):
    """Another library's model, with the mapping from its tensor names to parameter names."""

    spec: Spec
    tensors: Tensors
    renames: Renames


_GLUONCV_RENAMES: Renames = (
    (r"^(?=conv1\.|bn1\.|layer\d\.)", "backbone."),
    (r"\.block\.4\.", ".classifier."),
    (r"psp\.conv1", "pyramid.0"),
    (r"psp\.conv2", "pyramid.1"),
    (r"psp\.conv3", "pyramid.2"),
    (r"psp\.conv4", "pyramid.3"),
    (r"concurent\.4\.gap\.1", "pooled.0"),
    (r"concurent\.4\.gap\.2", "pooled.1"),
    (r"concurent", "branches"),
)
_TORCHVISION_RENAMES: Renames = (
    (r"^classifier\.", "head."),
    (r"^aux_classifier\.", "auxlayer."),
    (r"^(head|auxlayer)\.4\.", r"\1.classifier."),
)
_TORCHVISION_FCN_RENAMES: Renames = (*_TORCHVISION_RENAMES, (r"^(head|auxlayer)\.(\d)", r"\1.block.\2"))
_TORCHVISION_DEEPLAB_RENAMES: Renames = (
    *_TORCHVISION_RENAMES,
    (r"^head\.0\.convs\.4\.1", "head.aspp.pooled.0"),
    (r"^head\.0\.convs\.4\.2", "head.aspp.pooled.1"),
    (r"^head\.0\.convs", "head.aspp.branches"),
    (r"^head\.0\.", "head.aspp."),
    (r"^head\.1\.", "head.0."),
    (r"^head\.2\.", "head.1."),
    _TORCHVISION_FCN_RENAMES[-1],
)
# Each model has a tensor that the models after it lack.
_SIGNATURES = (
    ("head.psp.conv1.0.weight", "psp", _GLUONCV_RENAMES),
    ("head.aspp.project.0.weight", "deeplab", _GLUONCV_RENAMES),
    ("head.block.4.weight", "fcn", _GLUONCV_RENAMES),
    ("classifier.0.project.0.weight", "deeplab", _TORCHVISION_DEEPLAB_RENAMES),
    ("classifier.4.weight", "fcn", _TORCHVISION_FCN_RENAMES),
)


def identify_model(tensors: Tensors, path: PathLike, label_map: LabelMap | None) -> ConvertedModel:
    """Return the model that ``tensors`` belong to. Without ``label_map``, the classes are inferred."""
    tensor_names = {rename_tensor(name, ()) for name in tensors}
    model, renames = next(
        ((model, renames) for key, model, renames in _SIGNATURES if key in tensor_names), ("", ())
    )
    source_names = {rename_tensor(name, renames): name for name in tensors}
    block_counts = tuple(
        sum(f"backbone.layer{s}.{n}.conv1.weight" in source_names for n in range(40)) for s in range(1, 5)
    )
    has_bottleneck = "backbone.layer1.0.conv3.weight" in source_names
    depths = [
        depth
        for depth, blocks in BLOCK_COUNTS.items()
        if blocks == block_counts and has_bottleneck == (depth >= 50)
    ]
    if not (model and depths and "head.classifier.bias" in source_names):
        raise UserError(
            f"{path} is not a model that gluonseg can read. It reads its own checkpoints, FCN, PSPNet "
            "and DeepLabV3 on a ResNet from GluonCV or torchvision, "
            "and SegFormer directories from transformers."
        )
    is_gluoncv = renames is _GLUONCV_RENAMES
    spec = Spec(
        model,
        f"resnet{depths[0]}" + ("_v1s" if "backbone.conv1.0.weight" in source_names else ""),
        label_map or _infer_label_map(tensors[source_names["head.classifier.bias"]].size, path),
        aux="auxlayer.classifier.bias" in source_names,
        align_corners=is_gluoncv,
        preprocessing=Preprocessing() if is_gluoncv else Preprocessing(resize="short", size=520),
        head_bias="head.block.0.bias" in source_names,
        pad_input=False,
    )
    return ConvertedModel(spec, tensors, renames)


def check_class_count(nclass: int, path: PathLike) -> None:
    # The argmax of a single output channel is constant.
    if not 2 <= nclass <= MAX_CLASSES:
        raise UserError(
            f"{path} has {nclass} output channels. gluonseg needs 2 to {MAX_CLASSES}: one per class."
        )


def _infer_label_map(nclass: int, path: PathLike) -> LabelMap:
    check_class_count(nclass, path)
    if nclass not in _DATASETS_BY_CLASS_COUNT:
        return create_numbered_label_map(nclass)
    logger.info(
        f"{path} does not name its {nclass} classes, "
        f"so they are shown as those of {_DATASETS_BY_CLASS_COUNT[nclass]}."
    )
    return get_named_label_map(_DATASETS_BY_CLASS_COUNT[nclass])
