"""Prefetching in threads. Pillow and OpenCV release the GIL, and MXNet is not safe to fork."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor


def prefetch[Item, Loaded](
    load: Callable[[Item], Loaded], items: Iterable[Item], worker_count: int = 1
) -> Generator[Loaded]:
    """Yield ``map(load, items)`` in order, computed at most ``worker_count`` items in advance."""
    if worker_count == 0:
        yield from map(load, items)
        return
    with ThreadPoolExecutor(worker_count) as pool:
        yield from pool.map(load, items, buffersize=worker_count)
