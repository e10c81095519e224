"""Every use of a private MXNet API."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.contrib import quantization
from mxnet.gluon import Block, HybridBlock, Parameter
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol


class CachingBlock(HybridBlock):
    """A block whose ``graph_cache`` is cleared whenever Gluon clears its own cached graph."""

    def _clear_cached_op(self) -> None:
        super()._clear_cached_op()
        self.graph_cache: dict[Any, Any] = {}

    @property
    def is_hybridized(self) -> bool:
        return self._active

    def prepare_export(self, *inputs: NDArray) -> None:
        """Build the cached graph that ``export`` expects a hybridised call to have built."""
        self._get_graph(*inputs)


def get_named_parameters(block: Block) -> dict[str, Parameter]:
    """Return the parameters under their structural names, such as ``layer1.0.conv1.weight``."""
    return block._collect_params_with_prefix()


def is_initialized(parameter: Parameter) -> bool:
    return parameter._data is not None


def load_parameter(parameter: Parameter, value: NDArray, contexts: Sequence[mx.Context]) -> None:
    """Set a parameter without a random initialisation first. An initialised one keeps its contexts."""
    parameter._load_init(value, None if is_initialized(parameter) else list(contexts))


def clear_cached_graph(block: HybridBlock) -> None:
    block._clear_cached_op()


def set_barrier_before_exit(store: mx.kv.KVStore, enabled: bool) -> None:
    mx.base.check_call(mx.base._LIB.MXKVStoreSetBarrierBeforeExit(store.handle, int(enabled)))


def set_zero_gradient(parameter: Parameter, context: mx.Context) -> None:
    """Zero the gradient and mark it as computed, so that ``Trainer.step`` does not reject it as stale."""
    with mx.autograd.pause():
        parameter.grad(context)[:] = 0
    parameter.data(context)._fresh_grad = True


def get_buffer(array: NDArray) -> memoryview:
    """Return the bytes of a CPU array without a copy. They are valid until it is modified or freed."""
    array.wait_to_read()
    address = ctypes.c_void_p()
    mx.base.check_call(mx.base._LIB.MXNDArrayGetData(array.handle, ctypes.byref(address)))
    byte_count = array.size * np.dtype(array.dtype).itemsize
    return memoryview((ctypes.c_char * byte_count).from_address(address.value or 0))


def restart_engine_threads() -> None:
    """Join and restart the engine's threads. After ``waitall`` alone, one may yet free a custom operator."""
    mx.nd.waitall()
    mx.base._LIB._ZN5mxnet22pthread_atfork_prepareEv()
    mx.base._LIB._ZN5mxnet21pthread_atfork_parentEv()


def quantize_symbol(
    symbol: Symbol, excluded_names: Sequence[str], parameter_names: Sequence[str]
) -> tuple[Symbol, list[str]]:
    """Return the int8 form of ``symbol``, and the outputs whose ranges it requires."""
    return quantization._quantize_symbol(
        symbol,
        mx.cpu(),
        excluded_symbols=list(excluded_names),
        offline_params=list(parameter_names),
        quantized_dtype="auto",
        quantize_granularity="channel-wise",
    )


def set_activation_ranges(symbol: Symbol, ranges: Mapping[str, Sequence[float]]) -> Symbol:
    return quantization._calibrate_quantized_sym(symbol, ranges)


def describe_native_library() -> dict[str, Any]:
    """Return the thread count, the BLAS kernel and the oneDNN support of the loaded library."""
    library, properties = mx.base._LIB, {}
    if hasattr(library, "omp_get_max_threads"):
        properties["threads"] = library.omp_get_max_threads()
    if hasattr(library, "openblas_get_corename"):
        library.openblas_get_corename.restype = ctypes.c_char_p
        properties["BLAS kernel"] = library.openblas_get_corename().decode()
    return properties | {"oneDNN": "yes" if mx.runtime.Features().is_enabled("MKLDNN") else "no"}
