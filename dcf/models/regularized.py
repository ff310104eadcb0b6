"""The penalties and graph weights that the factorizations share, and how they are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from dcf.data import Matrix, splits
from dcf.models.base import OPEN, Model
from dcf.models.rating import RatingModel
from dcf.solvers import search
from dcf.solvers.problem import SIDES, Graphs, Problem

VALIDATION_SHARE, MOST_VALIDATION, FEWEST_TO_SEARCH = 0.1, 200_000, 500
VALIDATION_SALT = 1 << 32  # keeps the validation split apart from the user's own, at any seed
MANY_RATINGS = 5_000_000  # from here on the data supports twice the rank
# The factor by which the search moves each setting, in the order in which it takes them.
STEPS = {"l2": 1.6, "user_weight": 2.5, "item_weight": 2.5, "l2_per_rating": 1.6, "bias_l2": 1.6}


@dataclass(kw_only=True, eq=False, repr=False)
class GraphModel(RatingModel):
    """The settings that the factorizations with graphs share."""

    # How many times longer than usual the search trains. A weaker penalty always helps at first,
    # so trials that are short beside the model's convergence would choose too little.
    patience: ClassVar[int] = 1

    rank: int = OPEN
    l2: float | None = None
    l2_per_rating: float | None = None
    user_weight: float | Sequence[float] | None = None
    item_weight: float | Sequence[float] | None = None
    paper: bool = False

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        """The paper's settings, or where the search starts.

        Ratings c times as large have factors √c times as large and errors c times as large, so
        penalties on factors go with the ratings' spread.
        """
        spread = ratings.summary.spread
        weight = 1.0 if self.paper else 4 * spread
        weights = {
            f"{side}_weight": [weight] * len(g) for side, g in zip(SIDES, graphs, strict=True)
        }
        if self.paper:
            return {
                "rank": 10,
                "l2": 0.0,
                "l2_per_rating": 0.0,
                "max_iter": 1000,
                "tol": 0.0,
                **weights,
            }
        return {
            "rank": 16 if len(ratings) < MANY_RATINGS else 32,
            # With too few ratings to search, the start stands, so it has to be safe.
            "l2": (6 if len(ratings) >= FEWEST_TO_SEARCH else 15) * spread,
            "l2_per_rating": 0.04 * spread if self.l2 is None else 0.0,
            "max_iter": 50,
            "tol": 1e-4,
            **weights,
        }

    def penalty_settings(self, name: str) -> Any:
        """The first fields of a side's `Shrinkage`."""
        weights = self.user_weight if name == "users" else self.item_weight
        return self.l2, self.l2_per_rating, weights

    def searched(self, given: Model) -> list[str]:
        """The settings to choose on a validation split."""
        open_ones = [name for name in STEPS if getattr(given, name, 0) is None]
        if given.get_params()["l2"] is not None:  # a user who sets the penalty sets all of it
            open_ones = [name for name in open_ones if name.endswith("weight")]
        return [name for name in open_ones if getattr(self, name)]

    def choose(self, problem: Problem, given: Model) -> tuple[dict[str, Any], float | None]:
        names = [] if self.paper else self.searched(given)
        if not names or len(problem.ratings) < FEWEST_TO_SEARCH:
            return {}, None
        share = min(VALIDATION_SHARE, MOST_VALIDATION / len(problem.ratings))
        masks = splits.at_random(problem.ratings, self.seed + VALIDATION_SALT, 0, share)
        train, held_out = splits.divide(problem.ratings, masks)
        problem, triples = problem.on(train), held_out.triples_on(train.rows, train.columns).keep()
        # Both solvers minimise one objective, so the quicker one finds the settings for either.
        quick = replace(self, **({"solver": "cg"} if hasattr(self, "solver") else {}))  # type: ignore[arg-type]
        start = {
            (name, number): value
            for name in names
            for number, value in enumerate(np.atleast_1d(getattr(self, name)).tolist())
        }

        def settings(values: search.Values) -> dict[str, Any]:
            lists = {name: [v for key, v in values.items() if key[0] == name] for name in names}
            return {name: v if name.endswith("weight") else v[0] for name, v in lists.items()}

        best, rmse = search.choose(
            start,
            {key: STEPS[key[0]] for key in start},
            quick.start(problem),
            lambda values, *where: replace(quick, **settings(values)).sweep(problem, *where)[0],
            lambda state: self.predictor(train, state).errors(triples).map(np.square),
            patience=self.patience,
        )
        return settings(best), rmse
