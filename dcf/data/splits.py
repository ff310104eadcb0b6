"""Which ratings to hold out. The choice depends on the seed and the ids, never on their order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dcf.data.matrix import Matrix
from dcf.engine import Blocks, Stripe, Table
from dcf.errors import InputError
from dcf.kernels.hashing import uniform_entries, uniform_rows


def _draws(matrix: Matrix, seed: int) -> Blocks:
    def draw(stripe: Stripe, row_keys: np.ndarray, column_keys: Table) -> np.ndarray:
        (keys,), columns = column_keys.lookup(stripe.columns)
        return uniform_entries(stripe.offsets, columns, row_keys, keys, seed)

    columns = matrix.columns
    return matrix.by_row.blocks.map(draw, matrix.rows.keys, columns.whole(columns.keys))


def at_random(matrix: Matrix, seed: int, low: float, high: float) -> Blocks:
    """Masks of the entries whose uniform draw is in [low, high). Adjoining ranges make folds."""
    return _draws(matrix, seed).map(lambda draws: (low <= draws) & (draws < high))


def per_user(matrix: Matrix, seed: int, count: int, low: float = 0, high: float = 1) -> Blocks:
    """Masks of `count` entries of each user whose own draw is in [low, high) and who has more."""

    def choose(stripe: Stripe, draws: np.ndarray, keys: np.ndarray) -> np.ndarray:
        rows = stripe.rows()
        places = np.empty(len(rows), np.int64)
        places[np.lexsort((draws, rows))] = np.arange(len(rows)) - stripe.offsets[rows]
        own = uniform_rows(keys, 1, ~seed)[:, 0].clip(max=np.nextafter(np.float32(1), 0))
        tested = (low <= own) & (own < high) & (stripe.counts() > count)
        return tested[rows] & (places < count)

    return matrix.by_row.blocks.map(choose, _draws(matrix, seed), matrix.rows.keys)


def latest(matrix: Matrix, share: float) -> Blocks:
    """Masks of the newest entries: at most `share` of all, with equal times kept together."""
    if matrix.times is None:
        raise InputError("a split by time needs a time column; name it with --columns")
    spans = matrix.times.map(lambda times: [times.min(), times.max()] if len(times) else [])
    ends = [int(time) for span in spans.collect() for time in span]
    low, high = min(ends), max(ends)
    while low < high:  # find the earliest cut with at most `share` after it, 256 candidates a pass
        cuts = np.unique([low + (high - low) * step // 256 for step in range(256)])
        after = matrix.times.map(_count_after(cuts)).sum()
        too_early = int((after > share * len(matrix)).sum())
        low = int(cuts[too_early - 1]) + 1 if too_early else low
        high = int(cuts[too_early]) if too_early < len(cuts) else high
    return matrix.times.map(np.greater, low)


def _count_after(cuts: np.ndarray) -> Callable[[np.ndarray], Any]:
    return lambda times: len(times) - np.searchsorted(np.sort(times), cuts, side="right")


def divide(matrix: Matrix, held_out: Blocks) -> tuple[Matrix, Matrix]:
    """The entries that the masks leave, and those that they mark, on the same axes."""
    held_out = held_out.keep()
    return matrix.where(held_out.map(np.logical_not)), matrix.where(held_out)
