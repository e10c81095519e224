"""Collective operations on MXNet's parameter server."""

import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import mxnet as mx
import numpy as np
from mxnet import nd
from mxnet.ndarray import NDArray

from gluonseg.backends.base import Parameters
from gluonseg.backends.mxnet.internals import set_barrier_before_exit
from gluonseg.backends.peer_monitor import find_local_address, monitor_peers
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.errors import UserError
from gluonseg.options import format_option

_REQUIRED_VARIABLES = ("DMLC_PS_ROOT_URI", "DMLC_PS_ROOT_PORT", "DMLC_NUM_WORKER", "DMLC_NUM_SERVER")


class KVStoreProcessGroup(ProcessGroup):
    def __init__(self, store: mx.kv.KVStore, rank: int) -> None:
        super().__init__(rank, store.num_workers)
        self._store, self._initialized_keys = store, set[str]()

    def all_reduce(self, values: np.ndarray) -> np.ndarray:
        array = nd.array(values, dtype="float64")
        self.all_reduce_arrays({"host values": array})
        return array.asnumpy().astype(values.dtype)

    def all_reduce_arrays(self, arrays: Mapping[str, NDArray]) -> None:
        """Replace each array with its sum over all ranks."""
        for name, array in arrays.items():
            key = f"{name} {array.shape}"
            if key not in self._initialized_keys:
                self._store.init(key, array)
                self._initialized_keys.add(key)
            self._store.push(key, array)
            self._store.pull(key, array)

    def broadcast_parameters(self, parameters: Parameters) -> None:
        """Give every rank the values of rank 0."""
        for name, parameter in parameters.items():
            value = parameter.list_data()[0].copy() if self.is_main_process else nd.zeros(parameter.shape)
            self.all_reduce_arrays({name: value})
            parameter.set_data(value)


@contextmanager
def init_kvstore_process_group() -> Iterator[KVStoreProcessGroup]:
    """Join the job that the ``DMLC_*`` environment variables describe."""
    if not all(map(os.environ.get, _REQUIRED_VARIABLES)):
        raise UserError(
            f"{format_option('kvstore', 'dist_sync')} needs a parameter server. "
            "Give the same options to `gluonseg launch`."
        )
    # By default MXNet would bind the first network interface.
    host = os.environ.setdefault("DMLC_NODE_HOST", find_local_address(os.environ["DMLC_PS_ROOT_URI"]))
    store = mx.kv.create("dist_sync")
    group = KVStoreProcessGroup(store, int(os.environ.get("GLUONSEG_RANK", store.rank)))
    set_barrier_before_exit(store, False)  # after an error, the other ranks would never reach it
    with monitor_peers(group, socket.gethostbyname(host)):
        yield group
    set_barrier_before_exit(store, True)
