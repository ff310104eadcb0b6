"""One round of SLIM's regressions, for the items of one piece of the Gram matrix.

A round finds the slopes of all of an item's candidates, takes its positive weights and the most
promising zeros as a working set, and solves on that set's own small Gram matrix. Both the slopes
and that matrix are folds over the pieces, so a task holds one of those at a time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dcf.engine import Stripe, Table
from dcf.engine.rows import batches, stacked, taken
from dcf.kernels.lasso import choose_working, descend, list_candidates, subtract_rows
from dcf.solvers.gram import Gram

FIRST_WORKING, MOST_ADDED, MOST_WORKING = 128, 192, 1536
BATCH_FLOATS = 1 << 22
# A round need only remove this share of what there is to gain: its working set is still changing.
ROUND_SHARE = 1e-4
F32 = np.float32


class Penalties(NamedTuple):
    l1: float
    l2: float
    precision: float  # an item is settled when no more than this share of its loss is left to gain
    signed: bool  # with negative ratings, any item may get a weight


class Fold(NamedTuple):
    pieces: Callable[[int], Gram]
    starts: np.ndarray

    def subtract(self, picks: Stripe, wanted: Stripe, *where: Any) -> None:
        marks = np.zeros(self.starts[-1], np.uint32)
        needed = np.diff(np.searchsorted(np.sort(picks.columns), self.starts))
        for number in np.flatnonzero(needed).tolist():
            subtract_rows(self.pieces(number), picks, wanted, *where, marks)


def _candidates(own: Gram, rows: np.ndarray, l1: float, most: int) -> Stripe:
    room = own.lengths()[rows].sum() + 1
    out = Stripe(np.zeros(len(rows) + 1, np.int64), np.empty(room, np.uint32), np.empty(room, F32))
    list_candidates(own, rows, l1, most, out)
    return out.band(0, len(rows))


def nearest(own: Gram, diagonal: Table, count: int, l1: float) -> Gram:
    """The piece with only each row's `count` candidates of the highest cosine."""
    width, parts = own.dense.shape[1], []
    lengths = np.sqrt(diagonal.take(np.arange(width)))
    for batch in batches(own.lengths(), BATCH_FLOATS):
        found = _candidates(own, np.arange(batch.start, batch.stop), l1, width)
        found = found._replace(values=found.values + F32(l1))
        cosines, keep = found.values / lengths[found.columns], np.ones(len(found.values), bool)
        for row in np.flatnonzero(found.counts() > count):
            first, stop = found.offsets[row : row + 2]
            keep[first + np.argsort(-cosines[first:stop], kind="stable")[count:]] = False
        parts.append(found.where(keep))
    return Gram(own.start, np.full(len(own.slots), -1), np.zeros((0, width), F32), stacked(parts))


def improve(
    own: Gram,
    weights: Stripe,
    status: np.ndarray,
    pieces: Callable[[int], Gram],
    starts: np.ndarray,
    diagonal: Table,
    penalties: Penalties,
) -> tuple[Stripe, np.ndarray]:
    """Better weights and, for each item, its loss before the round and whether it is settled."""
    pending, settled = np.flatnonzero(status[:, 1] == 0), np.flatnonzero(status[:, 1])
    if not len(pending):
        return weights, status
    squares, fold = diagonal.take(np.arange(starts[-1])), Fold(pieces, starts)
    status, parts = status.copy(), [taken(weights, settled)]
    for batch in batches(own.lengths()[pending], BATCH_FLOATS):
        rows = pending[batch]
        better, status[rows] = _round(own, rows, taken(weights, rows), fold, squares, penalties)
        parts.append(better)
    return taken(stacked(parts), np.argsort(np.concatenate([settled, pending]))), status


def _round(
    own: Gram,
    rows: np.ndarray,
    weights: Stripe,
    fold: Fold,
    squares: np.ndarray,
    penalties: Penalties,
) -> tuple[Stripe, np.ndarray]:
    l1, l2, precision, signed = penalties
    candidates = _candidates(own, rows, l1, -1 if signed else len(squares) // 6)
    slopes, bases = candidates.values.copy(), candidates.offsets[:-1]
    fold.subtract(weights, candidates, bases, False, slopes)

    places, chosen = np.empty(len(weights.values), np.int64), np.zeros(len(slopes), bool)
    figures = np.empty((len(rows), 2))
    sizes = FIRST_WORKING, MOST_ADDED, MOST_WORKING
    choose_working(candidates, slopes, weights, squares, l2, *sizes, places, chosen, figures)
    losses, gains = figures[:, 0] + squares[own.start + rows] / 2, figures[:, 1]
    settled = gains <= precision * losses

    values = candidates.values  # from here on, the weight of each candidate
    values[:], values[places] = 0, weights.values
    at = np.flatnonzero(chosen)
    at = at[np.repeat(~settled, np.diff(np.searchsorted(at, candidates.offsets)))]
    working = Stripe(np.searchsorted(at, candidates.offsets), candidates.columns[at], values[at])
    enough = np.maximum(0.1 * precision * losses, ROUND_SHARE * np.minimum(gains, 1e-2 * losses))
    _solve(working, slopes[at], fold, l2, enough)
    values[at] = working.values
    return candidates.where(values > 0), np.column_stack([losses, settled])


def _solve(working: Stripe, slopes: np.ndarray, fold: Fold, l2: float, enough: np.ndarray) -> None:
    """Minimise over the working sets, whose values are changed in place."""
    counts = working.counts()
    grams = np.empty(min(BATCH_FLOATS + counts.max() ** 2, (counts**2).sum()), F32)
    for batch in batches(counts**2, BATCH_FLOATS):
        part, sizes = working.band(batch.start, batch.stop), counts[batch]
        bases = np.cumsum(sizes**2) - sizes**2
        fold.subtract(part, part, bases, True, grams)
        own = slopes[working.offsets[batch.start] :]
        descend(part.offsets, bases, grams, True, l2, enough[batch], own, part.values)
