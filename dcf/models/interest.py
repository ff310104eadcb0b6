"""Which items a user is likely to rate at all, which a rating predictor does not know.

    interest = the item's share of all ratings + the user's tastes · the item's tastes

Tastes are the leading singular vectors of who-rated-what less what popularity explains, found by
subspace iteration. A user's are the mean over the history, so only the items' are stored.
"""

from typing import Any, NamedTuple

import numpy as np

from dcf.data import Matrix
from dcf.engine import Blocks, Stripe, Table
from dcf.graphs.base import block_product
from dcf.kernels.hashing import uniform_rows
from dcf.kernels.products import weighted_sum
from dcf.solvers.implicit import gram_of
from dcf.solvers.state import State

TASTES, PASSES = 16, 3
DAMPING = 0.25  # an item's column is divided by this power of its count
# A taste counts as far as its strength is over this many times the weakest, which is noise.
NOISE = 1.6
# What one deviation of predicted rating is worth, as a share of the most popular item's interest.
# The first holds where there are no tastes: popularity cannot be beaten then, only disturbed.
RATING_WORTH = 0.002, 0.1
F32 = np.float32


class Mix(NamedTuple):
    """From tastes to the columns that follow the predictor's in the score's vectors."""

    centre: np.ndarray  # of the damped tastes
    gains: np.ndarray  # of each taste
    typical: float  # count of an item
    most: float
    length: float  # of the popularity column, on each side

    @classmethod
    def of(cls, state: State) -> "Mix":
        return cls(*state["taste_mix"].astype(F32), *state["taste_scales"].tolist())

    def items(self, rated: np.ndarray, tastes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        size = F32(self.length * _damped(self.most, self.typical))
        return np.hstack([rated, tastes * size, counts * F32(self.length / self.most)])

    def pulls(self, tastes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """What each item brings to the tastes of those who rated it."""
        return (tastes * _damped(counts, self.typical) ** 2 - self.centre) * self.gains

    def newcomer(self, rated: np.ndarray, items: np.ndarray) -> np.ndarray:
        """From the score's vectors of the items in a history."""
        tastes = items[:, -TASTES - 1 : -1] / F32(self.length * _damped(self.most, self.typical))
        counts = items[:, -1:] * F32(self.most / self.length)
        return self.joined(rated, self.pulls(tastes, counts).mean(axis=0, keepdims=True))

    def users(self, rated: np.ndarray, history: Stripe, pulls: Table) -> np.ndarray:
        counts = history.counts().clip(min=1).astype(F32)[:, None]
        return self.joined(rated, _summed(history, pulls) / counts)

    def joined(self, rated: np.ndarray, tastes: np.ndarray) -> np.ndarray:
        return np.hstack([rated, tastes, np.full((len(rated), 1), self.length)], dtype=F32)


def learn(ratings: Matrix, counts: Blocks, seed: int) -> State:
    """The part of a model's state that `Mix` needs. Call it inside a plan."""
    typical, most = len(ratings) / len(ratings.columns), float(max(counts.map(np.max).collect()))
    damping = counts.map(_damped, typical).keep()
    basis = ratings.columns.keys.map(_random, counts, seed).keep()
    for _ in range(PASSES):
        damped = basis.map(np.matmul, _turn(basis)[0]).map(np.multiply, damping).keep()
        centre = damped.map(_weighted, counts).sum() / len(ratings)
        centred = ratings.columns.whole(damped.map(np.subtract, centre.astype(F32)))
        users = ratings.rows.whole(ratings.by_row.blocks.map(_summed, centred).persist())
        basis = ratings.by_column.blocks.map(_summed, users).map(np.multiply, damping).keep()
    turn, strengths = _turn(basis)
    tastes = basis.map(np.matmul, turn).map(np.divide, damping).keep()
    centre = basis.map(np.multiply, damping).map(_weighted, counts).sum() @ turn / len(ratings)
    trust = (1 - (NOISE * strengths.min() / strengths) ** 2).clip(min=0)
    worth = np.interp(trust.max(), (0, 0.5), RATING_WORTH)
    length = np.sqrt((ratings.summary.deviation or 1) / worth)
    gains = trust * length * len(ratings) / most / _damped(most, typical)
    mix, scales = np.stack([centre, gains]), np.array([typical, most, length])
    return {"tastes": tastes, "taste_mix": mix, "taste_scales": scales}


def _damped(counts: Any, typical: float) -> Any:
    return (counts / typical + 1) ** -DAMPING


def _random(keys: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    return (uniform_rows(keys, TASTES, seed) - F32(0.5)) * np.sqrt(counts)


def _turn(basis: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that makes the columns orthonormal, and their lengths. Empty ones become zero."""
    squares, rotation = np.linalg.eigh(basis.map(gram_of).sum())
    floor = 1e-10 * squares.max() + 1e-6
    lengths = np.sqrt(squares.clip(min=floor))
    return (rotation / lengths * (squares > floor)).astype(F32), lengths


def _weighted(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return weighted_sum(rows, counts[:, 0])


def _summed(stripe: Stripe, table: Table) -> np.ndarray:
    return block_product(stripe._replace(values=np.broadcast_to(F32(1), len(stripe.values))), table)
