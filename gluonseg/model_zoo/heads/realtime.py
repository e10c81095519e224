"""A light top-down decoder, in the style of a feature pyramid network (Lin et al., 2017)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mxnet.gluon import HybridBlock

from gluonseg.model_zoo.backbones import Feature
from gluonseg.model_zoo.heads.feature_selection import find_features
from gluonseg.model_zoo.heads.probe import RESIDUAL_SCALE, LinearProbe, set_normalization
from gluonseg.model_zoo.parameters import get_parameter_arrays, set_parameters
from gluonseg.nn.layers import BlockList, classifier, conv, conv_bn_relu
from gluonseg.nn.resize import resize_like

_CONTEXT_WIDTH, _STRIDE4_WIDTH = 64, 24
_PROBE_OFFSET = 1.0  # in standard deviations, so that each ReLU passes most of the probe's estimates


class RealtimeHead(HybridBlock):
    """Merges strides 32, 16 and 8, and adds a narrow residual to their logits at stride 4."""

    def __init__(self, features: Sequence[Feature], nclass: int, width: int | None = None) -> None:
        super().__init__()
        self.uses = find_features(features, [32, 16, 8, 4])
        self.probed_features = self.uses[:1]
        width = width or _CONTEXT_WIDTH
        widths = (width, width, width, _STRIDE4_WIDTH)
        self.projections = BlockList(
            *(
                conv_bn_relu(features[index].channels, n, 1)
                for index, n in zip(self.uses, widths, strict=True)
            )
        )
        self.blocks = BlockList(*(conv_bn_relu(channels, channels) for channels in widths))
        self.reduction = conv(width, _STRIDE4_WIDTH, 1)
        self.coarse_classifier = classifier(width, nclass)
        self.fine_classifier = classifier(_STRIDE4_WIDTH, nclass)

    def embed_probe(self, probe: LinearProbe) -> None:
        """The 3x3 layers between the probe and the coarse classifier start close to the identity."""
        arrays = get_parameter_arrays(self)
        channels = probe.write_parameters(
            arrays, ["projections.0.0"], "projections.0.1", "coarse_classifier", _PROBE_OFFSET
        )
        for level in range(3):
            kernel = arrays[f"blocks.{level}.0.weight"]
            norms = np.sqrt(np.square(kernel[channels]).sum(axis=(1, 2, 3)))
            kernel[channels] *= RESIDUAL_SCALE
            kernel[channels, channels, 1, 1] = norms
            set_normalization(
                arrays, f"blocks.{level}.1", channels, norms * _PROBE_OFFSET, norms, _PROBE_OFFSET
            )
        for level in (1, 2):
            arrays[f"projections.{level}.1.gamma"][channels] = RESIDUAL_SCALE
        set_parameters(self, arrays)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        def add_resized(coarse: Any, fine: Any) -> Any:
            return resize_like(F, coarse, fine, False) + fine

        x, stride16, stride8, stride4 = (
            project(features[index]) for index, project in zip(self.uses, self.projections, strict=True)
        )
        block32, block16, block8, block4 = self.blocks
        context = block8(add_resized(block16(add_resized(block32(x), stride16)), stride8))
        detail = block4(add_resized(self.reduction(context), stride4))
        return add_resized(self.coarse_classifier(context), self.fine_classifier(detail))
