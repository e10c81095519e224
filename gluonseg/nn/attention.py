"""Multi-head attention, and conversion between feature maps and token sequences."""

from typing import Any

from mxnet.gluon import HybridBlock

from gluonseg.nn.layers import dense


def to_tokens(F: Any, x: Any) -> Any:
    """Convert NCHW to (N, H * W, C)."""
    return F.transpose(x, (0, 2, 3, 1)).reshape((0, -3, -2))


def to_feature_map(F: Any, tokens: Any, like: Any) -> Any:
    """Convert (N, H * W, C) to NCHW with the height and width of ``like``."""
    # The transpose comes last because reshape_like fails on a gradient in oneDNN's blocked layout.
    grid = F.reshape_like(tokens, F.BlockGrad(like), lhs_begin=1, lhs_end=2, rhs_begin=2, rhs_end=4)
    return F.transpose(grid, (0, 3, 1, 2))


class Attention(HybridBlock):
    """Each token of ``x`` attends to the tokens of ``context``."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.scale = (width // head_count) ** -0.5
        self.query = dense(width, width)
        self.key = dense(width, width)
        self.value = dense(width, width)
        self.output = dense(width, width)

    def hybrid_forward(self, F: Any, x: Any, context: Any) -> Any:
        def split_heads(tokens: Any) -> Any:
            return F.transpose(tokens.reshape((0, 0, self.head_count, -1)), (0, 2, 1, 3)).reshape((-3, -2))

        query = split_heads(self.query(x) * self.scale)
        scores = F.batch_dot(query, split_heads(self.key(context)), transpose_b=True)
        attended = F.batch_dot(F.softmax(scores, axis=-1), split_heads(self.value(context)))
        attended = F.transpose(attended.reshape((-4, -1, self.head_count, -2)), (0, 2, 1, 3))
        return self.output(attended.reshape((0, 0, -1)))
