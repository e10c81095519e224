"""Ends a worker whose peer has died. A parameter server never notices, and NCCL would wait for minutes."""

import os
import select
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from gluonseg.backends.process_group import ProcessGroup
from gluonseg.errors import UserError
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger

GRACE_SECONDS = 5  # lets a worker that is already failing report its own error
# A machine that disappears closes no connection. These settings detect it in 30 s.
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}


def get_resume_hint() -> str:
    return f"Start the job again with {format_option('resume')} and its last checkpoint."


def find_local_address(host: str) -> str:
    """Return the address of the local interface that routes to ``host``."""
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((host, 1))  # only looks up the route, and sends nothing
            return probe.getsockname()[0]
    except OSError as error:
        raise UserError(
            f"No route to the first machine, {host}: {error}. Check {format_option('head')}."
        ) from None


@contextmanager
def monitor_peers(group: ProcessGroup, address: str) -> Iterator[None]:
    """Exit with status 2 if a peer's connection closes before every rank has left the block."""
    finished = threading.Event()
    with ExitStack() as stack:
        connections = [stack.enter_context(connection) for connection in _connect(group, address)]
        threading.Thread(target=_exit_on_disconnect, args=(connections, finished), daemon=True).start()
        stack.callback(finished.set)
        yield
        group.barrier()


def _connect(group: ProcessGroup, address: str) -> list[socket.socket]:
    """Return idle connections between rank 0 and every other rank."""
    with socket.create_server((address, 0)) as listener:
        endpoints = group.all_gather(*socket.inet_aton(address), listener.getsockname()[1])
        *octets, port = (int(values[0]) for values in endpoints)
        if group.is_main_process:
            connections = [listener.accept()[0] for _ in range(group.size - 1)]
        else:
            connections = [socket.create_connection((socket.inet_ntoa(bytes(octets)), port))]
    for connection in connections:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE_OPTIONS.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connections


def _exit_on_disconnect(connections: Sequence[socket.socket], finished: threading.Event) -> None:
    while not finished.is_set():
        try:
            disconnected = select.select(connections, [], [], 1)[0]
        except OSError, ValueError:  # this process closed them
            return
        if disconnected and not finished.wait(GRACE_SECONDS):
            logger.error(f"gluonseg train: error: another worker has stopped. {get_resume_hint()}")
            os._exit(2)  # the main thread is blocked in native code, where no exception reaches it
