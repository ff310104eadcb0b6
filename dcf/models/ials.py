"""Factorization over all cells, with the missing ones as zeros."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dcf.data import Matrix
from dcf.engine import Blocks, Stripe
from dcf.errors import InputError
from dcf.models import likeness
from dcf.models.base import OPEN
from dcf.models.factors import FactorModel, sides_of
from dcf.models.listing import Desk
from dcf.models.scoring import Scorer
from dcf.models.selection import TunedRanker
from dcf.solvers import conjugate, implicit
from dcf.solvers.problem import Graphs, Problem
from dcf.solvers.state import State

EFFORT = conjugate.Effort(steps=2)
F32 = np.float32


@dataclass(kw_only=True, eq=False, repr=False)
class IALS(FactorModel, TunedRanker):
    """Minimises `Σ c (p − u·v)² + l2 (‖U‖² + ‖V‖²)` over every user and item.

    A rating x gives `p = x > 0` and `c = 1 + alpha |x|` (Hu, Koren and Volinsky 2008). A missing
    cell has `p = 0` and `c = 1`. With `paper`, `p = x` and `c = 1`: eq. 1 of Larraín, Parra and
    Soto (2015). `binary` takes every rating as 1.
    """

    name: ClassVar[str] = "ials"
    steps: ClassVar[dict[str, float]] = {"l2": 1.6, "alpha": 2.0}

    rank: int = OPEN
    l2: float = OPEN
    alpha: float = OPEN
    binary: bool = False
    paper: bool = False

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        if self.paper:
            return {"rank": 30, "l2": 0.01, "alpha": 0.0, "max_iter": 100, "tol": 1e-5}
        summary = ratings.summary
        size = 1.0 if self.binary else float(np.hypot(summary.mean, summary.deviation)) or 1.0
        l2 = max(len(ratings) ** 0.5 / 12, 1.0)  # the noise that it must outweigh grows like this
        return {"rank": 64, "l2": l2, "alpha": 2 / size, "max_iter": 15, "tol": 1e-4}

    def check(self, ratings: Matrix, graphs: Graphs) -> None:
        super().check(ratings, graphs)
        if self.paper and self.alpha:
            raise InputError("--paper weighs all cells alike; leave out --alpha")

    def width(self) -> int:
        return self.rank

    def start(self, problem: Problem) -> State:
        items = problem.items.uniform(self.rank, self.seed).map(_centred, problem.items.counts)
        users = problem.users.axis.filled(self.rank, 0)
        return {"users": users.persist(), "items": items.persist()}

    def update(self, problem: Problem, state: State, name: str) -> Blocks:
        side, other, other_name = sides_of(problem, name)
        stripes = side.stripes.map(Stripe.as_ones) if self.binary else side.stripes
        opposite = other.axis.whole(state[other_name]), implicit.gram(state[other_name])
        inputs = state[name], *opposite, self.l2, name == "users"
        if self.paper:
            return stripes.map(implicit.update_unweighted, *inputs)
        return stripes.map(implicit.update, *inputs, self.alpha, EFFORT)

    def finish(self, problem: Problem, state: State) -> State:
        gram = state["items"].map(implicit.gram_of).sum()
        return {**super().finish(problem, state), "gram": gram}

    def vectors(self) -> tuple[Blocks, Blocks, np.ndarray]:
        state = self._fitted().state
        return state["users"], state["items"], state["mean_users"]

    def newcomer(self, history: Stripe, desk: Desk) -> np.ndarray:
        fitted = self._fitted()
        settings, factors = fitted.settings, desk.search.vectors(history.columns)
        values = (history.as_ones() if settings["binary"] else history).values
        gram, pull = implicit.ridged(fitted.state["gram"], settings["l2"]), values @ factors
        if not settings["paper"]:
            terms = conjugate.AllCells(gram, settings["alpha"]).normal_equations(factors, values)
            gram, pull = gram + terms[:-1, :-1], terms[-1, :-1]
        return np.linalg.solve(gram, pull).astype(F32)[None]

    def likeness(self, name: str) -> Scorer:
        fitted = self._fitted()
        return likeness.of_vectors(fitted.ratings, name, fitted.state[name], self.settings["rank"])


def _centred(uniform: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Popular items end with long vectors, so they start with them."""
    return (uniform - F32(0.5)) * (F32(0.1) * counts[:, None] ** F32(0.5))
