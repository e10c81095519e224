"""Settings for glibc's allocator."""

import ctypes
import mmap
import os
import sys

from gluonseg.runtime import cpu

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_MAX_HUGE_PAGE_BYTES = 2**33


def configure_allocator(use_single_arena: bool) -> None:
    """Reuse freed memory. By default glibc maps each large buffer anew, and its page faults are slow.

    With ``use_single_arena``, all threads share one heap on huge pages, and therefore one lock.
    """
    if any(name.startswith("MALLOC_") for name in os.environ):
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    libc.mallopt(_M_MMAP_MAX, 0)
    if use_single_arena:
        libc.mallopt(_M_ARENA_MAX, 1)
        _enable_huge_pages(libc, min(cpu.get_usable_memory() // 4, _MAX_HUGE_PAGE_BYTES))


def release_freed_memory() -> None:
    """Return the heap's free chunks to the system, except for its top, which is marked for huge pages."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(2**62))


def _enable_huge_pages(libc: ctypes.CDLL, byte_count: int) -> None:
    """Mark the heap's next ``byte_count`` bytes for huge pages. They use no memory until they are written."""
    libc.malloc.restype = ctypes.c_void_p
    if address := libc.malloc(ctypes.c_size_t(byte_count)):
        page_address = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        libc.madvise(page_address, ctypes.c_size_t(byte_count), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(address))
