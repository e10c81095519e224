"""Caching of subgraphs that do not depend on the input size."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, wraps

import mxnet as mx
from mxnet.symbol import Symbol


def cache_as_template(build: Callable[..., Symbol]) -> Callable[..., Symbol]:
    """Decorate ``build(inputs, *settings)`` to run once per ``settings``. Later calls copy its result.

    MXNet copies a subgraph much faster than Python builds one.
    """

    @lru_cache(256)
    def build_template(input_names: tuple[str, ...], *settings: Hashable) -> Symbol:
        return build([mx.sym.var(name) for name in input_names], *settings)

    @wraps(build)
    def instantiate_template(inputs: Sequence[Symbol], *settings: Hashable) -> Symbol:
        arguments = {f"slot{index}": symbol for index, symbol in enumerate(inputs)}
        return build_template(tuple(arguments), *settings)(**arguments)

    return instantiate_template
