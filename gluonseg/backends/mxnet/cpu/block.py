"""The base class through which a hybridised model uses the CPU graph optimiser."""

from collections.abc import Iterable
from typing import Any

import mxnet as mx
import numpy as np
import xxhash
from mxnet.ndarray import NDArray

from gluonseg.backends.mxnet.cpu.program import Program
from gluonseg.backends.mxnet.internals import CachingBlock, get_buffer, get_named_parameters
from gluonseg.graph import trace_graph


class OptimizedBlock(CachingBlock):
    """A block with one input and a tuple of outputs. ``hybridize(False)`` disables the optimiser."""

    def forward(self, x: Any, *other_inputs: Any) -> Any:
        is_on_cpu = isinstance(x, NDArray) and x.context.device_type == "cpu"
        if not (is_on_cpu and self.is_hybridized and x.dtype == np.float32 and not other_inputs):
            return super().forward(x, *other_inputs)
        parameters = get_named_parameters(self)
        is_inference = not (mx.autograd.is_training() or mx.autograd.is_recording())
        # Inference precomputes arrays from the weights, so it must detect any change to them.
        arrays = (parameter.data(x.context) for parameter in parameters.values())
        digest = _hash_arrays(arrays) if is_inference else 0
        cached_digest, program = self.graph_cache.get(is_inference, (None, None))
        if cached_digest != digest:
            self.prepare_export(x)
            graph = trace_graph(self.forward, 1, parameters)
            program = Program(graph, parameters, fixed=parameters if is_inference else ())
            self.graph_cache[is_inference] = digest, program
        return tuple(program(x))


def _hash_arrays(arrays: Iterable[NDArray]) -> int:
    digest = xxhash.xxh3_64()
    for array in arrays:
        digest.update(get_buffer(array))
    return digest.intdigest()
