"""Execution of a traced graph, compiled for each input size."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import mxnet as mx
from mxnet.gluon import Parameter
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

from gluonseg.backends.mxnet.cpu.arrays import ParameterStore
from gluonseg.backends.mxnet.cpu.graph_cache import GraphCache
from gluonseg.backends.mxnet.cpu.lowering import Lowering
from gluonseg.graph import Graph, SizedGraph, get_input_name
from gluonseg.graph.shapes import Shape

type CompiledGraph = Callable[[Sequence[NDArray]], list[NDArray]]


class Program:
    """Runs ``graph``. Parameters named in ``fixed`` are read once, so later changes have no effect."""

    def __init__(self, graph: Graph, parameters: Mapping[str, Parameter], fixed: Iterable[str] = ()) -> None:
        self.graph, self._parameters, self._fixed_names = graph, parameters, list(fixed)
        self._stores: dict[mx.Context, ParameterStore] = {}
        self._caches: dict[mx.Context, GraphCache[CompiledGraph]] = defaultdict(GraphCache)

    def __call__(self, *inputs: NDArray) -> list[NDArray]:
        context = inputs[0].context
        key = (tuple(x.shape for x in inputs), mx.autograd.is_training(), mx.autograd.is_recording())
        return self._caches[context].get(key, inputs[0].size, lambda: self._compile(context, *key))(inputs)

    def _get_store(self, context: mx.Context) -> ParameterStore:
        if context not in self._stores:
            self._stores[context] = ParameterStore(self._parameters, self._fixed_names, context)
        return self._stores[context]

    def _compile(
        self, context: mx.Context, shapes: Sequence[Shape], is_training: bool, is_recording: bool
    ) -> CompiledGraph:
        store = self._get_store(context)
        if context.device_type != "cpu":
            return bind_symbol(self.graph.symbol, store, {}, is_static=False)
        lowering = Lowering(SizedGraph(self.graph, shapes), store, is_training, is_recording)
        return bind_symbol(lowering.build_symbol(), store, lowering.constants.arrays, lowering.is_inference)


def bind_symbol(
    symbol: Symbol, store: ParameterStore, constants: dict[str, NDArray], is_static: bool
) -> CompiledGraph:
    """Return a function of the graph's inputs. ``is_static`` allocates its buffers once."""
    cached_op = mx.nd.CachedOp(symbol, [("static_alloc", is_static), ("static_shape", is_static)])
    names = symbol.list_inputs()

    def run_graph(inputs: Sequence[NDArray]) -> list[NDArray]:
        arrays = constants | {get_input_name(index): x for index, x in enumerate(inputs)}
        outputs = cached_op(*(arrays[name] if name in arrays else store[name] for name in names))
        return outputs if isinstance(outputs, list) else [outputs]

    return run_graph
