"""Distances between fingerprints, and the search for the nearest ones.

The distance is that of the normalised coefficients under the best of the eight flips and quarter turns. It
is about 0.01 for a re-encoded photo and 1.3 for an unrelated one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gluonseg.data.similarity.fingerprints import FREQUENCIES

# A flip negates the odd frequencies of its axis.
_FLIP_SIGNS = np.array(
    [(-1) ** np.tensordot(axes, FREQUENCIES, 1) for axes in np.ndindex(2, 2)], np.float32
).reshape(4, -1)
_UNRELATED_DISTANCE = 1.4
_NEIGHBOR_COUNT = 12
_CHUNK_SIZE = 8192


class Matches(NamedTuple):
    """Pairs of indices into two arrays of fingerprints, with the distance of each pair."""

    queries: np.ndarray
    references: np.ndarray
    distances: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Matches]) -> Matches:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, condition: np.ndarray) -> Matches:
        return Matches(*(column[condition] for column in self))


def compute_distances(
    fingerprints: np.ndarray, first: np.ndarray, second: np.ndarray, any_orientation: bool = True
) -> np.ndarray:
    """Return the distance between ``fingerprints[first[i]]`` and ``fingerprints[second[i]]`` for each i."""
    coefficients, correlations = fingerprints["coefficients"], np.empty(len(first), np.float32)
    for start in range(0, len(first), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        left, right = _normalize(coefficients[first[chunk]]), _normalize(coefficients[second[chunk]])
        variants = [left, left.swapaxes(1, 2)] if any_orientation else [left]
        signs = _FLIP_SIGNS if any_orientation else _FLIP_SIGNS[:1]
        products = [signs @ (variant * right).reshape(len(right), -1).T for variant in variants]
        correlations[chunk] = np.max(products, axis=(0, 1))
    return np.sqrt(np.maximum(2 - 2 * correlations, 0))


def estimate_typical_distance(fingerprints: np.ndarray, indices: np.ndarray) -> float:
    """Return the distance of unrelated images among ``indices``, which is small for a fixed camera."""
    indices = indices[fingerprints["digest"][indices] != 0]
    if len(indices) < 3:
        return _UNRELATED_DISTANCE
    positions = np.linspace(0, len(indices) - 1, min(len(indices), 40), dtype=int)
    first, second = np.triu_indices(len(positions), 1)
    distances = compute_distances(fingerprints, indices[positions[first]], indices[positions[second]])
    return float(np.quantile(distances, 0.75))


def find_neighbors(fingerprints: np.ndarray, queries: np.ndarray, references: np.ndarray) -> Matches:
    """Match each index of ``queries`` with the nearest few similar ``references``, unless it is flat.

    An approximate k-d tree search takes O(n log n) time. A match with identical pixels is never missed.
    """
    from scipy.spatial import KDTree

    digests = fingerprints["digest"]
    queries, references = queries[digests[queries] != 0], references[digests[references] != 0]
    if not (len(queries) and len(references)):
        return Matches(queries[:0], references[:0], np.zeros(0))
    distinct_digests, positions = np.unique(digests[references], return_index=True)
    references, keys = references[positions], _compute_search_keys(fingerprints)
    ranks = list(range(1, min(_NEIGHBOR_COUNT, len(references)) + 1))
    tree, chunks = KDTree(keys[references]), []
    for chunk in np.array_split(queries, len(queries) // _CHUNK_SIZE + 1):
        _, neighbors = tree.query(keys[chunk], ranks, eps=2)
        identical = np.searchsorted(distinct_digests, digests[chunk]).clip(max=len(references) - 1)
        first = np.repeat(chunk, len(ranks) + 1)
        second = references[np.column_stack([neighbors, identical]).ravel()]
        matches = Matches(first, second, compute_distances(fingerprints, first, second))
        chunks.append(matches.select((first != second) & (matches.distances < _UNRELATED_DISTANCE / 2)))
    return Matches.concatenate(chunks)


def label_components(count: int, links: Sequence[np.ndarray]) -> list[int]:
    """Return the id of the connected component of each of ``count`` indices."""
    from scipy.sparse import coo_array, csgraph

    edges = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1].tolist()


def _normalize(coefficients: np.ndarray) -> np.ndarray:
    values = coefficients.astype(np.float32)
    return values / np.sqrt(np.einsum("nij,nij->n", values, values)).clip(min=1)[:, None, None]


def _compute_search_keys(fingerprints: np.ndarray) -> np.ndarray:
    """Return 15 low-frequency magnitudes for each image, which no flip or quarter turn changes."""
    keys = []
    for start in range(0, len(fingerprints), _CHUNK_SIZE):
        magnitudes = np.abs(_normalize(fingerprints["coefficients"][start : start + _CHUNK_SIZE])[:, :4, :4])
        transposed = magnitudes.swapaxes(1, 2)
        symmetric = np.triu(np.maximum(magnitudes, transposed)) + np.tril(
            np.minimum(magnitudes, transposed), -1
        )
        keys.append(symmetric.reshape(-1, 16)[:, 1:])
    return np.concatenate(keys)
