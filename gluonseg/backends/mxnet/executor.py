"""Training on MXNet, on one or more devices in each process."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, nd
from mxnet.ndarray import NDArray
from threadpoolctl import ThreadpoolController

from gluonseg.backends.base import ExecutorOptions, ParameterGroup, Parameters, StepOutput
from gluonseg.backends.devices import partition_batch
from gluonseg.backends.loss_scaling import INITIAL_LOSS_SCALE, update_loss_scale
from gluonseg.backends.mxnet.cpu import Program
from gluonseg.backends.mxnet.internals import get_buffer
from gluonseg.backends.mxnet.precision import are_finite, insert_casts
from gluonseg.backends.mxnet.predictor import MXNetPredictor
from gluonseg.backends.mxnet.process_group import KVStoreProcessGroup
from gluonseg.backends.mxnet.syncbn import run_synchronized
from gluonseg.graph import Graph
from gluonseg.graph.passes import disable_cudnn_dropout


class UpdateOperators:
    """The ``F`` of an update rule: ``mx.nd`` and ``open_arrays``."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")

    def __getattr__(self, name: str) -> Any:
        return getattr(nd, name)

    @contextmanager
    def open_arrays(self, *arrays: NDArray) -> Iterator[list[np.ndarray]]:
        """Yield NumPy arrays, whose operations on a small matrix take far less time than MXNet's dispatch."""
        host_arrays = [array.as_in_context(mx.cpu()) for array in arrays]
        nd.waitall()  # the backward pass may still read a weight
        # More threads would wait for the cores on which MXNet's idle ones spin. The trainer reports overflow.
        with self._blas.limit(limits=1), np.errstate(all="ignore"):
            yield [np.frombuffer(get_buffer(each), each.dtype).reshape(each.shape) for each in host_arrays]
        for host_array, array in zip(host_arrays, arrays, strict=True):
            if host_array is not array:
                host_array.copyto(array)


class MXNetExecutor:
    """Trains the Gluon parameters in place. It updates the first device's and copies them to the others."""

    def __init__(
        self,
        graph: Graph,
        parameters: Parameters,
        groups: Sequence[ParameterGroup],
        options: ExecutorOptions,
        contexts: Sequence[mx.Context],
    ) -> None:
        self._parameters, self._groups, self._options, self._contexts = parameters, groups, options, contexts
        self._trained = {name: parameters[name] for group in groups for name in group.names}
        for name, parameter in parameters.items():
            parameter.grad_req = "write" if name in self._trained else "null"
            parameter.reset_ctx(list(contexts))
        process_group = options.process_group
        self._kvstore_group = process_group if isinstance(process_group, KVStoreProcessGroup) else None
        if self._kvstore_group:
            self._kvstore_group.broadcast_parameters(parameters)
        self._loss_scale = INITIAL_LOSS_SCALE if options.dtype == "float16" else None
        graph = insert_casts(graph, options.dtype) if self._loss_scale else graph
        graph = disable_cudnn_dropout(graph)
        self._has_dropout = any(node.op == "Dropout" for node in graph.nodes)
        self._program = Program(graph, parameters, parameters.keys() - self._trained.keys())
        self._operators = UpdateOperators()
        self._state = {
            f"{name}.{state_name}": nd.zeros(parameters[name].shape, contexts[0])
            for group in groups
            for name in group.names
            for state_name in group.rule.state_names
        }
        self._device_store = mx.kv.create("local" if options.kvstore == "local" else "device")
        for name, parameter in self._trained.items() if len(contexts) > 1 else ():
            self._device_store.init(name, nd.zeros(parameter.shape))
        self._gradients: dict[str, NDArray] = {}
        self._outputs: list[Sequence[NDArray]] = []

    def accumulate_gradients(
        self, samples: Sequence[np.ndarray], constants: Sequence[np.ndarray], seed: int
    ) -> None:
        if self._has_dropout:  # seeding takes over a millisecond
            mx.random.seed(seed)
        # Summed explicitly, because BatchNorm's gradient is wrong with grad_req="add".
        previous = {name: gradient.copy() for name, gradient in self._gradients.items()}
        parts = partition_batch(len(samples[0]), len(self._contexts))
        device_inputs = [
            [nd.array(array, ctx) for array in (*(array[part] for array in samples), *constants)]
            for part, ctx in zip(parts, self._contexts, strict=False)
        ]
        outputs: Sequence[Sequence[NDArray]]
        with autograd.record():
            if self._options.syncbn and len(parts) > 1:
                outputs = run_synchronized(self._program.graph, self._parameters, device_inputs)
            else:
                outputs = [self._program(*inputs) for inputs in device_inputs]
        losses = [loss for loss, _ in outputs]
        autograd.backward(losses, [loss.ones_like() * (self._loss_scale or 1) for loss in losses])
        self._outputs += outputs
        for name, parameter in self._trained.items():
            replicas = parameter.list_grad()[: len(parts)]
            if len(replicas) > 1:
                self._device_store.pushpull(name, replicas, out=replicas[0])
            self._gradients[name] = replicas[0]
            if previous:
                self._gradients[name] += previous[name]
        if previous:  # else the engine would queue every micro-batch's activations at once
            nd.waitall()

    def apply_gradients(self, learning_rate: float, step: int) -> StepOutput:
        gradients, outputs, self._gradients, self._outputs = self._gradients, self._outputs, {}, []
        if self._kvstore_group:
            self._kvstore_group.all_reduce_arrays(gradients)
        totals = [
            np.sum([array.asnumpy() for array in arrays], axis=0) for arrays in zip(*outputs, strict=True)
        ]
        if self._unscale_gradients(gradients, step):
            self._update_weights(gradients, learning_rate, step)
        return StepOutput(*map(self._options.process_group.all_reduce, totals))

    def create_predictor(self, graph: Graph) -> MXNetPredictor:
        if self._kvstore_group:
            self._kvstore_group.broadcast_parameters(
                {name: parameter for name, parameter in self._parameters.items() if "running_" in name}
            )
        return MXNetPredictor(Program(graph, self._parameters, self._parameters), self._contexts[0])

    def are_parameters_finite(self) -> bool:
        return are_finite(parameter.list_data()[0] for parameter in self._parameters.values())

    def export_parameters(self) -> None:
        """The Gluon parameters are already current."""

    def state_dict(self) -> dict[str, np.ndarray]:
        scale = {"loss_scale": np.array([self._loss_scale])} if self._loss_scale else {}
        return {name: array.asnumpy() for name, array in self._state.items()} | scale

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        for name in self._state.keys() & state.keys():  # a parameter that was frozen has no state
            self._state[name][:] = state[name]
        if self._loss_scale and "loss_scale" in state:
            self._loss_scale = state["loss_scale"].item()

    def _update_weights(self, gradients: Mapping[str, NDArray], learning_rate: float, step: int) -> None:
        for names, rule, factor in self._groups:
            for name in names:
                weight, *replicas = self._trained[name].list_data()
                state = [self._state[f"{name}.{state_name}"] for state_name in rule.state_names]
                rule.update(self._operators, weight, gradients[name], state, learning_rate * factor, step)
                for replica in replicas:
                    weight.copyto(replica)

    def _unscale_gradients(self, gradients: Mapping[str, NDArray], step: int) -> bool:
        """Remove the loss scale in place. Return False after an overflow, whose update is skipped."""
        if not self._loss_scale:
            return True
        for gradient in gradients.values():
            gradient /= self._loss_scale
        is_finite = are_finite(gradients.values())
        self._loss_scale = update_loss_scale(self._loss_scale, is_finite, step)
        return is_finite
