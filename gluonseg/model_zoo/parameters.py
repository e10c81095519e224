"""A block's parameters under their structural names, such as ``layer1.0.conv1.weight``."""

from collections.abc import Mapping, Sequence

import mxnet as mx
import numpy as np
from mxnet.gluon import Block

from gluonseg.backends.mxnet.internals import get_named_parameters, is_initialized, load_parameter

type Contexts = mx.Context | Sequence[mx.Context] | None


def get_parameter_shapes(block: Block) -> dict[str, tuple[int, ...]]:
    return {name: parameter.shape for name, parameter in get_named_parameters(block).items()}


def get_parameter_arrays(block: Block) -> dict[str, np.ndarray]:
    """Return a copy of the values on the first device."""
    return {name: value.list_data()[0].asnumpy() for name, value in get_named_parameters(block).items()}


def set_parameters(block: Block, arrays: Mapping[str, np.ndarray], ctx: Contexts = None) -> None:
    """Set the parameters that ``arrays`` names, and randomly initialise any other that has no value."""
    contexts = [ctx or mx.current_context()] if ctx is None or isinstance(ctx, mx.Context) else list(ctx)
    he_normal = mx.init.Xavier("gaussian", "in", 2)
    for name, parameter in get_named_parameters(block).items():
        if name in arrays:
            load_parameter(parameter, mx.nd.array(arrays[name], dtype=parameter.dtype), contexts)
        elif not is_initialized(parameter):
            parameter.initialize(ctx=contexts, default_init=he_normal)
