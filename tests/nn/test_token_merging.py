import math

import mxnet as mx
import numpy as np
import pytest

from gluonseg.nn.token_merging import TokenMerger


def compute_expected(tokens, height, width, layer):
    """Merge one sample's tokens with plain loops, apply ``layer``, and unmerge."""
    anchors = [0] + [1 + row * width + column for row in range(0, height, 2) for column in range(0, width, 2)]
    keys = tokens[:, :5] / np.linalg.norm(tokens[:, :5], axis=1, keepdims=True)
    nearest = [max(anchors, key=lambda anchor: keys[anchor] @ key) for key in keys]
    others = sorted(
        set(range(len(tokens))) - set(anchors), key=lambda index: keys[index] @ keys[nearest[index]]
    )
    kept = (anchors + others)[: math.ceil(len(tokens) / 2) + math.ceil(len(tokens) / 8)]
    updates = dict(zip(kept, layer(np, tokens[kept]) - tokens[kept], strict=True))
    return [token + updates[index if index in kept else nearest[index]] for index, token in enumerate(tokens)]


@pytest.mark.parametrize(("height", "width"), [(3, 3), (4, 6), (7, 5), (3, 20)])
def test_dropped_tokens_receive_the_update_of_their_most_similar_anchor(height, width):
    def apply_layer(F, x):
        return x + F.sin(3 * x)

    tokens = np.random.default_rng(height).normal(size=(3, 1 + height * width, 8)).astype(np.float32)
    merger = TokenMerger(
        mx.nd, mx.nd.array(tokens), mx.nd.array(tokens[..., :5]), mx.nd.zeros((3, 8, height, width))
    )
    actual = merger.unmerge(apply_layer(mx.nd, merger.kept_tokens)).asnumpy()
    expected = [compute_expected(sample, height, width, apply_layer) for sample in tokens]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
