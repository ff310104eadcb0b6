"""Sparse linear methods (Ning and Karypis 2011)."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from dcf.data import Matrix
from dcf.engine import Blocks, Each, Stripe, Total
from dcf.engine.rows import no_entries, stacked
from dcf.models import likeness
from dcf.models.base import OPEN
from dcf.models.listing import Desk
from dcf.models.scoring import Query, Scorer, by_block, item_counts
from dcf.models.selection import TunedRanker
from dcf.models.shelves import WeightShelf
from dcf.solvers import gram, lasso
from dcf.solvers.problem import Graphs, Problem
from dcf.solvers.state import State

logger = logging.getLogger("dcf")
OUTLYING = 20  # deviations above the mean
TASK_BYTES = 20 * gram.PIECE_FLOATS + 24 * lasso.BATCH_FLOATS
FINEST = 1e-12  # the least `tol` that float32 slopes can meet
TIE_BREAK = 1e-12  # times its count is added to an item's score, so that ties go to the popular

# The Gram matrix of each run in progress, and the part of it that has the candidates.
_prepared: WeakKeyDictionary[Problem, tuple[gram.Grams, Blocks]] = WeakKeyDictionary()


@dataclass(kw_only=True, eq=False, repr=False)
class SLIM(TunedRanker):
    """Minimises `½ ‖A − A W‖² + ½ l2 ‖W‖² + l1 ‖W‖₁` over `W ≥ 0` with a zero diagonal.

    This is eq. 4 of Larraín, Parra and Soto (2015), and the scores are `A W`. `binary` takes every
    rating as 1. With `neighbours`, a column of W may use only that many items, the nearest by
    cosine. The state has the columns of W as rows.
    """

    name: ClassVar[str] = "slim"
    steps: ClassVar[dict[str, float]] = {"l2": 2.5}

    l1: float = OPEN
    l2: float = OPEN
    binary: bool = False
    neighbours: int | None = None

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        """With this `l1` one user's ordinary ratings never link two items, so W stays sparse."""
        summary = ratings.summary
        square = 1.0 if self.binary else summary.mean**2 + summary.deviation**2 or 1.0
        l1 = 1.0 if self.binary else min(max(summary.low**2, summary.high**2), 2 * square)
        return {"l1": l1, "l2": 300 * square, "neighbours": 0, "max_iter": 50, "tol": 1e-5}

    def check(self, ratings: Matrix, graphs: Graphs) -> None:
        super().check(ratings, graphs)
        summary = ratings.summary
        if not self.binary and summary.high > summary.mean + OUTLYING * summary.spread:
            logger.warning("a few huge values will decide this model; for counts, try --binary")

    def memory(self, ratings: Matrix, graphs: Graphs) -> tuple[int, int]:
        items, entries = len(ratings.columns), len(ratings)
        weights = min(items * (self.neighbours or items), 8 * entries)
        task = min(TASK_BYTES, 100 * items**2) + 32 * max(ratings.by_row.sizes) + 32 * items
        return 8 * weights + 24 * items, task

    def _grams(self, problem: Problem) -> tuple[gram.Grams, Blocks]:
        if problem not in _prepared:
            floor = -1 if self._is_signed(problem) else self.l1
            grams = gram.grams(problem.ratings, self.binary, floor)
            own = grams.pieces
            if self.neighbours:
                diagonal = problem.items.axis.whole(grams.diagonal)
                own = own.map(lasso.nearest, diagonal, self.neighbours, self.l1).keep()
            _prepared[problem] = grams, own
        return _prepared[problem]

    def _is_signed(self, problem: Problem) -> bool:
        return not self.binary and problem.ratings.summary.low < 0

    def start(self, problem: Problem) -> State:
        heights = Blocks.of(np.diff(self._grams(problem)[0].starts).tolist())
        weights, status = heights.map(no_entries).persist(), heights.map(_unsettled).persist()
        return {"weights": weights, "status": status, "l2": np.array([self.l2])}

    def sweep(self, problem: Problem, state: State, number: int) -> tuple[State, Total]:
        (pieces, starts, diagonal), own = self._grams(problem)
        status = state["status"]
        if state["l2"][0] != self.l2:  # the search has moved it
            status = status.map(len).map(_unsettled)
        precision = max(self.tol or 0, FINEST)
        penalties = lasso.Penalties(self.l1, self.l2, precision, self._is_signed(problem))
        fold = Each(pieces), starts, problem.items.axis.whole(diagonal)
        pairs = own.map(lasso.improve, state["weights"], status, *fold, penalties).persist()
        state = {"weights": pairs.pick(0), "status": pairs.pick(1), "l2": np.array([self.l2])}
        return state, Total(state["status"].map(_loss))

    def finish(self, problem: Problem, state: State) -> State:
        """From the Gram matrix's pieces to the blocks of the items' axis, which are fewer."""
        items, starts = problem.items.axis, self._grams(problem)[0].starts
        homes = Blocks.of((np.searchsorted(items.starts, starts[:-1], side="right") - 1).tolist())
        weights = state["weights"].map(_sent, homes).shuffle(len(items.blocks)).map(stacked).keep()
        sizes = np.array(weights.map(_size).collect())
        return {"weights": weights, "sizes": sizes, "counts": item_counts(problem.ratings)}

    def scorer(self) -> Scorer:
        fitted = self._fitted()
        ratings, state, items = fitted.ratings, fitted.state, fitted.ratings.columns
        seen = ratings.by_row.blocks
        histories = seen.map(Stripe.as_ones) if fitted.settings["binary"] else seen
        priors = state["counts"].map(_priors)
        shelves = state["weights"].map(WeightShelf.of, items.firsts, len(items), priors)
        size = 8 * (int(state["sizes"].sum()) + len(items) * (len(shelves) + 1))
        sizes = ratings.by_row.sizes
        return Scorer(ratings.rows, items, histories, seen, shelves, no_entries(1), 8, size, sizes)

    def newcomer(self, history: Stripe, desk: Desk) -> Stripe:
        return history.as_ones() if self._fitted().settings["binary"] else history

    def reasons(self, desk: Desk, user: int, query: Query, item: int) -> dict[str, Any]:
        history = query.features
        ((block, _),) = by_block(desk.search.column_starts, np.array([item]))
        weights = desk.search.shelves(block).weights_of(item, history.columns)
        used = weights > 0
        rating, weight = history.values[used], weights[used]
        terms = {"item": history.columns[used], "rating": rating, "weight": weight}
        return {**terms, "contribution": rating * weight}

    def likeness(self, name: str) -> Scorer:
        fitted = self._fitted()
        if name == "users":
            return super().likeness(name)
        weights, sizes = fitted.state["weights"], fitted.state["sizes"].tolist()
        return likeness.of_weights(fitted.ratings.columns, weights, sizes)

    @property
    def weights(self) -> Any:
        """W as a SciPy sparse array, with its rows and columns in the order of `items`."""
        from scipy.sparse import csc_array

        whole = stacked(list(self._fitted().state["weights"]))
        return csc_array(whole[::-1], (whole.height,) * 2)


def _unsettled(height: int) -> np.ndarray:
    return np.zeros((height, 2))


def _loss(status: np.ndarray) -> float:
    return float(status[:, 0].sum())


def _sent(weights: Stripe, home: int) -> Iterator[tuple[int, Stripe]]:
    yield home, weights


def _size(weights: Stripe) -> int:
    return len(weights.values)


def _priors(counts: np.ndarray) -> np.ndarray:
    return counts[:, 0] * np.float32(TIE_BREAK)
