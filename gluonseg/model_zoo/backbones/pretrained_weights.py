"""Initialisation of a backbone from published weights."""

from pathlib import Path

import numpy as np

from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.model_zoo.backbones.base import Backbone
from gluonseg.model_zoo.backbones.registry import BackboneConfig, get_backbone_info
from gluonseg.model_zoo.input_bands import adapt_input_weights
from gluonseg.model_zoo.parameters import Contexts, get_parameter_shapes, set_parameters
from gluonseg.options import format_option
from gluonseg.weights.download import RemoteFile
from gluonseg.weights.hub import fetch_model_weights
from gluonseg.weights.tensors import match_tensors, read_tensors


def fetch_weights(
    source: str | RemoteFile, revision: str | None = None, root: PathLike | None = None
) -> Path:
    """Return the weights file of a path, a directory, a hub id or a download."""
    if isinstance(source, RemoteFile):
        return source.fetch(root)
    return Path(source) if Path(source).is_file() else fetch_model_weights(source, revision)


def read_backbone_weights(
    backbone: Backbone, name: str, path: Path, band_mixing: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return an array for each parameter of ``backbone``. RGB weights are adapted to its band count."""
    shapes = get_parameter_shapes(backbone)
    # The first convolution is the one that reads the image.
    input_name, (width, band_count, *kernel) = next(item for item in shapes.items() if len(item[1]) == 4)
    tensors, error_prefix = read_tensors(path), f"{path} does not contain a {name} backbone"
    try:
        arrays = match_tensors(shapes, tensors, backbone.renames, error_prefix)
    except UserError:
        shapes[input_name] = (width, 3, *kernel)
        arrays = match_tensors(shapes, tensors, backbone.renames, error_prefix)
        arrays[input_name] = adapt_input_weights(arrays[input_name], band_count, band_mixing)
    return {key: backbone.convert_pretrained(key, array) for key, array in arrays.items()}


def initialize_backbone(
    backbone: Backbone,
    name: str,
    pretrained: bool | str,
    ctx: Contexts = None,
    band_mixing: np.ndarray | None = None,
) -> None:
    """Set the default pretrained weights (True), those of a path or hub id, or random ones (False)."""
    arrays = {}
    if pretrained and (source := get_backbone_info(name).weights if pretrained is True else str(pretrained)):
        try:
            arrays = read_backbone_weights(backbone, name, fetch_weights(source), band_mixing)
        except UserError as error:
            raise UserError(
                f"No pretrained weights for {name}. {error} "
                f"To start from random weights, pass {format_option('pretrained_base', False)}."
            ) from None
    set_parameters(backbone, arrays, ctx)


def get_backbone(name: str, pretrained: bool | str = False, ctx: Contexts = None) -> Backbone:
    """Return an initialised backbone. A ResNet is dilated to output stride 8."""
    backbone = get_backbone_info(name).create(BackboneConfig())
    initialize_backbone(backbone, name, pretrained, ctx)
    return backbone
