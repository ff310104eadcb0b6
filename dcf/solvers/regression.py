"""Side data as sparse features of a side's rows, and ridge regression on them."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from dcf.data import Axis, Matrix
from dcf.engine import Blocks, Stripe, Table, Whole, padded
from dcf.graphs import Graph, product
from dcf.graphs.base import reciprocal
from dcf.graphs.links import Edges, Trust
from dcf.kernels.sampling import descend
from dcf.kernels.vector import lanes_of
from dcf.solvers.problem import Side

F32 = np.float32
FEW_FEATURES = 5  # a row with n features from one source gets the length √(n / (n + this))


@dataclass(frozen=True)
class Features:
    """The matrix F, whose columns come from several sources in turn. No block spans two."""

    rows: Axis
    by_row: Blocks
    by_column: Blocks
    keys: Blocks  # of the columns' ids
    starts: np.ndarray  # of the columns' blocks
    sources: Blocks  # the source's number, for each of those blocks
    sizes: list[int]  # the columns of each source
    activity: Blocks  # two dense columns more: 1, and the centred logarithm of the row's count

    def times(self, coefficients: Blocks, trend: np.ndarray) -> Blocks:
        """`F B`, where `trend` has the rows of B that belong to the dense columns."""
        sparse = product(self.by_row, Whole(coefficients, self.starts))
        return sparse.map(_with_trend, self.activity, trend)

    def transposed_times(self, rows: Blocks) -> Blocks:
        """`Fᵀ rows` for the sparse columns."""
        return product(self.by_column, self.rows.whole(rows))


_features: WeakKeyDictionary[Side, Features] = WeakKeyDictionary()


def features_of(side: Side) -> Features:
    """Who rated what, and then the data of the side's graphs. They are built once."""
    if side not in _features:
        tables = [table for graph in side.graphs for table in _tables(graph, side.axis)]
        _features[side] = _stacked(side, [side.ratings, *tables])
    return _features[side]


def _tables(graph: Graph, axis: Axis) -> list[Matrix]:
    if graph.matrix is None:  # it is made from the ratings, which are a source already
        return []
    if isinstance(graph, Trust):
        links = graph.matrix.on(axis, axis)
        return [links, links.transposed()]
    if isinstance(graph, Edges):
        return [graph.matrix.overlaid(graph.matrix.transposed()).on(axis, axis)]
    return [graph.matrix.on(axis, graph.matrix.columns)]


def _stacked(side: Side, tables: list[Matrix]) -> Features:
    by_row, by_column = [], []
    for table in tables:
        rows, columns = table.by_row.blocks, table.by_column.blocks
        if table is side.ratings:
            rows, columns = rows.map(Stripe.as_ones), columns.map(Stripe.as_ones)
        scale = rows.map(_scale).keep()
        by_row.append(rows.map(Stripe.scaled, scale))
        by_column.append(columns.map(_scaled_columns, side.axis.whole(scale)))
    axes = [table.columns for table in tables]
    sizes = [len(axis) for axis in axes]
    nbytes = 8 * (sum(map(len, tables)) + max(sum(sizes), len(side.axis)))
    typical = side.counts.map(np.log1p).map(np.sum, None, float).sum() / len(side.axis)
    return Features(
        side.axis,
        Blocks.of([sizes] * len(side.stripes)).map(_side_by_side, *by_row).hold(nbytes),
        reduce(add, by_column).hold(nbytes),
        reduce(add, (axis.keys for axis in axes)).hold(8 * sum(sizes)),
        np.cumsum([0, *(height for axis in axes for height in axis.heights)]),
        Blocks.of([number for number, axis in enumerate(axes) for _ in axis.heights]),
        sizes,
        side.counts.map(_activity, typical).hold(8 * len(side.axis)),
    )


def _scale(stripe: Stripe) -> np.ndarray:
    return reciprocal(np.sqrt(stripe.squares() * (1 + FEW_FEATURES / stripe.counts().clip(1))))


def _scaled_columns(stripe: Stripe, scale: Table) -> Stripe:
    return stripe._replace(values=stripe.values * scale.take(stripe.columns))


