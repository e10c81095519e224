import weakref

import pytest

from gluonseg.backends.mxnet.cpu.graph_cache import MAX_GRAPHS, MAX_INPUT_ELEMENTS, GraphCache


class FakeGraph:
    def __init__(self, key):
        self.key = key


def request_graphs(keys, element_count=1):
    """Return the keys that were built, and the peak number of live graphs."""
    cache, built_keys, live_graphs, peak_count = GraphCache(), [], weakref.WeakSet(), 0
    for key in keys:
        graph = cache.get(key, element_count, lambda key=key: built_keys.append(key) or FakeGraph(key))
        assert graph.key == key
        live_graphs.add(graph)
        peak_count = max(peak_count, len(live_graphs))
    return "".join(built_keys), peak_count


@pytest.mark.parametrize(
    ("keys", "built_keys", "peak_count"),
    [
        ("aaabbcdefg", "abcdefg", 1),
        ("abcabcabcabc", "abcabc", 3),
        ("abacadaeaf", "abacdef", 2),
        ("abcdef" * 3, "abcdef" * 3, MAX_GRAPHS),
    ],
)
def test_only_recurring_keys_are_retained(keys, built_keys, peak_count):
    assert request_graphs(keys) == (built_keys, peak_count)


def test_a_large_graph_evicts_all_others():
    assert request_graphs("ababab", MAX_INPUT_ELEMENTS) == ("ababab", 1)
