"""Token merging (Bolya et al., 2023) without training: similar patches share the later layers' work."""

from typing import Any

_MAX_TOKEN_COUNT = 2**20


class TokenMerger:
    """Keeps 5/8 of ``tokens``, which are a class token followed by the patches of the NCHW map ``like``.

    The class token and one patch in each 2x2 cell are anchors, which are always kept. The other patches with
    the highest cosine similarity of ``keys`` to an anchor are dropped, and later receive its update.
    """

    def __init__(self, F: Any, tokens: Any, keys: Any, like: Any) -> None:
        self._F, self._tokens = F, tokens
        kept_indices, self._sources = _match_tokens(F, keys, like)
        self.kept_tokens = _gather_tokens(F, tokens, kept_indices)

    def unmerge(self, outputs: Any) -> Any:
        """Return all tokens, each with its source's update from ``kept_tokens`` to ``outputs``."""
        return self._tokens + _gather_tokens(self._F, outputs - self.kept_tokens, self._sources)


def _match_tokens(F: Any, keys: Any, like: Any) -> tuple[Any, Any]:
    """Return the indices of the kept tokens, and for every token the position of its source among them."""
    indices = F.contrib.arange_like(keys, axis=1)
    grid = F.reshape_like(indices.slice_axis(0, 1, None), like, rhs_begin=2, rhs_end=4)
    anchors = F.concat(indices.slice_axis(0, 0, 1), _subsample(grid, 2, 2).reshape((-1,)), dim=0)
    keys = F.L2Normalization(keys, mode="spatial")
    similarity = F.batch_dot(keys, F.take(keys, anchors, axis=1), transpose_b=True)
    nearest = F.argmax(similarity, axis=2)
    is_anchor = F.broadcast_equal(indices.reshape((1, -1, 1)), anchors.reshape((1, 1, -1))).sum(axis=2)
    # The anchors sort first and in order, so an anchor's rank is its column in the similarity matrix.
    anchor_offsets = is_anchor * (indices.reshape((1, -1)) - _MAX_TOKEN_COUNT)
    order = F.argsort(F.broadcast_add(F.pick(similarity, nearest), anchor_offsets))
    ranks = F.argsort(order)
    # A traced graph has no static lengths, so the kept count is that of every second and eighth index.
    kept_like = F.concat(_subsample(indices, 2), _subsample(indices, 8), dim=0).reshape((1, -1))
    is_dropped = F.broadcast_greater_equal(ranks, (kept_like * 0 + 1).sum(axis=1, keepdims=True))
    return F.slice_like(order, kept_like, axes=(1,)), ranks + is_dropped * (nearest - ranks)


def _subsample(x: Any, *steps: int) -> Any:
    return x.slice(begin=(None,) * len(steps), end=(None,) * len(steps), step=steps)


def _gather_tokens(F: Any, tokens: Any, indices: Any) -> Any:
    """Return the (N, K, C) ``tokens`` of each sample at its (N, K) ``indices``."""
    rows = tokens.reshape((-3, 0))
    row_indices = F.reshape_like(F.contrib.arange_like(rows, axis=0), tokens, rhs_begin=0, rhs_end=2)
    return F.take(rows, F.broadcast_add(indices, row_indices.slice_axis(1, 0, 1)))
