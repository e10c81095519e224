"""A small convolutional encoder that starts at full resolution, and is trained from random weights."""

from itertools import pairwise

from mxnet.gluon import Block

from gluonseg.model_zoo.backbones.base import Backbone, Feature
from gluonseg.nn.layers import BlockList, conv_relu, sequence

_WIDTHS = (8, 16, 32, 48)


class TinyNet(Backbone):
    """It has no BatchNorm, whose statistics over a few small crops would hide absolute intensity."""

    def __init__(self, band_count: int = 3) -> None:
        super().__init__()
        self.levels = BlockList(
            conv_relu(band_count, _WIDTHS[0]),
            *(
                sequence(conv_relu(fine, coarse, 2, 2), conv_relu(coarse, coarse))
                for fine, coarse in pairwise(_WIDTHS)
            ),
        )
        self.features = tuple(Feature(width, 2**level) for level, width in enumerate(_WIDTHS))

    def stages(self) -> list[list[Block]]:
        return [[level] for level in self.levels]
