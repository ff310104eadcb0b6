"""Side data as features of a side's rows, and ridge regression on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dcf.data import Axis, Matrix
from dcf.engine import Blocks, Stripe, Table, Total, Whole
from dcf.graphs import Graph, product
from dcf.graphs.base import reciprocal
from dcf.graphs.links import Edges, Trust
from dcf.solvers.problem import Side

F32 = np.float32
FEW_FEATURES = 5  # a row with n features gets the length √(n / (n + this))


@dataclass(frozen=True)
class Sparse:
    """The features `F = diag(scale) X`, with a coefficient for each column of X."""

    rows: Axis
    columns: Axis
    by_row: Blocks
    by_column: Blocks
    scale: Blocks

    @classmethod
    def of(cls, matrix: Matrix, binary: bool = False) -> "Sparse":
        both = [matrix.by_row.blocks, matrix.by_column.blocks]
        by_row, by_column = [stripes.map(_pattern) for stripes in both] if binary else both
        scale = by_row.map(_scale).keep().hold(4 * len(matrix.rows))
        return cls(matrix.rows, matrix.columns, by_row, by_column, scale)

    @property
    def keys(self) -> Blocks:
        return self.columns.keys

    @property
    def size(self) -> int:
        return len(self.columns)

    def times(self, coefficients: Blocks) -> Blocks:
        return product(self.by_row, self.columns.whole(coefficients)).map(np.multiply, self.scale)

    def transposed_times(self, rows: Blocks, squared: bool = False) -> Blocks:
        """`Fᵀ rows`, or the same with each entry of F squared."""
        scale = self.scale.map(np.square) if squared else self.scale
        stripes = self.by_column.map(_squared) if squared else self.by_column
        return product(stripes, self.rows.whole(rows.map(np.multiply, scale)))


@dataclass(frozen=True)
class Activity:
    """Two features that every row has: a constant, and the centred logarithm of its count."""

    features: Blocks
    size = 2

    @classmethod
    def of(cls, side: Side) -> "Activity":
        logs = side.counts.map(np.log1p)
        mean = logs.map(np.sum, None, float).sum() / len(side.axis)
        return cls(logs.map(_with_constant, mean).keep().hold(8 * len(side.axis)))

    @property
    def keys(self) -> Blocks:
        return Blocks.of([np.arange(self.size)])

    def times(self, coefficients: Blocks) -> Blocks:
        return self.features.map(_combined, Whole(coefficients, np.array([0, self.size])))

    def transposed_times(self, rows: Blocks, squared: bool = False) -> Blocks:
        features = self.features.map(np.square) if squared else self.features
        parts = features.map(np.transpose).map(np.matmul, rows).persist()
        return self.keys.map(lambda _, total: total, Total(parts))


Source = Sparse | Activity
_sources: WeakKeyDictionary[Side, list[Source]] = WeakKeyDictionary()


def sources_of(side: Side) -> list[Source]:
    """A side's activity, who rated what, and its graphs' own data. They are built once."""
    if side not in _sources:
        tables = [matrix for graph in side.graphs for matrix in _tables(graph, side.axis)]
        rated = Sparse.of(side.ratings, binary=True)
        _sources[side] = [Activity.of(side), rated, *map(Sparse.of, tables)]
    return _sources[side]


def _tables(graph: Graph, axis: Axis) -> list[Matrix]:
    if graph.matrix is None:  # it is made from the ratings, which are a source already
        return []
    if isinstance(graph, Trust):
        links = graph.matrix.on(axis, axis).held()
        return [links, links.transposed()]
    if isinstance(graph, Edges):
        return [graph.matrix.overlaid(graph.matrix.transposed()).on(axis, axis).held()]
    return [graph.matrix.on(axis, graph.matrix.columns).held()]


def fitted(sources: Sequence[Source], coefficients: Sequence[Blocks]) -> Blocks:
    """`Σ F B` over the sources, lazily."""
    first, *others = (s.times(c) for s, c in zip(sources, coefficients, strict=True))
    return first.map(lambda first, *others: sum(others, first), *others)


def solve(
    sources: Sequence[Source],
    weights: Blocks,
    ridges: np.ndarray,
    targets: Sequence[Blocks],
    steps: int,
) -> tuple[list[Blocks], Blocks, float]:
    """Approach the B with `(Fᵀ diag(weights) F + ridge) B = targets`, each column on its own.

    This is conjugate gradient from zero, preconditioned by the diagonal. `ridges` has a row for
    each source. Returns B for each source, `F B`, and the inner product of B with the targets.
    """
    begun = [
        target.map(_begin, source.transposed_times(weights, True), ridge).persist_pairs()
        for source, target, ridge in zip(sources, targets, ridges, strict=True)
    ]
    diagonals, residuals = ([block.pick(part) for block, _ in begun] for part in (0, 1))
    size, turn, gain = sum(size.sum() for _, size in begun), F32(0), 0.0
    directions: list[Any] = [F32(0)] * len(sources)
    solutions, fit = list(directions), directions[0]
    for step in range(steps):
        turned = [
            residual.map(_turn, diagonal, direction, turn).persist_pairs()
            for residual, diagonal, direction in zip(residuals, diagonals, directions, strict=True)
        ]
        directions = [direction for direction, _ in turned]
        moved, bend = fitted(sources, directions).map(_bend, weights).persist_pairs()
        ridged = sum(ridge * part.sum() for ridge, (_, part) in zip(ridges, turned, strict=True))
        length = _ratio(size, bend.sum() + ridged)
        gain += float(np.sum(length * size))
        fit = moved.map(add_scaled, length, fit).persist()
        solutions = [
            direction.map(add_scaled, length, solution).persist()
            for direction, solution in zip(directions, solutions, strict=True)
        ]
        if step + 1 < steps:
            weighted = moved.map(np.multiply, weights)
            descended = [
                source.transposed_times(weighted).map(_descend, *rest, length).persist_pairs()
                for source, *rest in zip(
                    sources, ridges, directions, residuals, diagonals, strict=True
                )
            ]
            residuals = [residual for residual, _ in descended]
            size, before = sum(size.sum() for _, size in descended), size
            turn = _ratio(size, before)
    return solutions, fit, gain


def column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right).astype(float)


def add_scaled(rows: np.ndarray, scale: Any, base: Any) -> np.ndarray:
    total = rows * scale
    total += base
    return total


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return (above / np.maximum(below, 1e-30)).astype(F32)


def _begin(target: np.ndarray, diagonal: np.ndarray, ridge: np.ndarray) -> tuple:
    diagonal = diagonal + ridge
    return (diagonal, target), column_dots(target, target / diagonal)


def _turn(residual: np.ndarray, diagonal: np.ndarray, direction: Any, turn: Any) -> tuple:
    direction = residual / diagonal + turn * direction
    return direction, column_dots(direction, direction)


def _bend(moved: np.ndarray, weights: np.ndarray) -> tuple:
    return moved, column_dots(moved, moved * weights)


def _descend(
    curved: np.ndarray,
    ridge: np.ndarray,
    direction: np.ndarray,
    residual: np.ndarray,
    diagonal: np.ndarray,
    length: np.ndarray,
) -> tuple:
    residual = add_scaled(add_scaled(direction, ridge, curved), -length, residual)
    return residual, column_dots(residual, residual / diagonal)


def _pattern(stripe: Stripe) -> Stripe:
    return stripe._replace(values=np.ones_like(stripe.values))


def _squared(stripe: Stripe) -> Stripe:
    return stripe._replace(values=np.square(stripe.values))


def _scale(stripe: Stripe) -> np.ndarray:
    squares = np.bincount(stripe.rows(), np.square(stripe.values, dtype=float), stripe.height)
    return reciprocal(np.sqrt(squares * (1 + FEW_FEATURES / stripe.counts().clip(1))))[:, None]


def _with_constant(logs: np.ndarray, mean: float) -> np.ndarray:
    return np.column_stack([np.ones_like(logs), logs - F32(mean)])


def _combined(features: np.ndarray, coefficients: Table) -> np.ndarray:
    return features @ coefficients.take(np.arange(features.shape[1]))
