"""The item-by-item Gram matrix `AᵀA`, in pieces of bounded size that go to disk if they must."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dcf.data import Matrix, axis
from dcf.engine import Blocks, Each, Stripe, Table, current
from dcf.engine.rows import batches, no_entries
from dcf.kernels.lasso import add_overlaps

PIECE_FLOATS = 1 << 22
DENSE_SHARE = 1 / 8  # a row that may be fuller than this is quicker to use with its zeros
F32 = np.float32


class Gram(NamedTuple):
    """Consecutive rows from `start`. A row is `dense[slot]`, or in `sparse` if its slot is -1."""

    start: int
    slots: np.ndarray
    dense: np.ndarray
    sparse: Stripe

    def lengths(self) -> np.ndarray:
        return np.where(self.slots < 0, self.sparse.counts(), self.dense.shape[1])


class Grams(NamedTuple):
    pieces: Blocks
    starts: np.ndarray
    diagonal: Blocks  # by the blocks of the items' axis


def grams(ratings: Matrix, binary: bool, floor: float) -> Grams:
    """Items that cannot reach `floor` with any other may be left out, unless it is negative."""
    users, items = (
        stripes.blocks.map(Stripe.as_ones) if binary else stripes.blocks
        for stripes in (ratings.by_row, ratings.by_column)
    )
    width, high = len(ratings.columns), 1.0 if binary else ratings.summary.high
    counts = ratings.rows.whole(ratings.by_row.counts())
    room = items.map(_room, counts, width, high, floor).keep()
    total = int(room.map(np.sum).sum())
    size = min(max(total // axis.USUAL_BLOCKS, axis.SMALLEST_BLOCK), PIECE_FLOATS)
    bands = items.map(_cut, room, ratings.columns.firsts, size).flatten()
    useful = ratings.columns.whole(room.map(np.greater, 0))
    pieces = bands.map(_multiply, Each(users), ratings.rows.starts, useful)
    with nullcontext() if current().reserve(5 * total) else current().spilling():
        pieces = pieces.keep()
    return Grams(pieces, np.array([*bands.pick(0).collect(), width]), items.map(_squares).keep())


def _squares(items: Stripe) -> np.ndarray:
    return items.squares().astype(F32)


def _room(items: Stripe, counts: Table, width: int, high: float, floor: float) -> np.ndarray:
    """The floats that each item's row may take: `width` if it is dense."""
    if floor < 0:
        return np.full(items.height, width)
    rows = items.rows()
    terms = np.bincount(rows, counts.take(items.columns), items.height).astype(np.int64)
    useful = high * np.bincount(rows, items.values, items.height) > floor
    return useful * np.where(terms > DENSE_SHARE * width, width, 2 * terms)


def _cut(items: Stripe, room: np.ndarray, start: int, size: int) -> Iterator[tuple]:
    for rows in batches(room, size):
        yield start + rows.start, items.band(rows.start, rows.stop), room[rows]


def _multiply(
    band: tuple, users: Callable[[int], Stripe], starts: np.ndarray, useful: Table
) -> Gram:
    (start, items, room), width = band, int(useful.starts[-1])
    is_dense, counts = room == width, items.counts()
    full = items.where(np.repeat(is_dense, counts))
    full = full._replace(offsets=np.append(0, full.offsets[1:][is_dense]))
    thin = items.where(np.repeat((room > 0) & ~is_dense, counts)).to_scipy(starts[-1])
    dense, sparse = np.zeros((full.height, width), F32), no_entries(len(room)).to_scipy(width)
    for number, (first, stop) in enumerate(pairwise(starts.tolist())):
        block = users(number)
        add_overlaps(full, block, first, dense)
        if thin.nnz:
            sparse += thin[:, first:stop] @ block.to_scipy(width)
    sparse.sort_indices()
    rows = Stripe.from_scipy(sparse)
    slots = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
    return Gram(start, slots, dense, rows.where(useful.take(rows.columns)))
