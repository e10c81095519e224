"""Training on PyTorch, on one device in each process. A step never synchronises with the host."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from gluonseg.backends.base import ExecutorOptions, ParameterGroup, Parameters, StepOutput
from gluonseg.backends.loss_scaling import INITIAL_LOSS_SCALE, update_loss_scale
from gluonseg.backends.torch.cuda_graphs import use_cuda_graphs
from gluonseg.backends.torch.flat_buffer import FlatBuffer
from gluonseg.backends.torch.memory import download, explain_out_of_memory, upload_weight
from gluonseg.backends.torch.passes import optimize_graph
from gluonseg.backends.torch.predictor import TorchPredictor
from gluonseg.backends.torch.program import create_function
from gluonseg.backends.torch.update_operators import UpdateOperators
from gluonseg.graph import Graph
from gluonseg.options import format_option

MAX_QUEUED_STEPS = 2  # keeps the GPU busy, and a time limit accurate


class TorchExecutor:
    def __init__(
        self,
        graph: Graph,
        parameters: Parameters,
        groups: Sequence[ParameterGroup],
        options: ExecutorOptions,
        device: torch.device,
    ) -> None:
        self._parameters, self._groups, self._device = parameters, groups, device
        self._dtype, self._is_distributed = getattr(torch, options.dtype), options.process_group.size > 1
        self._weights = {
            name: upload_weight(parameter.list_data()[0].asnumpy(), device)
            for name, parameter in parameters.items()
        }
        self._broadcast(list(self._weights))

        shapes = {name: parameters[name].shape for group in groups for name in group.names}
        self._trained, self._gradients = FlatBuffer(shapes, device), FlatBuffer(shapes, device)
        for name, view in self._trained.views.items():
            self._weights[name] = view.copy_(self._weights[name]).detach().requires_grad_()
        self._states = [
            {
                state_name: FlatBuffer({name: shapes[name] for name in group.names}, device)
                for state_name in group.rule.state_names
            }
            for group in groups
        ]
        self._loss_scale = (
            torch.tensor(INITIAL_LOSS_SCALE, device=device) if options.dtype == "float16" else None
        )

        syncbn = options.syncbn and self._is_distributed
        graph, self._statistics = optimize_graph(graph, training=True, syncbn=syncbn)
        self._forward = create_function(
            graph, self._weights, self._dtype, device, options.compile and not syncbn
        )
        self._backward = (
            self._compute_gradients if syncbn else use_cuda_graphs(self._compute_gradients, device)
        )
        self._update, self._operators = use_cuda_graphs(self._update_weights, device), UpdateOperators()
        self._autotune = options.compile
        self._outputs: list[Sequence[Tensor]] = []
        self._queued_steps: deque[torch.cuda.Event] = deque()
        self._memory_hint = (
            f"Lower {format_option('batch_size')} or {format_option('crop_size')}, "
            f"or raise {format_option('accumulate')}."
        )

    def accumulate_gradients(self, samples: Sequence[Tensor], constants: Sequence[Tensor], seed: int) -> None:
        is_gpu = self._device.type == "cuda"
        (
            torch.cuda.default_generators[self._device.index] if is_gpu else torch.default_generator
        ).manual_seed(seed)
        with explain_out_of_memory(self._device, self._memory_hint):
            self._outputs.append(self._backward(*samples, *constants))

    def apply_gradients(self, learning_rate: float, step: int) -> StepOutput:
        totals = [sum(tensors[1:], tensors[0]) for tensors in zip(*self._outputs, strict=True)]
        self._outputs = []
        for tensor in (self._gradients.data, *totals) if self._is_distributed else ():
            torch.distributed.all_reduce(tensor)
        scalars = (
            torch.full((), value, dtype=torch.float64, device=self._device) for value in (learning_rate, step)
        )
        with explain_out_of_memory(self._device, self._memory_hint):
            self._update(*scalars)
        if self._device.type == "cuda":
            self._queued_steps.append(torch.cuda.current_stream(self._device).record_event())
            if len(self._queued_steps) > MAX_QUEUED_STEPS:
                self._queued_steps.popleft().synchronize()
        return StepOutput(*totals)

    def create_predictor(self, graph: Graph) -> TorchPredictor:
        self._broadcast([statistic.name for statistic in self._statistics])
        weights = {name: self._weights[name].detach() for name in graph.parameter_names}
        return TorchPredictor(graph, weights, self._dtype, self._device)

    def are_parameters_finite(self) -> bool:
        tensors = [self._trained.data, *(self._weights[statistic.name] for statistic in self._statistics)]
        return bool(torch.cat(tensors).square().sum().isfinite())

    def export_parameters(self) -> None:
        for name in (*self._trained.views, *(statistic.name for statistic in self._statistics)):
            self._parameters[name].set_data(download(self._weights[name]))

    def state_dict(self) -> dict[str, np.ndarray]:
        return {name: download(tensor) for name, tensor in self._get_state_tensors().items()}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        for name, tensor in self._get_state_tensors().items():
            if name in state:  # a parameter that was frozen has no state
                tensor.copy_(torch.tensor(state[name]))

    def _get_state_tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}.{state_name}": view
            for states in self._states
            for state_name, buffer in states.items()
            for name, view in buffer.views.items()
        } | ({} if self._loss_scale is None else {"loss_scale": self._loss_scale.view(1)})

    def _broadcast(self, names: Sequence[str]) -> None:
        for name in names if self._is_distributed else ():
            torch.distributed.broadcast(self._weights[name], 0)

    def _compute_gradients(self, *inputs: Tensor) -> Sequence[Tensor]:
        trained_weights = [self._weights[name] for name in self._trained.views]
        with _autotune_convolutions(self._autotune):
            loss, confusion, *batch_statistics = self._forward(*inputs)
            scaled_loss = loss if self._loss_scale is None else loss * self._loss_scale
            gradients = torch.autograd.grad(scaled_loss, trained_weights, materialize_grads=True)
        torch._foreach_add_(list(self._gradients.views.values()), gradients)
        if self._statistics:
            running_values = [self._weights[statistic.name] for statistic in self._statistics]
            rates = [1 - statistic.momentum for statistic in self._statistics]
            torch._foreach_lerp_(running_values, batch_statistics, rates)
        return loss.detach(), confusion.detach()

    def _update_weights(self, learning_rate: Tensor, step: Tensor) -> Sequence[Tensor]:
        gradients = self._gradients.data
        if self._loss_scale is not None:
            # A branch would need the host, so an overflow becomes a zero gradient at a zero rate.
            is_finite = gradients.isfinite().all()
            gradients.copy_(torch.where(is_finite, gradients / self._loss_scale, 0))
            learning_rate = learning_rate * is_finite
            self._loss_scale.copy_(update_loss_scale(self._loss_scale, is_finite.float(), step))
        for (names, rule, factor), states in zip(self._groups, self._states, strict=True):
            buffers = (self._trained, self._gradients, *states.values())
            if rule.is_elementwise:
                operands = [[buffer.get_span(names) for buffer in buffers]]
            else:
                operands = [[buffer.views[name] for buffer in buffers] for name in names]
            for weight, gradient, *state in operands:
                rule.update(self._operators, weight, gradient, state, learning_rate * factor, step)
        gradients.zero_()
        return ()


@contextmanager
def _autotune_convolutions(enabled: bool) -> Iterator[None]:
    """Only for training crops: validation images would be tuned again for every size."""
    previous, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, enabled
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = previous
