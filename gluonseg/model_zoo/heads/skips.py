"""FCN-32s, FCN-16s and FCN-8s (Long et al., 2015)."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon import HybridBlock, nn

from gluonseg.model_zoo.backbones import Feature
from gluonseg.model_zoo.heads.feature_selection import find_features
from gluonseg.nn.layers import BlockList, classifier
from gluonseg.nn.resize import crop_like


def _create_upsampler(nclass: int, factor: int) -> nn.Conv2DTranspose:
    """Return a transposed convolution with one filter for each class, initialised as bilinear."""
    geometry = {"kernel_size": 2 * factor, "strides": factor, "padding": factor // 2, "groups": nclass}
    return nn.Conv2DTranspose(
        nclass, use_bias=False, weight_initializer="bilinear", in_channels=nclass, **geometry
    )


class SkipHead(HybridBlock):
    """Logits at stride 32, refined to ``output_stride`` by zero-initialised skip connections."""

    def __init__(self, features: Sequence[Feature], nclass: int, output_stride: int) -> None:
        super().__init__()
        self.uses = find_features(features, [stride for stride in (32, 16, 8) if stride >= output_stride])
        coarse_width, *skip_widths = (features[index].channels for index in self.uses)
        self.classifier = classifier(coarse_width, nclass)
        self.skips = BlockList(
            *(nn.Conv2D(nclass, 1, weight_initializer="zeros", in_channels=width) for width in skip_widths)
        )
        self.doublers = BlockList(*(_create_upsampler(nclass, 2) for _ in skip_widths))
        self.upsampler = _create_upsampler(nclass, output_stride)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        logits = self.classifier(features[self.uses[0]])
        for index, skip, doubler in zip(self.uses[1:], self.skips, self.doublers, strict=True):
            skip_logits = skip(features[index])
            logits = skip_logits + crop_like(F, doubler(logits), skip_logits)
        return crop_like(F, self.upsampler(logits), image)