def _side_by_side(sizes: list[int], *stripes: Stripe) -> Stripe:
    if len(stripes) == 1:
        return stripes[0]
    order = np.argsort(np.concatenate([stripe.rows() for stripe in stripes]), kind="stable")
    columns = [stripe.columns + sum(sizes[:number]) for number, stripe in enumerate(stripes)]
    offsets, _, values = zip(*stripes, strict=True)
    return Stripe(
        reduce(add, offsets), np.concatenate(columns)[order], np.concatenate(values)[order]
    )


def _activity(counts: np.ndarray, typical: float) -> np.ndarray:
    return np.column_stack([np.ones_like(counts), np.log1p(counts) - F32(typical)])


def _with_trend(fitted: np.ndarray, activity: np.ndarray, trend: np.ndarray) -> np.ndarray:
    total = activity @ trend
    total += fitted
    return total


class Descent(NamedTuple):
    """A block of the state of conjugate gradient."""

    scaled: np.ndarray  # the residual over the diagonal
    diagonal: np.ndarray
    solution: np.ndarray
    direction: np.ndarray
    curved: np.ndarray  # the matrix times the direction, over the diagonal


def solve(
    features: Features,
    weights: Blocks,
    ridges: tuple[Blocks, np.ndarray],
    targets: tuple[Blocks, np.ndarray],
    steps: int,
) -> tuple[Blocks, np.ndarray, float]:
    """Approach the B with `(Fᵀ diag(weights) F + ridge) B = targets`, each column on its own.

    This is conjugate gradient from zero, preconditioned by the diagonal, in the form that needs
    one sum a step. Pairs have the part for the sparse features, and then that for the dense ones.
    Returns those parts of B, and its inner product with the targets.
    """
    diagonal = product(features.by_column.map(_squared), features.rows.whole(weights))
    descent, sums = targets[0].map(_begin, diagonal, ridges[0]).persist_pairs()
    dense_diagonal = features.activity.map(np.square).map(crossed, weights).sum()
    dense, dense_sums = _begin(targets[1], dense_diagonal, ridges[1])
    before, curvature, gain = np.inf, 0.0, 0.0
    for step in range(steps):
        moved = features.times(descent.pick(0), dense.scaled)
        weighted, parts = moved.map(_weighted, weights, features.activity).persist_pairs()
        (size, ridged), (bend, dense_curved) = sums.sum() + dense_sums, parts.sum()
        turn = _ratio(size, before)
        before, curvature = size, bend + ridged - turn**2 * curvature
        length = _ratio(size, curvature)
        gain += float(np.sum(length * size))
        dense, dense_sums = _descend(dense, dense_curved, ridges[1], turn, length)
        if step + 1 < steps:
            curved = features.transposed_times(weighted)
            descent, sums = descent.map(_descend, curved, ridges[0], turn, length).persist_pairs()
    return descent.map(_last_step, turn, length), dense.solution, gain


def crossed(activity: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A block's part of `Fᵀ rows` for the dense features."""
    return activity.T @ rows


def column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right).astype(float)


def add_scaled(rows: np.ndarray, scale: Any, base: Any) -> np.ndarray:
    total = rows * scale
    total += base
    return total


def _ratio(above: np.ndarray, below: Any) -> np.ndarray:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 1e-30).astype(F32)


def _squared(stripe: Stripe) -> Stripe:
    return stripe._replace(values=np.square(stripe.values))


def _begin(target: np.ndarray, diagonal: np.ndarray, ridge: np.ndarray) -> tuple:
    diagonal = diagonal + ridge
    scaled, zeros = target / diagonal, np.zeros_like(target)
    sums = np.array([column_dots(scaled, target), ridge * column_dots(scaled, scaled)])
    return Descent(scaled, diagonal, zeros, zeros, zeros), sums


def _weighted(moved: np.ndarray, weights: np.ndarray, activity: np.ndarray) -> tuple:
    weighted = moved * weights
    return weighted, (column_dots(moved, weighted), crossed(activity, weighted))


def _descend(old: Descent, curved: np.ndarray, *numbers: np.ndarray) -> tuple:
    new, sums = tuple(np.empty_like(curved) for _ in range(4)), np.empty((2, curved.shape[1]), F32)
    descend(*old, curved, np.array(numbers), new, sums, lanes_of(padded(sums)))
    return Descent(new[0], old.diagonal, *new[1:]), sums.astype(float)


def _last_step(old: Descent, turn: np.ndarray, length: np.ndarray) -> np.ndarray:
    return add_scaled(add_scaled(old.direction, turn, old.scaled), length, old.solution)
