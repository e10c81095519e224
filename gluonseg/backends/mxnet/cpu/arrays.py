"""The arrays that a lowered graph reads by name: parameters, arrays derived from them, and constants."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.gluon import Parameter
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol


class ParameterStore:
    """The parameters on one context, shared by the graphs of every input size."""

    def __init__(
        self, parameters: Mapping[str, Parameter], fixed_names: Iterable[str], context: mx.Context
    ) -> None:
        self.context = context
        self._parameters, self._fixed_names = parameters, set(fixed_names)
        self._derived_arrays: dict[str, NDArray] = {}
        self._derived_symbols: dict[str, list[Symbol]] = {}

    @property
    def are_all_fixed(self) -> bool:
        return self._fixed_names.issuperset(self._parameters)

    def __contains__(self, name: str) -> bool:
        return name in self._parameters

    def __getitem__(self, name: str) -> NDArray:
        if name in self._derived_arrays:
            return self._derived_arrays[name]
        return self._parameters[name].data(self.context)

    def derive_arrays(
        self, key: str, transform: Callable[..., list[Any]], names: Sequence[str]
    ) -> list[Symbol]:
        """Return ``transform(F, *parameters)``, precomputed once per ``key`` if the parameters are fixed."""
        if not self._fixed_names.issuperset(names):
            return transform(mx.sym, *map(mx.sym.var, names))
        if key not in self._derived_symbols:
            with mx.autograd.pause():
                # Copied, because oneDNN reorders its weights in place.
                results = [result.copy() for result in transform(mx.nd, *(self[name] for name in names))]
            arrays = {f"{key}_{index}": result for index, result in enumerate(results)}
            self._derived_arrays |= arrays
            self._derived_symbols[key] = [mx.sym.var(name) for name in arrays]
        return self._derived_symbols[key]


class ConstantPool:
    """Deduplicates NumPy arrays as variables of a graph. ``arrays`` holds their values by name."""

    def __init__(self, context: mx.Context) -> None:
        self.arrays: dict[str, NDArray] = {}
        self._context = context
        self._symbols: dict[tuple[Any, ...], Symbol] = {}

    def add(self, values: np.ndarray) -> Symbol:
        dtype = "int32" if values.dtype.kind == "i" else "float32"
        values = values.astype(dtype)
        if (key := (values.shape, dtype, values.tobytes())) not in self._symbols:
            name = f"constant{len(self.arrays)}"
            self.arrays[name] = mx.nd.array(values, self._context, dtype)
            self._symbols[key] = mx.sym.var(name)
        return self._symbols[key]

    def create_operand(self, F: Any, values: np.ndarray) -> Any:
        """Return ``values`` as a float32 operand for ``F``, which is ``mx.sym`` or ``mx.nd``."""
        return self.add(values.astype(np.float32)) if F is mx.sym else mx.nd.array(values, self._context)
