"""Training in several worker processes, on one machine or many."""

import os
import re
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gluonseg.backends.launcher import ProcessSpec, run_processes
from gluonseg.backends.peer_monitor import find_local_address
from gluonseg.errors import UserError
from gluonseg.options import format_arguments, format_option, option
from gluonseg.runtime.cpu import get_usable_core_count
from gluonseg.runtime.logging import logger
from gluonseg.training.hardware import select_training_backend
from gluonseg.training.recipes import resolve_config
from gluonseg.training.signals import defer_signals

START_TIME_VARIABLE = "GLUONSEG_START_TIME"
# Importing MXNet runs the role that DMLC_ROLE names. It must outlast the workers' last checkpoint.
_SERVER_SCRIPT = (
    "from signal import *; signal(SIGINT, SIG_IGN); signal(SIGTERM, SIG_IGN); import gluonseg, mxnet"
)


@dataclass(frozen=True)
class LaunchOptions:
    processes: int | None = option(
        None,
        "workers on each machine (default: one for each GPU with torch; else 2 on one machine, or 1)",
        group="job",
    )
    machines: int = option(1, "the number of machines", group="job")
    machine_rank: int = option(0, "this machine's index, from 0. Machine 0 writes the run", group="job")
    head: str | None = option(
        None, "machine 0's ADDRESS:PORT (default: a free port on 127.0.0.1)", group="job"
    )

    def __post_init__(self) -> None:
        if self.processes is not None and self.processes < 1:
            raise UserError(f"{format_option('processes')} must be above 0, not {self.processes}.")
        if not 0 <= self.machine_rank < self.machines:
            raise UserError(
                f"{format_option('machine_rank', self.machine_rank)} must be from 0 to below "
                f"{format_option('machines', self.machines)}."
            )
        if self.machines > 1 and not self.head:
            raise UserError(
                f"Several machines need {format_option('head', 'ADDRESS:PORT')}, where machine 0 listens."
            )
        if self.head and not (
            re.fullmatch(r"[\w.-]+:\d+", self.head) and 0 < int(self.head.split(":")[1]) < 2**16
        ):
            raise UserError(
                f"{format_option('head', self.head)} must be ADDRESS:PORT, such as 10.0.0.1:9091."
            )


def launch(options: LaunchOptions, explicit: Mapping[str, Any], start_time: float | None = None) -> int:
    """Train with the ``explicit`` options in this machine's workers, and return the job's exit status."""
    backend = select_training_backend(explicit)
    count = options.processes or (2 if options.machines == 1 else 1)
    if backend.name == "mxnet":
        if explicit.get("kvstore", "dist_sync") != "dist_sync":
            raise UserError(
                "gluonseg launch always uses dist_sync on MXNet. "
                f"Omit {format_option('kvstore', explicit['kvstore'])}."
            )
        explicit = {**explicit, "kvstore": "dist_sync"}
    elif backend.devices[0].is_gpu or "devices" in explicit:
        count = options.processes or len(backend.devices)
    resolve_config(explicit)  # reports an invalid option once, and not in every worker
    host, port = _resolve_head(options)
    world_size, first_rank = options.machines * count, options.machine_rank * count

    # Variables from another job could make the server listen on every interface.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DMLC_")}
    environment[START_TIME_VARIABLE] = str(time.monotonic() if start_time is None else start_time)
    environment.pop("MXNET_OMP_MAX_THREADS", None)
    environment.setdefault("OMP_NUM_THREADS", str(max(get_usable_core_count() // count, 1)))
    specs = []
    if backend.name == "mxnet":
        environment |= {
            "DMLC_PS_ROOT_URI": host,
            "DMLC_PS_ROOT_PORT": str(port),
            "DMLC_NODE_HOST": host if options.machine_rank == 0 else find_local_address(host),
            "DMLC_NUM_SERVER": "1",
            "DMLC_NUM_WORKER": str(world_size),
        }
        specs = [
            ProcessSpec(
                f"the {role}", ["-c", _SERVER_SCRIPT], environment | {"DMLC_ROLE": role}, is_worker=False
            )
            for role in (("scheduler", "server") if options.machine_rank == 0 else ())
        ]
    else:
        environment |= {
            "MASTER_ADDR": host,
            "MASTER_PORT": str(port),
            "WORLD_SIZE": str(world_size),
            "LOCAL_WORLD_SIZE": str(count),
        }
    arguments = ["-m", "gluonseg", "train", *format_arguments(explicit)]
    for rank in range(first_rank, first_rank + count):
        if backend.name == "mxnet":
            identity = {"DMLC_ROLE": "worker", "GLUONSEG_RANK": str(rank)}
        else:
            identity = {"RANK": str(rank), "LOCAL_RANK": str(rank - first_rank)}
        specs.append(ProcessSpec(f"worker {rank}", arguments, environment | identity))
    logger.info(f"Waiting for {world_size} workers to connect to {host}.")
    with defer_signals() as signals:
        return run_processes(specs, signals)


def _resolve_head(options: LaunchOptions) -> tuple[str, int]:
    """Return machine 0's IP address and port."""
    host, port = (options.head or "127.0.0.1:0").split(":")
    find_local_address(host)  # explains a host that cannot be resolved or reached
    if options.machine_rank > 0:
        return socket.gethostbyname(host), int(port)
    try:
        with socket.create_server((host, int(port))) as probe:
            return probe.getsockname()
    except OSError as error:
        raise UserError(
            f"{format_option('head', options.head)} must be a free port of this machine. {error}"
        ) from None
