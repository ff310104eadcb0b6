"""Matrix factorization with biases, and the baseline that has only the biases."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from dcf.data import Matrix
from dcf.engine import Blocks, Stripe, Table
from dcf.kernels.products import add_residuals
from dcf.models.factors import sides_of
from dcf.models.rating import RatingModel
from dcf.models.regularized import GraphModel
from dcf.solvers import conjugate
from dcf.solvers.penalty import Penalty, Shrinkage, penalties
from dcf.solvers.problem import Graphs, Problem
from dcf.solvers.state import State

BIAS_L2 = 4.0
EFFORT = conjugate.Effort(steps=1, relaxation=1.3)
START_SIZE = 0.35  # the width of the uniform start, on a scale whose spread is 1
F32 = np.float32


@dataclass(kw_only=True, eq=False, repr=False)
class MF(GraphModel):
    """Minimises `Σ (x − mean − b_u − b_i − u·v)²` plus penalties; graphs act on biases too.

    Factors shrink to zero, and biases to their side's mean. The last column of the factors is the
    bias. With `paper` this is PMF: no mean, no biases and one plain ridge, `l2`, of 1 unless given.
    """

    name: ClassVar[str] = "mf"

    bias_l2: float | None = None

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        values = {**super().defaults(ratings, graphs), "bias_l2": BIAS_L2}
        return {**values, "l2": 1.0} if self.paper else values

    def width(self) -> int:
        return self.rank + (not self.paper)

    def start(self, problem: Problem) -> State:
        summary = problem.ratings.summary
        size = START_SIZE * np.sqrt(summary.deviation)
        if self.paper:
            items = problem.items.uniform(self.rank, self.seed)
            return _start(problem, self.rank, items, 0.0)
        items = problem.items.uniform(self.rank + 1, self.seed).map(_centred, size)
        return _start(problem, self.rank + 1, items, summary.mean)

    def update(self, problem: Problem, state: State, name: str) -> Blocks:
        bias = None if self.paper else self.bias_l2
        # Biases grow with the ratings' scale and factors with its root, so one weight suits both.
        shrinkage = Shrinkage(*self.penalty_settings(name))._replace(
            to_mean=False, bias=bias, bias_share=1 / problem.ratings.summary.spread
        )
        side, other, other_name = sides_of(problem, name)
        opposite = state[other_name]
        table = other.axis.whole(
            opposite if self.paper else opposite.map(conjugate.with_bias_apart)
        )
        inputs = state[name], table, penalties(side, state[name], shrinkage), name == "users"
        return side.stripes.map(conjugate.update, *inputs, EFFORT, float(state["offset"][0]))

    def embedding(self, state: State, name: str) -> Callable[[np.ndarray], np.ndarray]:
        return np.asarray if self.paper else partial(with_unit, name)


@dataclass(kw_only=True, eq=False, repr=False)
class Bias(RatingModel):
    """The baseline `mean + b_u + b_i`, with biases shrunk to their side's mean."""

    name: ClassVar[str] = "bias"

    bias_l2: float | None = None

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        return {"bias_l2": BIAS_L2, "max_iter": 4, "tol": 0.0}

    def width(self) -> int:
        return 1

    def start(self, problem: Problem) -> State:
        items = problem.items.axis.filled(1, 0)
        return _start(problem, 1, items, problem.ratings.summary.mean)

    def update(self, problem: Problem, state: State, name: str) -> Blocks:
        side, other, other_name = sides_of(problem, name)
        penalty = penalties(side, state[name], Shrinkage(to_mean=False, bias=self.bias_l2))
        inputs = state[name], other.axis.whole(state[other_name]), penalty, name == "users"
        return side.stripes.map(_solve_biases, *inputs, float(state["offset"][0]))

    def embedding(self, state: State, name: str) -> Callable[[np.ndarray], np.ndarray]:
        return partial(with_unit, name)


def _start(problem: Problem, width: int, items: Blocks, offset: float) -> State:
    """Users start at zero: they are updated first, and noise in them would only linger."""
    users = problem.users.axis.filled(width, 0)
    return {"users": users.persist(), "items": items.persist(), "offset": np.array([offset])}


def _solve_biases(
    stripe: Stripe, own: np.ndarray, other: Table, penalty: Penalty, scored: bool, offset: float
) -> tuple[np.ndarray, float]:
    """The exact biases given the other side's, and this side's part of the loss before."""
    sums = np.zeros((len(own), 2))
    for rows, tile, table in other.tiles(stripe):
        add_residuals(*tile, table, offset, sums[rows])
    (total, squares), counts, bias = sums.T, stripe.counts(), own[:, 0].astype(float)
    strength, centre = penalty.bias_strength, penalty.centre[0, 0]
    loss = strength * bias * (bias - centre) + scored * (
        squares + bias * (counts * bias - 2 * total)
    )
    solved = (total + strength * centre) / np.maximum(counts + strength, 1e-30)
    return solved.astype(F32)[:, None], float(loss.sum())


def _centred(uniform: np.ndarray, size: float) -> np.ndarray:
    rows = (uniform - F32(0.5)) * F32(size)
    rows[:, -1] = 0
    return rows


def with_unit(name: str, rows: np.ndarray) -> np.ndarray:
    """`[u, b_u, 1]` and `[v, 1, b_i]`, whose inner product has both biases."""
    return np.insert(rows, rows.shape[1] - (name == "items"), 1, axis=1)
