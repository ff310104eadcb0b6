"""Scorers with the users, or the items, on both axes. Nothing is listed as similar to itself."""

import numpy as np

from dcf.data import Axis, Matrix
from dcf.engine import Blocks, Stripe
from dcf.engine.rows import no_entries
from dcf.graphs.base import reciprocal, unit_entries
from dcf.models.scoring import Scorer
from dcf.models.shelves import VectorShelf, WeightShelf


def of_vectors(ratings: Matrix, name: str, vectors: Blocks, width: int) -> Scorer:
    """The cosine of vectors."""
    axis, unit = ratings.rows if name == "users" else ratings.columns, vectors.map(unit_rows)
    shelves, fallback = unit.map(VectorShelf.of, axis.firsts), np.zeros((1, width), np.float32)
    size = fallback.nbytes
    return Scorer(axis, axis, unit, _selves(axis), shelves, fallback, size, size * len(axis), [0])


def of_ratings(ratings: Matrix, name: str) -> Scorer:
    """The cosine of ratings, between those that share some."""
    matrix = ratings if name == "users" else ratings.transposed()
    unit = matrix.by_row.blocks.map(unit_entries)
    return _sparse(matrix.rows, unit, unit, len(matrix.columns), matrix.by_row.sizes)


def of_weights(axis: Axis, weights: Blocks, sizes: list[int]) -> Scorer:
    """What a history of just one item adds to the score of another."""
    return _sparse(axis, _selves(axis), weights, len(axis), sizes)


def _sparse(axis: Axis, features: Blocks, weights: Blocks, width: int, sizes: list[int]) -> Scorer:
    shelves = weights.map(WeightShelf.of, axis.firsts, width)
    size = 8 * (sum(sizes) + width * len(sizes) + len(axis))
    return Scorer(axis, axis, features, _selves(axis), shelves, no_entries(1), 8, size, sizes)


def _selves(axis: Axis) -> Blocks:
    return axis.heights.map(Stripe.identity, axis.firsts)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors * reciprocal(np.linalg.norm(vectors, axis=1, keepdims=True))
