"""The item-by-item Gram matrix `AᵀA`, in pieces of bounded size that go to disk if they must."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dcf.data import Matrix, axis
from dcf.engine import Blocks, Each, Stripe, Table, current
from dcf.kernels.lasso import add_overlaps
from dcf.solvers.implicit import as_ones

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
        stripes.blocks.map(as_ones) if binary else stripes.blocks
        for stripes in (ratings.by_row, ratings.by_column)
    )
    width, high = len(ratings.columns), 1.0 if binary else ratings.summary.high
    counts = ratings.rows.whole(ratings.by_row.counts())
    room = items.map(_room, counts, width, high, floor).keep()
    total = int(room.map(np.sum).sum())
    size = min(max(total // axis.USUAL_BLOCKS, axis.SMALLEST_BLOCK), PIECE_FLOATS)
    firsts = Blocks.of(ratings.columns.starts[:-1].tolist())
    bands = items.map(_cut, room, firsts, size).flatten()
    useful = ratings.columns.whole(room.map(np.greater, 0))
    pieces = bands.map(_multiply, Each(users), ratings.rows.starts, useful)
    with nullcontext() if current().reserve(5 * total) else current().spilling():
        pieces = pieces.keep()
    return Grams(pieces, np.array([*bands.pick(0).collect(), width]), items.map(_squares).keep())


def _squares(items: Stripe) -> np.ndarray:
    return np.bincount(items.rows(), np.square(items.values), items.height).astype(F32)


def _room(items: Stripe, counts: Table, width: int, high: float, floor: float) -> np.ndarray:
    """The floats that each item's row may take: `width` if it is dense."""
    if floor < 0:
        return np.full(items.height, width)
    rows = items.rows()
    terms = np.bincount(rows, counts.take(items.columns), items.height).astype(np.int64)
    useful = high * np.bincount(rows, items.values, items.height) > floor
    return useful * np.where(terms > DENSE_SHARE * width, width, 2 * terms)


def _cut(items: Stripe, room: np.ndarray, start: int, size: int) -> Iterator[tuple]:
    cuts = np.flatnonzero(np.diff((np.cumsum(room) - room) // size)) + 1
    for first, stop in pairwise([0, *cuts.tolist(), len(room)]):
        yield start + first, items.band(first, stop), room[first:stop]


def _multiply(
    band: tuple, users: Callable[[int], Stripe], starts: np.ndarray, useful: Table
) -> Gram:
    (start, items, room), width = band, int(useful.starts[-1])
    is_dense, counts = room == width, items.counts()
    full = items.where(np.repeat(is_dense, counts))
    full = full._replace(offsets=np.append(0, full.offsets[1:][is_dense]))
    thin = _csr(items.where(np.repeat((room > 0) & ~is_dense, counts)), starts[-1])
    dense, sparse = np.zeros((full.height, width), F32), thin[:, :0] @ _csr(None, width)
    for number, (first, stop) in enumerate(pairwise(starts.tolist())):
        block = users(number)
        add_overlaps(full, block, first, dense)
        if thin.nnz:
            sparse += thin[:, first:stop] @ _csr(block, width)
    sparse.sort_indices()
    rows = Stripe(sparse.indptr.astype(np.int64), sparse.indices.astype(np.uint32), sparse.data)
    slots = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
    return Gram(start, slots, dense, rows.where(useful.take(rows.columns)))


def _csr(stripe: Stripe | None, width: int) -> Any:
    from scipy.sparse import csr_array

    if stripe is None:
        return csr_array((0, width), dtype=F32)
    arrays = stripe.values, stripe.columns.view(np.int32), stripe.offsets.astype(np.int32)
    return csr_array(arrays, (stripe.height, width))
