"""Cosine graphs over ratings or features: complete, or of the K nearest neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dcf.data import Matrix
from dcf.data.matrix import Triples, building
from dcf.data.ratings import Columns
from dcf.engine import Blocks, Each, Stripe, Table, plan
from dcf.errors import InputError
from dcf.graphs.base import DataGraph, Graph, Operator, inverse_lengths, product, unit_entries
from dcf.graphs.links import undirected
from dcf.kernels.products import add_others
from dcf.kernels.ranking import offer_sums
from dcf.kernels.sorting import cell_order, pick
from dcf.kernels.topk import empty_heaps
from dcf.kernels.vector import lanes_of

SIGNED_NEIGHBOURS = 50


def ratings(k: int | None = None) -> "RatingCosine":
    """Cosine similarity of training ratings: between all pairs, or to the `k` nearest."""
    return RatingCosine(_checked(k))


def features(
    source: Any, *, columns: Columns = None, missing: str | None = None, k: int | None = None
) -> "FeatureCosine":
    """Cosine similarity of the rows of a table that has an id and any attributes."""
    return FeatureCosine(source, "features", _checked(k), columns=columns, missing=missing)


def movielens(source: Any, *, k: int | None = None) -> "FeatureCosine":
    """Cosine similarity of MovieLens demographics or genres, encoded as by Gu, Zhou and Ding."""
    graph = FeatureCosine(source, "movielens", _checked(k))
    feature = next(iter(graph.matrix.columns.blocks)).labels("string")[0].as_py()
    graph.side = "item" if feature.startswith("genre") else "user"
    return graph


def _checked(k: int | None) -> int | None:
    if k is not None and k < 1:
        raise InputError(f"k must be at least 1, not {k}")
    return k


class RatingCosine(Graph):
    uses_ratings = True

    def __init__(self, k: int | None) -> None:
        self.k = k

    def describe(self) -> dict[str, Any]:
        return {"kind": "ratings", "k": self.k}

    def operator(self, ratings: Matrix) -> Operator:
        if self.k:
            return undirected(nearest(ratings, self.k))
        low = ratings.summary.low
        return complete(ratings.shifted(-low) if low < 0 else ratings)

    def __repr__(self) -> str:
        return f"ratings(k={self.k})"


class FeatureCosine(DataGraph):
    def __init__(self, source: Any, kind: Any, k: int | None, **how: Any) -> None:
        super().__init__(source, kind, **how)
        # Negative similarities are no weights, and only the K-nearest form can leave them out.
        self.k = k or (SIGNED_NEIGHBOURS if self.matrix.summary.low < 0 else None)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "kind": "features", "k": self.k}

    def operator(self, ratings: Matrix) -> Operator:
        rows = self.matrix.on(ratings.rows, self.matrix.columns)
        return undirected(nearest(rows, self.k)) if self.k else complete(rows.held())


def complete(matrix: Matrix) -> Operator:
    """`W = F Fᵀ` less its diagonal, for unit rows F: two sparse products, and no W is stored."""
    scale = matrix.by_row.blocks.map(inverse_lengths).keep().hold(4 * len(matrix.rows))

    def multiply(rows: Blocks) -> Blocks:
        scaled = rows.map(np.multiply, scale)
        totals = product(matrix.by_column.blocks, matrix.rows.whole(scaled)).persist()
        return matrix.by_row.blocks.map(_others, matrix.columns.whole(totals), scaled, scale)

    return multiply


def _others(stripe: Stripe, totals: Table, own: np.ndarray, scale: np.ndarray) -> np.ndarray:
    out = np.zeros_like(own)
    for rows, tile, table in totals.tiles(stripe):
        add_others(*tile, table, own[rows], out[rows], lanes_of(table))
    out *= scale
    return out


def nearest(matrix: Matrix, k: int) -> Matrix:
    """A square matrix with each row's `k` largest positive cosines to other rows."""
    axis, largest = matrix.rows, max(matrix.by_row.sizes)
    k = min(k, max(len(axis) - 1, 1))
    state, task = 20 * len(matrix) + 12 * k * len(axis), 64 * largest + 32 * k * axis.tallest
    with plan(f"finding {k} neighbours", state=state, task=task):
        unit = matrix.by_row.blocks.map(unit_entries)
        inverted = unit.map(_invert, len(matrix.columns)).keep()
        triples = unit.map(_neighbours, axis.firsts, Each(inverted), axis.starts, k).keep()
    with building("finding neighbours", k * len(axis), k * axis.tallest):
        return Matrix.from_triples(triples, axis, axis, timed=False)


def _invert(stripe: Stripe, width: int) -> tuple[np.ndarray, Stripe]:
    """The features that a block has, and a row of holders for each. An empty row comes last."""
    order = cell_order(stripe.columns, np.zeros_like(stripe.columns), width, 1)
    ordered = pick(stripe.columns, order)
    firsts = np.flatnonzero(np.diff(ordered, prepend=-1))
    offsets = np.append(firsts, [len(order)] * 2)
    return ordered[firsts], Stripe(offsets, pick(stripe.rows(), order), pick(stripe.values, order))


def _neighbours(
    stripe: Stripe, start: int, inverted: Callable[[int], Any], starts: np.ndarray, k: int
) -> Triples:
    scores, positions = empty_heaps(stripe.height, k)
    scores[:] = 0  # which only a positive cosine beats
    wanted, slots = np.unique(stripe.columns, return_inverse=True)
    selves = Stripe.identity(stripe.height, start)[:2]
    for number, height in enumerate(np.diff(starts)):
        features, holders = inverted(number)
        places = np.searchsorted(features, wanted).astype(np.uint32)
        places[places == np.searchsorted(features, wanted, side="right")] = len(features)
        own = stripe._replace(columns=places[slots])
        plainly = np.zeros(height, np.float32), np.zeros(0, np.uint32), np.ones(height, bool)
        offer_sums(own, holders, starts[number], *plainly, *selves, scores, positions)
    found = positions >= 0
    rows = (np.nonzero(found)[0] + start).astype(np.uint32)
    return Triples(rows, positions[found].view(np.uint32), scores[found])
