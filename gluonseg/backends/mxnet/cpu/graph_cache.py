"""A memory-bounded cache of the graphs that were compiled for recent input sizes."""

from collections import OrderedDict, deque
from collections.abc import Callable, Hashable

from gluonseg.runtime.allocator import release_freed_memory

# A graph's buffers are proportional to its input, so the total input size is bounded too.
MAX_GRAPHS, MAX_INPUT_ELEMENTS = 4, 3 * 2**20
# The next graph reuses most of an evicted graph's memory, so the remainder is released only periodically.
BUILDS_PER_RELEASE = 8


class GraphCache[Graph]:
    """An LRU cache that retains a graph only if its key has recurred. Most input sizes never recur."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Graph, int]] = OrderedDict()
        self._key_history: deque[Hashable] = deque(maxlen=16)
        self._build_count = 0

    def get(self, key: Hashable, element_count: int, build: Callable[[], Graph]) -> Graph:
        if not self._key_history or self._key_history[-1] != key:
            self._key_history.append(key)
        if key not in self._entries:
            self._evict_entries(element_count)
            self._entries[key] = build(), element_count
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def _evict_entries(self, new_element_count: int) -> None:
        for key in [key for key in self._entries if self._key_history.count(key) < 2]:
            del self._entries[key]
        while self._entries and (
            len(self._entries) >= MAX_GRAPHS
            or sum((count for _, count in self._entries.values()), new_element_count) > MAX_INPUT_ELEMENTS
        ):
            self._entries.popitem(last=False)
        self._build_count += 1
        if self._build_count % BUILDS_PER_RELEASE == 0:
            release_freed_memory()
