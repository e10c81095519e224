"""Selection of the backbone features that a head reads."""

from collections.abc import Sequence

from gluonseg.model_zoo.backbones import Feature


class MissingFeaturesError(ValueError):
    """The message describes the features that a head requires and its backbone lacks."""


def find_features(features: Sequence[Feature], strides: Sequence[int]) -> tuple[int, ...]:
    """Return the index of the deepest feature at each of ``strides``."""
    indices = {feature.stride: index for index, feature in enumerate(features)}
    if not indices.keys() >= set(strides):
        raise MissingFeaturesError(f"features at stride {', '.join(map(str, sorted(strides)))}")
    return tuple(indices[stride] for stride in strides)


def find_feature_pyramid(features: Sequence[Feature]) -> tuple[int, ...]:
    """Return the indices of three or more features, from coarse to fine, whose strides halve at each step."""
    min_stride, max_stride = features[0].stride, features[-1].stride
    level_count = (max_stride // min_stride).bit_length()
    if level_count < 3:
        raise MissingFeaturesError("features at three strides or more")
    return find_features(features, [max_stride >> level for level in range(level_count)])
