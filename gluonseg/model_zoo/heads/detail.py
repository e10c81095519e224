"""The default head, which combines semantic backbone features with edges from the image."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon import HybridBlock, nn

from gluonseg.model_zoo.backbones import Feature
from gluonseg.model_zoo.heads.probe import RESIDUAL_SCALE, LinearProbe
from gluonseg.model_zoo.parameters import get_parameter_arrays, set_parameters
from gluonseg.nn.layers import BlockList, classifier, conv, conv_bn_relu, norm_relu, sequence
from gluonseg.nn.resize import resize_like

_CONTEXT_WIDTH, _STRIDE4_WIDTH, _STRIDE2_WIDTH = 128, 32, 16


def _create_downsampler(in_channels: int, out_channels: int) -> HybridBlock:
    # An even kernel centres each output between its inputs, where bilinear resizing expects it.
    return sequence(
        nn.Conv2D(out_channels, 4, 2, 1, use_bias=False, in_channels=in_channels), norm_relu(out_channels)
    )


class DetailHead(HybridBlock):
    """A small U-Net on the image, at strides 2 and 4, whose bottleneck is the backbone's coarse features.

    Each level adds its logits to those of the coarser levels, so it learns only a residual.
    """

    def __init__(
        self, features: Sequence[Feature], nclass: int, width: int | None = None, band_count: int = 3
    ) -> None:
        super().__init__()
        width = width or _CONTEXT_WIDTH
        self.uses = tuple(index for index, feature in enumerate(features) if feature.stride >= 8)
        self.probed_features = self.uses
        self.dropout = nn.Dropout(0.1, axes=(2, 3))
        self.projections = BlockList(*(conv(features[index].channels, width, 1) for index in self.uses))
        self.merge = norm_relu(width)
        self.context = conv_bn_relu(width, width)
        self.down2 = _create_downsampler(band_count, _STRIDE2_WIDTH)
        self.down4 = sequence(
            _create_downsampler(_STRIDE2_WIDTH, _STRIDE4_WIDTH), conv_bn_relu(_STRIDE4_WIDTH, _STRIDE4_WIDTH)
        )
        # A token encodes positions inside its patch, which a transposed convolution can decode.
        self.up4 = nn.Conv2DTranspose(_STRIDE4_WIDTH, 3, 3, use_bias=False, in_channels=width)
        self.mix4 = sequence(norm_relu(_STRIDE4_WIDTH), conv_bn_relu(_STRIDE4_WIDTH, _STRIDE4_WIDTH))
        self.up2 = conv(_STRIDE4_WIDTH, _STRIDE2_WIDTH, 1)
        self.mix2 = conv_bn_relu(_STRIDE2_WIDTH, _STRIDE2_WIDTH)
        self.classifiers = BlockList(
            *(classifier(channels, nclass) for channels in (width, _STRIDE4_WIDTH, _STRIDE2_WIDTH))
        )

    def embed_probe(self, probe: LinearProbe) -> None:
        arrays = get_parameter_arrays(self)
        projection_names = [f"projections.{index}" for index in range(len(self.uses))]
        channels = probe.write_parameters(arrays, projection_names, "merge.0", "classifiers.0")
        arrays["context.1.gamma"][channels] = RESIDUAL_SCALE
        set_parameters(self, arrays)

    def hybrid_forward(self, F: Any, image: Any, *features: Any) -> Any:
        def add_resized(coarse: Any, fine: Any) -> Any:
            return resize_like(F, coarse, fine, False) + fine

        context, *others = (
            project(self.dropout(features[index]))
            for index, project in zip(self.uses, self.projections, strict=True)
        )
        for other in others:
            context = add_resized(other, context)
        context = self.merge(context)
        context = context + self.context(context)
        stride2 = self.down2(image)
        stride4 = self.mix4(add_resized(self.up4(context), self.down4(stride2)))
        stride2 = self.mix2(add_resized(self.up2(stride4), stride2))
        coarse, middle, fine = (
            classify(x) for classify, x in zip(self.classifiers, (context, stride4, stride2), strict=True)
        )
        return add_resized(add_resized(coarse, middle), fine)
