"""A predictor that runs on PyTorch."""

import threading
from collections.abc import Mapping

import torch
from torch import Tensor

from gluonseg.backends.torch.cuda_graphs import use_cuda_graphs
from gluonseg.backends.torch.memory import explain_out_of_memory
from gluonseg.backends.torch.passes import optimize_graph
from gluonseg.backends.torch.program import create_function
from gluonseg.graph import Graph
from gluonseg.options import format_option


class TorchPredictor:
    def __init__(
        self, graph: Graph, weights: Mapping[str, Tensor], dtype: torch.dtype, device: torch.device
    ) -> None:
        function = create_function(optimize_graph(graph, training=False)[0], weights, dtype, device)
        self._function, self._device, self._lock = use_cuda_graphs(function, device), device, threading.Lock()
        self._memory_hint = f"Use {format_option('tile', True)} with a lower {format_option('tile_size')}."

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        with self._lock, explain_out_of_memory(self._device, self._memory_hint):
            return list(self._function(*inputs))
