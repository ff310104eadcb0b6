"""The baseline for recommendations."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dcf.data import Matrix
from dcf.engine import Blocks, Stripe, Total
from dcf.models.listing import Desk
from dcf.models.ranking import Ranker
from dcf.models.scoring import item_counts, popularity
from dcf.solvers.problem import Graphs, Problem
from dcf.solvers.state import State


@dataclass(kw_only=True, eq=False, repr=False)
class Popular(Ranker):
    """An item's score is the number of users who rated it."""

    name: ClassVar[str] = "popular"

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        return {"max_iter": 1, "tol": 0.0}

    def memory(self, ratings: Matrix, graphs: Graphs) -> tuple[int, int]:
        return 4 * len(ratings.columns), 24 * max(ratings.by_row.sizes)

    def start(self, problem: Problem) -> State:
        return {"counts": item_counts(problem.ratings)}

    def sweep(self, problem: Problem, state: State, number: int) -> tuple[State, Total]:
        return state, Total(Blocks.of([0.0]))

    def vectors(self) -> tuple[Blocks, Blocks, np.ndarray]:
        fitted = self._fitted()
        scorer = popularity(fitted.ratings, fitted.state["counts"])
        return scorer.features, fitted.state["counts"], scorer.fallback

    def newcomer(self, history: Stripe, desk: Desk) -> np.ndarray:
        return desk.scorer.fallback
