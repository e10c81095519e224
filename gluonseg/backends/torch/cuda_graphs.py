"""CUDA graphs, which replace a function's many kernel launches with one."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# Shapes that occur less often run eagerly, so mixed image sizes cost nothing extra.
WARMUP_CALL_COUNT = 2
MAX_GRAPH_COUNT = 32


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class GraphedFunction:
    """Calls ``function``, and replays its kernels for input shapes that recur. Not thread-safe."""

    def __init__(self, function: Callable[..., Sequence[Tensor]], device: torch.device) -> None:
        self._function, self._device = function, device
        self._call_counts: Counter[Hashable] = Counter()
        self._captures: dict[Hashable, _Capture] = {}
        # Replays never overlap and outputs are copied at once, so all graphs can share their memory.
        self._memory_pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        key = tuple((x.shape, x.stride(), x.dtype) for x in inputs)
        with torch.cuda.device(self._device):
            if key not in self._captures:
                self._call_counts[key] += 1
                if self._call_counts[key] <= WARMUP_CALL_COUNT or len(self._captures) >= MAX_GRAPH_COUNT:
                    return self._function(*inputs)
                self._captures[key] = self._capture([x.clone() for x in inputs])
            graph, static_inputs, static_outputs = self._captures[key]
            for static_input, x in zip(static_inputs, inputs, strict=True):
                static_input.copy_(x)
            graph.replay()
            return [output.clone() for output in static_outputs]

    def _capture(self, inputs: Sequence[Tensor]) -> _Capture:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._memory_pool, self._stream, capture_error_mode="thread_local"):
            outputs = self._function(*inputs)
        return _Capture(graph, inputs, outputs)


def use_cuda_graphs(
    function: Callable[..., Sequence[Tensor]], device: torch.device
) -> Callable[..., Sequence[Tensor]]:
    return GraphedFunction(function, device) if device.type == "cuda" else function
