"""Choosing the open settings of top-N models, by nDCG@10 on held-out ratings."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from dcf.data import Matrix, splits
from dcf.engine import Blocks, Stripe
from dcf.models.base import Model
from dcf.models.fitting import Fitted
from dcf.models.measures import per_user
from dcf.models.ranking import TOP, Ranker
from dcf.models.regularized import FEWEST_TO_SEARCH, VALIDATION_SALT
from dcf.models.scoring import Scorer
from dcf.solvers import search
from dcf.solvers.problem import Problem
from dcf.solvers.state import State

VALIDATION_SHARE = 0.2
MOST_USERS = 10_000  # each costs a pass over the catalogue in each trial


@dataclass(kw_only=True, eq=False, repr=False)
class TunedRanker(Ranker):
    steps: ClassVar[dict[str, float]]  # the factor by which the search moves each setting

    def interim(self, problem: Problem, state: State) -> Scorer:
        """The scorer of a state that is still in training."""
        model = replace(self)
        model.fitted_ = Fitted(problem.ratings, self.finish(problem, state), self.get_params(), {})
        return model.scorer()

    def _ndcg(self, problem: Problem, state: State, held_out: Matrix) -> Blocks:
        return per_user(self.interim(problem, state).held(), held_out, TOP).map(_first_measure)

    def validator(self, problem: Problem, held_out: Matrix) -> Any:
        def validate(state: State) -> float:
            total, count = self._ndcg(problem, state, held_out).map(_sum_and_count).sum()
            return float(total / count)

        return validate

    def choose(self, problem: Problem, given: Model) -> tuple[dict[str, Any], float | None]:
        steps = {n: s for n, s in self.steps.items() if getattr(given, n) is None}
        ratings, seed = problem.ratings, self.seed + VALIDATION_SALT
        if not steps or getattr(self, "paper", False) or len(ratings) < FEWEST_TO_SEARCH:
            return {}, None
        masks = splits.at_random(ratings, seed, 0, VALIDATION_SHARE).map(
            _of_some_users,
            ratings.by_row.blocks,
            problem.users.uniform(1, seed),
            MOST_USERS / len(ratings.rows),
        )
        train, held_out = splits.divide(ratings, masks)
        problem = problem.on(train)
        return search.choose(
            {name: getattr(self, name) for name in steps},
            steps,
            self.start(problem),
            lambda values, *where: replace(self, **values).sweep(problem, *where)[0],
            lambda state: self._ndcg(problem, state, held_out).map(_shortfall),
            figure=_shortfall,
        )


def _of_some_users(mask: np.ndarray, stripe: Stripe, draws: np.ndarray, share: float) -> np.ndarray:
    return mask & np.repeat(draws[:, 0] < share, stripe.counts())


def _first_measure(block: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return block[0][:, 0]


def _sum_and_count(values: np.ndarray) -> tuple[float, int]:
    return values.sum(), len(values)


def _shortfall(ndcg: Any) -> Any:
    return 1 - ndcg
