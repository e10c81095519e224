"""The base class of backbones."""

from typing import Any, NamedTuple

import numpy as np
from mxnet.gluon import Block, HybridBlock

from gluonseg.weights.tensors import Renames


class Feature(NamedTuple):
    channels: int
    stride: int


class Backbone(HybridBlock):
    """A call returns one NCHW feature map for each entry of ``features``, from fine to coarse."""

    features: tuple[Feature, ...]
    renames: Renames = ()
    """Maps the tensor names of published weight files to this block's parameter names."""

    def stages(self) -> list[list[Block]]:
        """Return all layers that have parameters, grouped in order from the input."""
        raise NotImplementedError

    def convert_pretrained(self, name: str, array: np.ndarray) -> np.ndarray:
        """Return the value of parameter ``name`` that corresponds to a published ``array``."""
        return array

    def hybrid_forward(self, F: Any, x: Any) -> list[Any]:
        """Run the stages in sequence and return the output of each."""
        feature_maps = []
        for stage in self.stages():
            for block in stage:
                x = block(x)
            feature_maps.append(x)
        return feature_maps
