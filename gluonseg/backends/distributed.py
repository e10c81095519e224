"""Joins the distributed job, if any, that this process's environment describes."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from gluonseg.backends.base import Backend
from gluonseg.backends.process_group import ProcessGroup
from gluonseg.runtime.logging import logger


def get_torch_local_rank() -> int | None:
    """Return this process's index on its machine, or None if it is not a worker of a PyTorch job."""
    if {"RANK", "LOCAL_RANK", "MASTER_ADDR"} <= os.environ.keys() and int(
        os.environ.get("WORLD_SIZE", 1)
    ) > 1:
        return int(os.environ["LOCAL_RANK"])
    return None


@contextmanager
def init_process_group(backend: Backend, kvstore: str) -> Iterator[ProcessGroup]:
    """Yield this process's group. Only rank 0 logs, apart from errors."""
    context: AbstractContextManager[ProcessGroup] = nullcontext(ProcessGroup())
    if backend.name == "torch" and get_torch_local_rank() is not None:
        from gluonseg.backends.torch.process_group import init_torch_process_group

        context = init_torch_process_group(backend.devices[0])
    elif backend.name == "mxnet" and kvstore == "dist_sync":
        from gluonseg.backends.mxnet.process_group import init_kvstore_process_group

        context = init_kvstore_process_group()
    level = logger.level
    try:
        with context as group:
            logger.setLevel(level if group.is_main_process else logging.ERROR)
            yield group
    finally:
        logger.setLevel(level)
