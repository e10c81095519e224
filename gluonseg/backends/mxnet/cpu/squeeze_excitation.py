"""Global pooling and channel scaling for inference, which leave a feature map in oneDNN's blocked layout."""

import mxnet as mx
import numpy as np

from gluonseg.backends.mxnet.cpu.arrays import ConstantPool
from gluonseg.backends.mxnet.cpu.fusion import ConvolutionOutput
from gluonseg.backends.mxnet.cpu.value import Value, create_depthwise_operands
from gluonseg.runtime.cpu import VECTOR_WIDTH


def build_blocked_average(x: Value, constants: ConstantPool) -> Value | None:
    """Average the rows with a depthwise convolution first, because oneDNN's pooling is slow on large maps."""
    if not _is_blocked(x):
        return None
    inputs, attrs = create_depthwise_operands(x, np.full((x.shape[2], 1), 1 / x.shape[2]), 0, constants)
    average = mx.sym.Pooling(mx.sym.Convolution(*inputs, **attrs), global_pool=True, pool_type="avg")
    return Value((*x.shape[:2], 1, 1), "plain", average)


def build_blocked_scaling(x: Value, scale: Value, constants: ConstantPool) -> Value | None:
    """Multiply one image by a (1, C, 1, 1) ``scale``, as the gamma of a BatchNorm that does nothing else."""
    if not _is_blocked(x) or x.shape[0] != 1 or scale.shape != (1, x.shape[1], 1, 1):
        return None
    zeros, ones = (constants.add(np.full(x.shape[1], value)) for value in (0.0, 1.0))
    attrs = {"eps": 0, "fix_gamma": False, "use_global_stats": True}
    scaled = mx.sym.BatchNorm(x.plain, scale.plain.reshape((-1,)), zeros, zeros, ones, **attrs)
    return Value(x.shape, "plain", scaled)


def _is_blocked(x: Value) -> bool:
    return isinstance(x, ConvolutionOutput) and x.layout == "plain" and x.shape[1] % VECTOR_WIDTH == 0
