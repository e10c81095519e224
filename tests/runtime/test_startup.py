import os
import subprocess
import sys

import pytest

from gluonseg.runtime import allocator, cpu, cuda, startup

VARIABLE_PREFIXES = ("OMP_", "MXNET_", "OPENBLAS_", "MALLOC_")
CONVOLUTION_SCRIPT = """
import ctypes, psutil
before, x = psutil.Process().num_threads(), mxnet.nd.ones((64, 64, 16, 16))
mxnet.nd.Convolution(x, x[:, :, :3, :3], kernel=(3, 3), num_filter=64, no_bias=True).wait_to_read()
mxnet.base._LIB.openblas_get_corename.restype = ctypes.c_char_p
print(psutil.Process().num_threads() - before, mxnet.base._LIB.openblas_get_corename().decode())
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads the Linux wheel's libraries")


def run_python(code, **settings):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(VARIABLE_PREFIXES)
    }
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment | settings, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(scope="module")
def non_compute_thread_count():
    """The number of threads that MXNet starts in addition to its OpenMP pool."""
    return int(run_python(f"import gluonseg, mxnet{CONVOLUTION_SCRIPT}", OMP_NUM_THREADS="1").split()[0]) - 1


@linux_only
@pytest.mark.parametrize("imports", ["gluonseg, mxnet", "mxnet, gluonseg"])
@pytest.mark.parametrize("variables", [{}, {"OMP_NUM_THREADS": "3", "OPENBLAS_CORETYPE": "Nehalem"}], ids=str)
def test_threads_and_kernel_in_either_order_without_warnings(imports, variables, non_compute_thread_count):
    threads, kernel = run_python(f"import {imports}{CONVOLUTION_SCRIPT}", **variables).split()
    assert int(threads) - non_compute_thread_count == int(
        variables.get("OMP_NUM_THREADS", cpu.get_usable_core_count())
    )
    if cpu.has_instruction_set("avx2"):
        assert kernel == variables.get("OPENBLAS_CORETYPE", "Haswell")


def test_user_settings_take_precedence_and_mxnet_is_not_imported():
    variables = {"MXNET_OMP_MAX_THREADS": "5", "MXNET_MKLDNN_CACHE_NUM": "7"}
    code = f"import gluonseg, os, sys; print(*map(os.getenv, {variables}), 'mxnet' in sys.modules)"
    assert run_python(code, **variables) == "5 7 False\n"


@pytest.mark.parametrize(
    ("files", "core_count"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 6),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 6),
    ],
    ids=str,
)
def test_cgroup_limits(tmp_path, monkeypatch, files, core_count):
    (tmp_path / "cpu").mkdir()
    for name, text in (files | {"memory.max": "1048576"}).items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cpu, "CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(cpu.psutil, "cpu_count", lambda logical: 16 if logical else 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    assert (cpu.get_usable_core_count(), cpu.get_usable_memory()) == (core_count, 2**20)


@linux_only
@pytest.mark.parametrize(
    ("has_driver", "has_torch", "expected"), [(False, True, True), (True, False, True), (True, True, False)]
)
def test_a_single_arena_is_used_only_without_a_usable_gpu(monkeypatch, has_driver, has_torch, expected):
    calls = []
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": "1", "OPENBLAS_CORETYPE": "Haswell"})
    monkeypatch.setattr(cuda, "has_gpu_driver", lambda: has_driver)
    monkeypatch.setattr(startup, "find_spec", lambda name: has_torch)
    monkeypatch.setattr(
        allocator, "configure_allocator", lambda use_single_arena: calls.append(use_single_arena)
    )
    startup.configure_process()
    assert calls == [expected]
