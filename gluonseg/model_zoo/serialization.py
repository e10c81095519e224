"""Conversion between a model and a checkpoint, which may refer to the hub for its backbone weights."""

from pathlib import Path

import numpy as np
from mxnet.gluon import HybridBlock

from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.model_zoo.backbones.pretrained_weights import fetch_weights, read_backbone_weights
from gluonseg.model_zoo.parameters import get_parameter_arrays, get_parameter_shapes
from gluonseg.runtime.logging import logger
from gluonseg.weights.checkpoint import Checkpoint, Storage, compute_digest, write_checkpoint
from gluonseg.weights.hub import get_revision
from gluonseg.weights.tensors import Renames, Tensors, match_tensors, rename_tensor


def save_model(
    model: HybridBlock,
    path: PathLike,
    info: dict | None = None,
    state: dict[str, np.ndarray] | None = None,
    storage: Storage = "float32",
    omit_backbone: str | None = None,
) -> None:
    """Write a ``SegModel`` as a checkpoint.

    With a hub id as ``omit_backbone``, tensors that equal that model's are omitted, and loading fetches and
    verifies them.
    """
    params, base = get_parameter_arrays(model), {}
    if omit_backbone:
        weights_path = fetch_weights(omit_backbone)
        omitted = {
            name: params.pop(name)
            for name, array in _read_published_backbone(model, weights_path).items()
            if np.array_equal(array, params[name])
        }
        if omitted:
            revision = get_revision(weights_path) or ""
            base = {"source": omit_backbone, "revision": revision, "digest": compute_digest(omitted)}
    write_checkpoint(path, Checkpoint(model.spec.to_dict(), params, info or {}, state or {}, base), storage)


def resolve_parameters(model: HybridBlock, checkpoint: Checkpoint, path: PathLike) -> dict[str, np.ndarray]:
    """Return a checkpoint's parameters, including those that it omits."""
    return checkpoint.params | (_fetch_omitted_tensors(model, checkpoint, path) if checkpoint.base else {})


def match_model_tensors(
    model: HybridBlock, tensors: Tensors, renames: Renames, path: PathLike
) -> dict[str, np.ndarray]:
    """Return an array for each parameter. Only the auxiliary head may be absent on either side."""
    shapes, spec = get_parameter_shapes(model), model.spec
    if not spec.aux:
        renames = (*renames, (r"^auxlayer\..*", ""))
    elif not any(rename_tensor(name, renames).startswith("auxlayer.") for name in tensors):
        logger.info(f"{path} has no auxiliary head, so that head (the second output) has random weights.")
        shapes = {name: shape for name, shape in shapes.items() if not name.startswith("auxlayer.")}
    error_prefix = f"{path} does not contain {spec.model} on {spec.backbone} with {spec.nclass} classes"
    return match_tensors(shapes, tensors, renames, error_prefix)


def _read_published_backbone(model: HybridBlock, path: Path) -> dict[str, np.ndarray]:
    arrays = read_backbone_weights(model.backbone, model.spec.backbone, path)
    return {f"backbone.{name}": array for name, array in arrays.items()}


def _fetch_omitted_tensors(
    model: HybridBlock, checkpoint: Checkpoint, path: PathLike
) -> dict[str, np.ndarray]:
    source, revision = (str(checkpoint.base.get(key, "")) for key in ("source", "revision"))
    try:
        weights_path = fetch_weights(source, revision or None)
    except UserError:
        # A mirror may serve only the main branch. The digest verifies it.
        try:
            weights_path = fetch_weights(source)
        except UserError as error:
            raise UserError(f"{path} takes its backbone from {source}. {error}") from None
    published = _read_published_backbone(model, weights_path)
    omitted = {name: array for name, array in published.items() if name not in checkpoint.params}
    if compute_digest(omitted) != checkpoint.base.get("digest"):
        raise UserError(
            f"{path} was trained on other backbone weights than those in {weights_path}. "
            f"Delete that file, so that revision {revision or 'main'} of {source} is fetched again."
        )
    return omitted
