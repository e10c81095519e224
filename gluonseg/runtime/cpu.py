"""The cores, memory and instruction sets that are available to this process."""

import math
import os
from functools import cache
from pathlib import Path

import psutil

CGROUP_DIRECTORY = Path("/sys/fs/cgroup")


def get_usable_core_count() -> int:
    """Return the number of physical cores, limited by the process's affinity and its cgroup's quota."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if quota := _read_cgroup("cpu.max") or _read_cgroup("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def get_usable_memory() -> int:
    """Return the memory size in bytes, limited by the process's cgroup."""
    limit = _read_cgroup("memory.max") or _read_cgroup("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *limit])


@cache
def has_instruction_set(name: str) -> bool:
    """Return whether Linux lists the CPU flag ``name``, such as "avx2"."""
    path = Path("/proc/cpuinfo")
    return path.exists() and name in path.read_text().split()


def _read_cgroup(*file_names: str) -> list[int]:
    """Return the integers in the control files, or an empty list if there is no limit ("max" or -1)."""
    paths = [CGROUP_DIRECTORY / name for name in file_names]
    tokens = [token for path in paths if path.exists() for token in path.read_text().split()]
    return [int(token) for token in tokens] if all(token.isdigit() for token in tokens) else []


VECTOR_WIDTH = 16 if has_instruction_set("avx512f") else 8
"""The number of float32 lanes in oneDNN's vectors."""
