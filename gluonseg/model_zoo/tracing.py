"""The graphs of a model. Each takes normalised NCHW images as its first input."""

from collections.abc import Callable, Sequence

import mxnet as mx
from mxnet.symbol import Symbol

from gluonseg.errors import UserError
from gluonseg.graph import Graph, trace_graph
from gluonseg.model_zoo.backbones.dinov2 import DinoV2
from gluonseg.model_zoo.model import SegModel
from gluonseg.options import format_option


def get_feature_indices(model: SegModel) -> list[int]:
    """Return the indices of the backbone features that the heads read, in ascending order."""
    return sorted({index % len(model.backbone.features) for head in model.heads() for index in head.uses})


def trace_prediction(model: SegModel, from_features: bool = False, merge_tokens: bool = False) -> Graph:
    """Trace the main head's logits at its own resolution.

    With ``from_features``, the outputs of :func:`trace_features` are further inputs and replace the backbone.
    ``merge_tokens`` approximates a DINOv2 backbone with fewer tokens.
    """
    if merge_tokens and not isinstance(model.backbone, DinoV2):
        raise UserError(
            f"{format_option('merge_tokens', True)} needs a DINOv2 backbone, "
            f"and this model has {model.spec.backbone}."
        )
    return trace_logits(model, lambda logits: logits[:1], 0, from_features, merge_tokens)


def trace_features(model: SegModel) -> Graph:
    """Trace the backbone features that the heads read."""

    def compute_features(images: Symbol) -> list[Symbol]:
        features = model.backbone(images)
        return [features[index] for index in get_feature_indices(model)]

    return trace_graph(compute_features, 1, model.named_parameters())


def trace_logits(
    model: SegModel,
    compute_outputs: Callable[..., Sequence[Symbol]] = lambda logits: logits,
    extra_input_count: int = 0,
    from_features: bool = False,
    merge_tokens: bool = False,
) -> Graph:
    """Trace ``compute_outputs(logits, *extra_inputs)``, where ``logits`` lists every head's."""
    indices = get_feature_indices(model) if from_features else []

    def compute(images: Symbol, *inputs: Symbol) -> Sequence[Symbol]:
        if from_features:
            provided = dict(zip(indices, inputs, strict=False))
            features = [provided.get(index) for index in range(len(model.backbone.features))]
        elif merge_tokens:
            assert isinstance(model.backbone, DinoV2)
            features = model.backbone.hybrid_forward(mx.sym, images, merge_tokens=True)
        else:
            features = model.backbone(images)
        return compute_outputs(model.decode(mx.sym, images, features), *inputs[len(indices) :])

    return trace_graph(compute, 1 + len(indices) + extra_input_count, model.named_parameters())
