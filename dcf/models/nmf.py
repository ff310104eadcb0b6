"""Graph-regularized weighted non-negative factorizations (Gu, Zhou and Ding 2010)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dcf.data import Matrix
from dcf.engine import Blocks, Total
from dcf.errors import InputError
from dcf.kernels.multiplicative import FLOOR
from dcf.kernels.products import weighted_sum
from dcf.models.base import OPEN
from dcf.models.factors import NAMES, sides_of
from dcf.models.regularized import GraphModel
from dcf.solvers import conjugate, multiplicative
from dcf.solvers.penalty import Shrinkage, penalties
from dcf.solvers.problem import Graphs, Problem, Side
from dcf.solvers.state import State

EFFORT = conjugate.Effort(steps=1, non_negative=True)
START_NOISE = 0.7  # relative; less leaves the first sweeps on a plateau, and more is slow to fade
F32 = np.float32


@dataclass(kw_only=True, eq=False, repr=False)
class GWNMF(GraphModel):
    """Minimises `‖Y ⊙ (X − U Vᵀ)‖² + λ tr(Uᵀ L_U U) + μ tr(Vᵀ L_V V)` over `U, V ≥ 0` (eq. 5.11).

    With no graph this is WNMF. Unless `paper` is set, each row is also shrunk to its side's mean
    row, and graphs are scaled by degree.
    """

    name: ClassVar[str] = "gwnmf"
    patience: ClassVar[int] = 4

    solver: str | None = None

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        values = {**super().defaults(ratings, graphs), "solver": "mu" if self.paper else "cg"}
        if self.solver == "mu" and not self.paper:
            values.update(max_iter=500, tol=1e-5)
        return values

    def check(self, ratings: Matrix, graphs: Graphs) -> None:
        if not self.paper:
            return
        if self.solver != "mu":
            raise InputError("--paper uses multiplicative updates; leave out --solver cg")
        if ratings.summary.low < 0:
            raise InputError(
                f"--paper needs ratings of 0 or more, and found {ratings.summary.low:g}; "
                "without --paper the scale is shifted"
            )
        if all(graphs) and not isinstance(self, GWNMTF):
            raise InputError("the paper's GWNMF has graphs on one side only; use --model gwnmtf")

    def width(self) -> int:
        return self.rank

    def start(self, problem: Problem) -> State:
        return self._start(problem, (self.rank, self.rank))

    def _start(self, problem: Problem, ranks: tuple[int, int]) -> State:
        """Uniform on (0, 1) as published, or else rows near one that predicts the mean rating."""
        summary = problem.ratings.summary
        # Biases come from rows that move along the mean row, which works best if the mean is about
        # three deviations above zero, as on a scale of 1 to 5. Other scales are moved there.
        spread = summary.deviation or 1.0
        is_usual = summary.low >= 0 and 2 * spread <= summary.mean <= 6 * spread
        offset = 0.0 if self.paper or is_usual else min(summary.low, summary.mean - 3 * spread)
        state: State = {"offset": np.array([offset])}
        for number, (name, side) in enumerate(zip(NAMES, problem.sides, strict=True)):
            rows = side.uniform(ranks[number], 2 * self.seed + number)
            if not self.paper:
                rows = rows.map(_around, np.sqrt((summary.mean - offset) / ranks[number]))
            state[name] = rows.persist()
        return state

    def opposite(self, state: State, name: str) -> Blocks:
        """The rows that the side `name` is multiplied with to predict."""
        return state["items" if name == "users" else "users"]

    def update(self, problem: Problem, state: State, name: str) -> Blocks:
        side, other, _ = sides_of(problem, name)
        penalty = penalties(side, state[name], Shrinkage(*self.penalty_settings(name)))
        scored = name == "users" and "core" not in state  # else the pass for S has the error
        inputs = state[name], other.axis.whole(self.opposite(state, name)), penalty, scored
        if self.solver == "cg":
            return _stripes(side, state).map(conjugate.update, *inputs, EFFORT)
        return _stripes(side, state).map(multiplicative.update, *inputs, self.paper)

    def sweep(self, problem: Problem, state: State, number: int) -> tuple[State, Total]:
        state, loss = super().sweep(problem, state, number)
        return self._normalised(problem, state) if self.paper else state, loss

    def _normalised(self, problem: Problem, state: State) -> State:
        """Section 5.2: the side with the graph gets unit columns, and the other makes up for it."""
        unit, other = reversed(NAMES) if problem.items.graphs else NAMES
        lengths = Total(state[unit].map(_column_squares), then=_lengths)
        return {
            **state,
            unit: state[unit].map(np.divide, lengths).persist(),
            other: state[other].map(np.multiply, lengths).persist(),
        }


@dataclass(kw_only=True, eq=False, repr=False)
class GWNMTF(GWNMF):
    """GWNMF with `U S Vᵀ` in place of `U Vᵀ`, and `S ≥ 0` (eq. 6.25). With no graph, WNMTF.

    `U` has `rank` columns and `V` has `item_rank`. `S` takes a multiplicative step under either
    solver and, unless `paper` is set, is shrunk to the identity.
    """

    name: ClassVar[str] = "gwnmtf"

    item_rank: int = OPEN

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        values = super().defaults(ratings, graphs)
        values["item_rank"] = self.rank or values["rank"]
        return {**values, "max_iter": 1500} if self.paper else values

    def width(self) -> int:
        return max(self.rank, self.item_rank)

    def start(self, problem: Problem) -> State:
        shape = self.rank, self.item_rank
        core = np.random.default_rng(self.seed).random(shape)
        if not self.paper:  # near the identity, so that S passes on all of the factors' detail
            core = self._identity() + core * 0.1 / max(shape)
            core *= np.sqrt(core.size) / core.sum()
        return {**self._start(problem, shape), "core": core.astype(F32)}

    def _identity(self) -> np.ndarray:
        """The identity matrix, repeated along the longer side and scaled to predict as it does."""
        shape = self.rank, self.item_rank
        rows, columns = np.indices(shape) % min(shape)
        return (rows == columns) * np.sqrt(min(shape) / max(shape))

    def opposite(self, state: State, name: str) -> Blocks:
        core = state["core"].T if name == "users" else state["core"]
        return super().opposite(state, name).map(np.matmul, core)

    def embedding(self, state: State, name: str) -> Callable[[np.ndarray], np.ndarray]:
        return state["core"].__rmatmul__ if name == "users" else np.asarray

    def sweep(self, problem: Problem, state: State, number: int) -> tuple[State, Total]:
        """S, then U, then V: eq. 6.29, 6.34 and 6.39."""
        core, items = state["core"], problem.items.axis.whole(state["items"])
        terms = _stripes(problem.users, state).map(
            multiplicative.core_terms, state["users"], items, core
        )
        observed, fitted, error = terms.sum()
        ratings, (l2, per_rating, _) = problem.ratings, self.penalty_settings("users")
        strength = l2 * (len(ratings.rows) + len(ratings.columns)) / 2 + per_rating * len(ratings)
        # Left free, S would grow while U and V shrink, and their penalties would fade.
        ridge, centre = ratings.summary.deviation * strength / self.width(), self._identity()
        updated = multiplicative.update_core(
            core, observed + ridge * centre, fitted + ridge * core, self.paper
        )
        state, loss = super().sweep(problem, {**state, "core": updated}, number)
        before = Blocks.of([error + ridge * np.square(core - centre).sum()])
        return state, Total(before, *loss.terms)

    def _normalised(self, problem: Problem, state: State) -> State:
        """Section 6.2: both sides get unit columns, and S makes up for them."""
        lengths = {name: _lengths(state[name].map(_column_squares).sum()) for name in NAMES}
        rows = {name: state[name].map(np.divide, lengths[name]).persist() for name in NAMES}
        return {**state, **rows, "core": state["core"] * np.outer(*lengths.values())}

    @property
    def core(self) -> np.ndarray:
        """The matrix S."""
        return np.array(self._fitted().state["core"])


def _stripes(side: Side, state: State) -> Blocks:
    offset = float(state["offset"][0])
    return side.ratings.shifted(-offset).by_row.blocks if offset else side.stripes


def _around(uniform: np.ndarray, level: float) -> np.ndarray:
    return np.maximum(F32(level) * (1 + F32(START_NOISE) * (uniform - F32(0.5))), F32(FLOOR))


def _column_squares(rows: np.ndarray) -> np.ndarray:
    return weighted_sum(np.square(rows), np.ones(len(rows), F32))


def _lengths(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(squares).astype(F32)
