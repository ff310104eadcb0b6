"""The opposite side of an update: all the blocks of a factor, as a task sees them."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from dcf.engine.blocks import Blocks
from dcf.engine.expression import Mapper, Memo, Shared
from dcf.engine.planning import current
from dcf.engine.stripe import Stripe

Arrays = tuple[np.ndarray, ...]
CACHE_LINE = 64


def padded_width(columns: int) -> int:
    """The vector width for a rank: a power of two up to 16, then a multiple of 16."""
    return -(-columns // 16) * 16 if columns > 16 else 1 << max(columns - 1, 0).bit_length()


def _allocate(height: int, like: np.ndarray) -> np.ndarray:
    """Room for rows like those of `like`. Matrices get padded rows that start on a cache line."""
    if like.ndim == 1:
        return np.empty(height, like.dtype)
    width = padded_width(like.shape[1])
    room = np.empty(height * width + CACHE_LINE // 4, np.float32)
    skip = -room.ctypes.data % CACHE_LINE // 4
    return room[skip : skip + height * width].reshape(height, width)


def _fill(target: np.ndarray, source: np.ndarray) -> None:
    if source.ndim == 1 or source.shape[1] == target.shape[1]:
        target[...] = source
    else:
        target[...] = 0
        target[:, : source.shape[1]] = source


def padded(matrix: np.ndarray) -> np.ndarray:
    """A copy in the form that kernels gather from."""
    table = _allocate(len(matrix), matrix)
    _fill(table, matrix)
    return table


class Whole(Shared):
    """Gives a task all the blocks of a sequence, as a `Table`.

    A block is an array with a row per id, or a tuple of such arrays. `starts` has the position of
    each block's first row, and then the number of rows.
    """

    def __init__(self, blocks: Blocks, starts: np.ndarray) -> None:
        engine = current()
        self.blocks = blocks.keep() if engine.spills else blocks
        self.starts = starts
        self.limit = engine.table_bytes
        super().__init__(self.blocks.node)

    def prepare(self, memo: Memo, mapper: Mapper) -> "Table":
        return Table(self, {node: memo[node] for node in self.blocks.node.shared}, mapper)


class Table:
    """Rows by position: from one array if it fits the plan, else fetched block by block."""

    def __init__(self, whole: Whole, memo: Memo, mapper: Mapper) -> None:
        self._blocks, self._memo, self.starts = whole.blocks, memo, whole.starts
        first = self._arrays(0)
        self._like = tuple(array[:0].copy() for array in first)
        row_bytes = sum(_allocate(1, array).nbytes for array in first)
        self._capacity = max(whole.limit // row_bytes, 1)
        self._joined: Arrays | None = None
        if self.starts[-1] <= self._capacity:
            joined = self._joined = self._empty(int(self.starts[-1]))

            def copy_in(index: int) -> None:
                rows = slice(self.starts[index], self.starts[index + 1])
                arrays = first if index == 0 else self._arrays(index)
                for target, source in zip(joined, arrays, strict=True):
                    _fill(target[rows], source)

            list(mapper(copy_in, range(len(self._blocks))))

    @property
    def width(self) -> int:
        """The columns of the first array, before padding."""
        return int(self._like[0].shape[1])

    def _arrays(self, index: int) -> Arrays:
        block: Any = self._blocks.node.block(index, dict(self._memo))
        return block if isinstance(block, tuple) else (block,)

    def _empty(self, height: int) -> Arrays:
        return tuple(_allocate(height, like) for like in self._like)

    def lookup(self, positions: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """Arrays that hold the rows at `positions`, and where in them each of those rows is."""
        if self._joined is not None:
            return self._joined, positions
        wanted, places = _distinct(positions)
        arrays = self._empty(len(wanted))
        for index, (first, stop) in enumerate(pairwise(np.searchsorted(wanted, self.starts))):
            if first < stop:
                rows = wanted[first:stop] - self.starts[index]
                for target, source in zip(arrays, self._arrays(index), strict=True):
                    _fill(target[first:stop], source.take(rows, axis=0))
        return arrays, places

    def take(self, positions: np.ndarray) -> np.ndarray:
        """A copy of the rows at `positions`, where blocks are single arrays. No padding."""
        (array,), places = self.lookup(positions)
        rows = array.take(places, axis=0)
        return rows if rows.ndim == 1 else rows[:, : self.width]

    def tiles(self, stripe: Stripe, whole_rows: bool = False) -> Iterator[tuple[Any, ...]]:
        """Cut a stripe into tiles whose columns' rows fit in memory.

        Yields (rows, tile, *arrays): the slice of the stripe's rows that the tile covers, and the
        arrays that its columns index. A row spans several tiles, in order, unless `whole_rows`.
        """
        if self._joined is not None:
            yield slice(0, stripe.height), stripe, *self._joined
            return
        offsets, first, begin = stripe.offsets, 0, 0
        while first < stripe.height:
            end = min(begin + self._capacity, int(offsets[-1]))
            stop = int(np.searchsorted(offsets, end, side="right")) - 1  # rows that end by `end`
            if whole_rows:
                stop = max(stop, first + 1)
                end = int(offsets[stop])
            last = stop + (end > offsets[stop])
            arrays, columns = self.lookup(stripe.columns[begin:end])
            bounds = offsets[first : last + 1].clip(begin, end) - begin
            yield slice(first, last), Stripe(bounds, columns, stripe.values[begin:end]), *arrays
            del arrays
            first, begin = stop, end


class Each(Shared):
    """Gives a task a function from block numbers to blocks, to fold over them one at a time.

    With `then`, the task gets what `then` makes of that function.
    """

    def __init__(self, blocks: Blocks, then: Callable[[Any], Any] | None = None) -> None:
        self.blocks = blocks
        self.then = then
        super().__init__(blocks.node)

    def prepare(self, memo: Memo, mapper: Mapper) -> Any:
        node = self.blocks.node
        shared = {source: memo[source] for source in node.shared}

        def block(index: int) -> Any:
            return node.block(index, dict(shared))

        return self.then(block) if self.then else block


def _distinct(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, several times as fast for sorting plain integers."""
    tagged = positions.astype(np.uint64) << 32 | np.arange(len(positions), dtype=np.uint64)
    tagged.sort()
    ordered = (tagged >> 32).astype(np.uint32)
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    places = np.empty(len(ordered), np.uint32)
    places[tagged.astype(np.uint32)] = np.cumsum(is_new, dtype=np.uint32) - 1
    return ordered[is_new].astype(np.int64), places
