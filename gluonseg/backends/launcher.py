"""Starts and supervises one machine's processes of a distributed job."""

import ctypes
import math
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gluonseg.backends.peer_monitor import GRACE_SECONDS, get_resume_hint
from gluonseg.errors import UserError

_PR_SET_PDEATHSIG = 1


class ProcessSpec(NamedTuple):
    """A Python process. The job is complete when those with ``is_worker`` have exited."""

    name: str
    arguments: Sequence[str]
    environment: Mapping[str, str]
    is_worker: bool = True


def run_processes(specs: Sequence[ProcessSpec], signals: Sequence[int]) -> int:
    """Return the job's exit status. Once ``signals`` is not empty, the workers receive SIGTERM."""
    processes: list[tuple[ProcessSpec, subprocess.Popen]] = []
    try:
        processes.extend((spec, _start_process(spec)) for spec in specs)
        return _supervise(processes, signals)
    finally:
        for _, process in processes:
            process.kill()
            process.wait()


def _start_process(spec: ProcessSpec) -> subprocess.Popen:
    """On Linux, the process cannot outlive this one."""
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    exit_with_parent = (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)) if prctl else None
    return subprocess.Popen(
        [sys.executable, *spec.arguments], env=spec.environment, preexec_fn=exit_with_parent
    )


def _supervise(processes: Sequence[tuple[ProcessSpec, subprocess.Popen]], signals: Sequence[int]) -> int:
    """Wait until the workers have exited, or until one process has failed and the others could report it."""

    def find_failure() -> tuple[ProcessSpec, subprocess.Popen] | None:
        failures = [(spec, process) for spec, process in processes if process.poll()]
        return min(failures, key=lambda failure: failure[1].returncode, default=None)  # a killed one first

    workers = [process for spec, process in processes if spec.is_worker]
    failure, deadline, unsignalled_workers = None, math.inf, list(workers)
    while any(worker.poll() is None for worker in workers) and time.monotonic() < deadline:
        time.sleep(0.1)
        while signals and unsignalled_workers:
            unsignalled_workers.pop().terminate()
        if not failure and (failure := find_failure()):
            deadline = time.monotonic() + 3 * GRACE_SECONDS
    failure = failure or find_failure()
    if signals or not failure:
        return 128 + signals[0] if signals else 0
    spec, status = failure[0], failure[1].returncode
    if status < 0 or not spec.is_worker:  # otherwise it has printed its own error
        raise UserError(f"The job ended because {spec.name} died, with status {status}. {get_resume_hint()}")
    return status
