"""Process settings that MXNet reads as it loads. If it is already loaded, they are reapplied."""

import ctypes
import os
import sys
from importlib.util import find_spec

from gluonseg.runtime import allocator, cpu, cuda

_ENVIRONMENT_DEFAULTS = {
    "MXNET_MKLDNN_CACHE_NUM": "256",  # by default the cache grows with every new input size
    "MXNET_CPU_TEMP_COPY": "1",  # the default is four scratch buffers, for one worker thread
    "MXNET_SUBGRAPH_VERBOSE": "0",
    "MXNET_CUDNN_AUTOTUNE_DEFAULT": "0",  # autotuning would repeat for every input size
    "OPENBLAS_THREAD_TIMEOUT": "4",  # its idle threads would spin and preempt oneDNN's
}


def configure_process() -> None:
    """Configure this process for MXNet. Environment variables that are already set take precedence."""
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    if sys.platform == "linux":
        _select_blas_kernel()
        # On a GPU the data threads do most allocations, and would contend for a single arena's lock.
        allocator.configure_allocator(use_single_arena=not _can_use_gpu())
        cuda.preload_mxnet_libraries()
    if not {"OMP_NUM_THREADS", "MXNET_OMP_MAX_THREADS"} & os.environ.keys():
        _set_thread_count(cpu.get_usable_core_count())


def _can_use_gpu() -> bool:
    return cuda.has_gpu_driver() and bool(find_spec("torch") or cuda.is_mxnet_cuda_build())


def _set_thread_count(thread_count: int) -> None:
    """MXNet's default is half of the logical cores, even without hyper-threading."""
    os.environ["MXNET_OMP_MAX_THREADS"] = str(thread_count)
    if "mxnet" in sys.modules:
        # MXNet has no setter, so rerun the constructor that reads the variable.
        library = sys.modules["mxnet"].base._LIB
        get_singleton = library._ZN5mxnet6engine6OpenMP3GetEv
        get_singleton.restype = ctypes.c_void_p
        library._ZN5mxnet6engine6OpenMPC1Ev(ctypes.c_void_p(get_singleton()))


def _select_blas_kernel() -> None:
    """MXNet's OpenBLAS falls back to SSE3 on CPUs that are newer than it. Its fastest kernel is Haswell."""
    if "OPENBLAS_CORETYPE" in os.environ or not cpu.has_instruction_set("avx2"):
        return
    import numpy  # noqa: F401  (its own, newer OpenBLAS must detect the CPU before the variable is set)

    os.environ["OPENBLAS_CORETYPE"] = "Haswell"
    if "mxnet" in sys.modules:
        library = sys.modules["mxnet"].base._LIB
        if hasattr(library, "gotoblas_dynamic_init"):
            library.gotoblas_dynamic_quit()
            library.gotoblas_dynamic_init()
