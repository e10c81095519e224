"""Collective operations on ``torch.distributed``: NCCL for tensors on GPUs, and gloo on the host."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import psutil
import torch
from torch import distributed

from gluonseg.backends.devices import Device
from gluonseg.backends.peer_monitor import find_local_address, get_resume_hint, monitor_peers
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.errors import UserError

TIMEOUT = timedelta(hours=2)  # a rank may wait for another's download or data check


class TorchProcessGroup(ProcessGroup):
    def all_reduce(self, values: np.ndarray) -> np.ndarray:
        distributed.all_reduce(total := torch.tensor(values))
        return total.numpy()


@contextmanager
def init_torch_process_group(device: Device) -> Iterator[TorchProcessGroup]:
    """Join the job that the environment describes, as ``torchrun`` and ``gluonseg launch`` set it."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    host, port = socket.gethostbyname(os.environ["MASTER_ADDR"]), int(os.environ["MASTER_PORT"])
    is_single_machine = os.environ.get("LOCAL_WORLD_SIZE") == str(size)
    address = "127.0.0.1" if is_single_machine else find_local_address(host)
    # By default gloo and NCCL would listen on the first network interface.
    for interface, entries in psutil.net_if_addrs().items():
        if address in (entry.address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    if device.is_gpu:
        torch.cuda.set_device(device.id)
    # torchrun hosts the store itself. Without a bound socket, TCPStore would listen on every interface.
    is_server = rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    listener = socket.create_server((host, port)).detach() if is_server else None
    store = distributed.TCPStore(host, port, size, is_server, TIMEOUT, master_listen_fd=listener)
    backend = "cpu:gloo,cuda:nccl" if device.is_gpu else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=TIMEOUT)
    group = TorchProcessGroup(rank, size)
    try:
        with monitor_peers(group, address):
            yield group
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
            raise
        raise UserError(f"The job ended because another worker has stopped. {get_resume_hint()}") from error
    distributed.destroy_process_group()
