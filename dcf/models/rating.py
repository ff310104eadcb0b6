"""Models that predict ratings: `predict` and `evaluate`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcf import progress
from dcf.data import Matrix, Ratings
from dcf.data.ratings import Columns
from dcf.engine import Blocks, Stripe, padded_width
from dcf.errors import InputError
from dcf.models import interest, likeness
from dcf.models.base import MODELS, with_targets
from dcf.models.factors import NAMES, FactorModel
from dcf.models.listing import Desk
from dcf.models.prediction import (
    BATCH_ROWS,
    ROW_BYTES,
    Pairs,
    Predictor,
    count_unknown,
    deliver,
    opened,
    rated_triples,
)
from dcf.models.ranking import Ranker
from dcf.models.scoring import Query, Scorer
from dcf.solvers.problem import Problem
from dcf.solvers.state import State
from dcf.tables import Scan
from dcf.tables.arrays import from_strings

logger = logging.getLogger("dcf")
NOISE_SHARE = 0.6  # of the ratings' variance, that a model typically leaves unexplained
SPREAD_USERS, SPREAD_RANK = 10_000, 64


@dataclass(kw_only=True, eq=False, repr=False)
class RatingModel(FactorModel, Ranker):
    """`prediction = clip(offset + user vector · item vector)`, with `offset` in the state.

    The best predicted items are mostly obscure ones, so the score of a recommendation adds the
    user's interest in the item (`dcf.models.interest`) to that inner product.
    """

    def embedding(self, state: State, name: str) -> Callable[[np.ndarray], np.ndarray]:
        """The function from a side's rows to its vectors in that formula."""
        return np.asarray

    def predictor(self, ratings: Matrix, state: State) -> Predictor:
        vectors, fallbacks = {}, []
        for name, axis in zip(NAMES, (ratings.rows, ratings.columns), strict=True):
            mean = state.get(f"mean_{name}")
            if mean is None:  # training is still under way
                mean = state[name].map(np.sum, 0).sum()[None] / np.float32(len(axis))
            embed = self.embedding(state, name)
            vectors[name] = state[name].map(embed)
            fallbacks.append(embed(mean))
        scale = ratings.summary.low, ratings.summary.high
        return Predictor(
            ratings.rows, ratings.columns, vectors["users"], vectors["items"],
            np.vstack(fallbacks), float(state["offset"][0]), scale,
        )  # fmt: skip

    def validator(self, problem: Problem, held_out: Matrix) -> Any:
        triples = held_out.triples_on(problem.users.axis, problem.items.axis).keep()

        def validate(state: State) -> float:
            errors = self.predictor(problem.ratings, state).errors(triples)
            return _scores(*errors.map(_error_sums).sum())["rmse"]

        return validate

    def complete(self) -> None:
        self._complete_baseline()
        self._complete_interest()

    def _complete_interest(self) -> None:
        super().complete()
        ratings, state = self._fitted().ratings, self._fitted().state
        if "tastes" not in state:
            size = 4 * interest.TASTES * (len(ratings.rows) + 2 * len(ratings.columns))
            with self.planned("learning interest", state=2 * size):
                state.update(interest.learn(ratings, state["counts"], self.settings["seed"]))

    def _complete_baseline(self) -> None:
        """Train the bias baseline that `evaluate` shows beside the model."""
        fitted = self._fitted()
        if "baseline_users" not in fitted.state and self.name != "bias":
            with progress.quiet():
                baseline = MODELS["bias"]().fit(Ratings(fitted.ratings)).fitted_.state
            fitted.state.update({f"baseline_{name}": value for name, value in baseline.items()})

    def _planned(self, job: str, source: Ratings | Scan) -> Any:
        rows = len(source) if isinstance(source, Ratings) else source.rows
        gathered = 2 * 4 * padded_width(self.resolved().width() + 1)
        task = min(rows, BATCH_ROWS) * (ROW_BYTES + gathered)
        return self.planned(job, state=ROW_BYTES * rows, task=task)

    def _predictors(self, baseline: bool = False) -> list[Predictor]:
        fitted = self._fitted()
        ratings = fitted.ratings.with_axes_held()
        predictors = [self.resolved().predictor(ratings, fitted.state)]
        if baseline:
            state = {
                name: fitted.state.get(f"baseline_{name}", v) for name, v in fitted.state.items()
            }
            predictors.append(MODELS["bias"]().predictor(ratings, state))  # type: ignore[attr-defined]
        return predictors

    def prediction_columns(self, predictor: Predictor, triples: Blocks) -> dict[str, Blocks]:
        """What `predict` gives for each pair."""
        return {"prediction": predictor(triples)}

    def predict(
        self,
        pairs: Any,
        *,
        columns: Columns = None,
        flag_unknown: bool = False,
        output: Any = None,
        overwrite: bool = False,
    ) -> Any:
        """A frame of user, item and prediction, with a row for each pair in order.

        An unknown user or item is predicted as an average one. `attrs["unknown"]` counts such rows.

        Args:
            flag_unknown: add the columns `unknown_user` and `unknown_item`.
            output: write a `.csv` or `.parquet` file instead, and return the number of rows.
        """
        source = opened(pairs, "pairs", columns=columns)
        with self._planned("predicting", source):
            (predictor,) = self._predictors()
            parsed = Pairs(source, predictor.users, predictor.items)
            results = parsed.tables(
                self.prediction_columns(predictor, parsed.triples), flag_unknown
            )
            if count := count_unknown(parsed.triples)["unknown"]:
                logger.info(f"{count:,} rows have an unknown user or item, taken as an average one")
            frame = deliver(results, output, overwrite, lazily=hasattr(pairs, "to_delayed"))
        if hasattr(frame, "attrs"):
            frame.attrs["unknown"] = count
            if hasattr(pairs, "iloc") and not any(pairs.index.names):  # pandas aligns rows by it
                frame.index = pairs.index
        return frame

    def evaluate(
        self,
        test: Any,
        *,
        top: int | None = None,
        columns: Columns = None,
        missing: str | float | None = None,
    ) -> dict[str, Any]:
        """MAE and RMSE over every test row, beside the bias baseline; with `top`, ranking too."""
        how: dict[str, Any] = {"columns": columns, "missing": missing}
        source = opened(test, "ratings", **how)
        ranking = {} if top is None else self._ranking_scores(test, top, **how)
        if not source.has_values and not self._fitted().ratings.summary.is_binary:
            if ranking:
                return self._checked_scores(ranking)
            raise InputError(
                "the test data has no rating column; name it with --columns, or use --top"
            )
        self._complete_baseline()
        with self._planned("evaluating", source):
            model, baseline = self._predictors(baseline=True)
            triples = rated_triples(source, model.users, model.items)
            own, base = (p.errors(triples).map(_error_sums).sum() for p in (model, baseline))
            counts = count_unknown(triples)
        if not own[0]:
            raise InputError("the test data has no ratings")
        return self._checked_scores(
            {**ranking, **_scores(*own), **counts, "baseline": _scores(*base)}
        )

    def _plain_predictor(self) -> Predictor:
        fitted = self._fitted()
        return self._cached(
            "predictor", lambda: self.resolved().predictor(fitted.ratings, fitted.state)
        )

    def vectors(self) -> tuple[Blocks, Blocks, np.ndarray]:
        self._complete_interest()
        ratings, state = self._fitted().ratings, self._fitted().state
        predictor, mix = self._plain_predictor(), interest.Mix.of(state)
        tastes = state["tastes"], state["counts"]
        pulls = ratings.columns.whole(tastes[0].map(mix.pulls, tastes[1]))
        return (
            predictor.user_vectors.map(mix.users, ratings.by_row.blocks, pulls),
            predictor.item_vectors.map(mix.items, *tastes),
            mix.joined(predictor.fallbacks[:1], np.zeros((1, interest.TASTES))),
        )

    def newcomer(self, history: Stripe, desk: Desk) -> np.ndarray:
        """The likeliest vector, if users' vectors are normal with the spread of the known ones."""
        fitted, predictor = self._fitted(), self._plain_predictor()
        mean, items = predictor.fallbacks[0], desk.search.vectors(history.columns)
        spread = self._cached("spread", lambda: _spread(desk.search.queries(0).features, mean))
        design = items[:, : len(mean)] @ spread
        misses = history.values - predictor.offset - items[:, : len(mean)] @ mean
        noise = NOISE_SHARE * (fitted.ratings.summary.deviation or 1) ** 2
        move = np.linalg.solve(design.T @ design + noise * np.eye(design.shape[1]), misses @ design)
        return interest.Mix.of(fitted.state).newcomer((mean + spread @ move)[None], items)

    def reasons(self, desk: Desk, user: int, query: Query, item: int) -> dict[str, Any]:
        terms = super().reasons(desk, user, query, item)["contribution"]
        parts = np.add.reduceat(terms, len(terms) - np.array([len(terms), interest.TASTES + 1, 1]))
        names = ["predicted rating", "rated by similar users", "popularity"]
        return {"part": from_strings(names), "contribution": parts}

    def likeness(self, name: str) -> Scorer:
        """The cosine of factors, less their mean. Biases alone say too little."""
        fitted = self._fitted()
        mean = fitted.state[f"mean_{name}"]
        if mean.shape[1] < 2:
            return super().likeness(name)
        centred = fitted.state[name].map(np.subtract, mean)
        return likeness.of_vectors(fitted.ratings, name, centred, mean.shape[1])

    def formula(self) -> dict[str, Any]:
        predictor = self._plain_predictor()
        return {
            **super().formula(),
            "prediction": "clip(offset + user[:rating_width] · item[:rating_width], *scale)",
            "rating_width": predictor.fallbacks.shape[1],
            "offset": predictor.offset,
            "scale": list(predictor.scale),
        }

    def score(self, test: Any, y: Any = None) -> float:
        """Minus the RMSE, for scikit-learn, where more is better."""
        return -float(self.evaluate(with_targets(test, y))["rmse"])


def _spread(users: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """A narrow square root of the covariance of some users' vectors."""
    sample = users[:: len(users) // SPREAD_USERS + 1, : len(mean)] - mean
    variances, directions = np.linalg.eigh(sample.T.astype(float) @ sample / len(sample))
    return (directions * np.sqrt(variances.clip(min=0)))[:, -SPREAD_RANK:]


def _error_sums(errors: np.ndarray) -> tuple[int, float, float]:
    return len(errors), np.abs(errors).sum(dtype=float), np.square(errors, dtype=float).sum()


def _scores(count: int, absolute: float, squared: float) -> dict[str, float]:
    return {"mae": float(absolute / count), "rmse": float(np.sqrt(squared / count))}
