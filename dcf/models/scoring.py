"""The exact best columns for some rows: the one search behind every list that dcf gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dcf.data import Axis, Matrix
from dcf.engine import Blocks, Each, Stripe, plan
from dcf.engine.rows import no_entries, stacked, taken
from dcf.kernels.topk import empty_heaps
from dcf.models.shelves import VectorShelf

BAND_ROWS = 1 << 18  # of results that a task holds at once
RESULT_BYTES = 120  # that each of them takes on its way
Fetch = Callable[[int], Any]  # from a block's number to the block


def by_block(starts: np.ndarray, positions: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each block that has some of the positions, with their indices. Block -1 has the negative."""
    numbers = np.searchsorted(starts, positions, side="right") - 1
    order = np.argsort(numbers, kind="stable")
    cuts = [0, *(np.flatnonzero(np.diff(numbers[order])) + 1).tolist(), len(order)]
    for first, stop in zip(cuts, cuts[1:] if len(order) else (), strict=False):
        yield int(numbers[order[first]]), order[first:stop]


class Query(NamedTuple):
    """Some rows to rank the columns for."""

    features: Any  # what a shelf scores: an array of vectors, or a stripe of histories
    seen: Stripe  # the columns to leave out


class Lists(NamedTuple):
    """A row of columns for each row of a query, best first. Position -1 fills a short one."""

    scores: np.ndarray
    positions: np.ndarray


class Search(NamedTuple):
    """A `Scorer` as one task sees it."""

    queries: Fetch
    shelves: Fetch
    row_starts: np.ndarray
    column_starts: np.ndarray
    fallback: Any

    def query(self, positions: np.ndarray) -> Query:
        """The rows at `positions`, of which -1 stands for an unknown one."""
        parts, places = [], []
        for number, members in by_block(self.row_starts, positions):
            block = self.queries(number) if number >= 0 else (self.fallback, no_entries(1))
            rows = positions[members] - (self.row_starts[number] if number >= 0 else -1)
            parts.append([taken(half, rows) for half in block])
            places.append(members)
        if len(parts) == 1:
            return Query(*parts[0])
        order = np.argsort(np.concatenate(places))
        return Query(*(taken(stacked(halves), order) for halves in zip(*parts, strict=True)))

    def best(self, query: Query, top: int, allowed: np.ndarray | None = None) -> Lists:
        """Of equal scores the lower position wins. `allowed` is a mask of the columns."""
        heaps = empty_heaps(query.seen.height, min(top, self.column_starts[-1]))
        for number in range(len(self.column_starts) - 1):
            self.shelves(number).offer(*query, allowed, heaps)
        order = np.lexsort((heaps[1], -heaps[0]))
        return Lists(*(np.take_along_axis(heap, order, axis=1) for heap in heaps))

    def scores(self, query: Query, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The scores of pairs whose `rows` ascend. An unknown column has the lowest."""
        scores = np.full(len(rows), -np.inf, np.float32)
        for number, pairs in by_block(self.column_starts, columns):
            if number >= 0:
                shelf = self.shelves(number)
                scores[pairs] = shelf.scores(query.features, rows[pairs], columns[pairs])
        return scores

    def vectors(self, columns: np.ndarray) -> np.ndarray:
        """The vectors of ascending columns."""
        blocks = by_block(self.column_starts, columns)
        return np.concatenate([self.shelves(n).vectors(columns[at]) for n, at in blocks])


def bands(height: int, top: int) -> Iterator[slice]:
    step = max(BAND_ROWS // max(top, 8), 1)
    return (slice(first, min(first + step, height)) for first in range(0, height, step))


@dataclass(frozen=True, eq=False)
class Scorer:
    """How a model scores every column for every row."""

    rows: Axis
    columns: Axis
    features: Blocks
    seen: Blocks
    shelves: Blocks
    fallback: Any  # the features of one unknown row
    row_bytes: int  # of a row's features, roughly
    shelf_bytes: int  # of all shelves
    sizes: Sequence[int]  # the entries in each block of `seen`

    @classmethod
    def of_vectors(
        cls, ratings: Matrix, users: Blocks, items: Blocks, fallback: np.ndarray
    ) -> "Scorer":
        shelves, size = items.map(VectorShelf.of, ratings.columns.firsts), fallback.nbytes
        axes = ratings.rows, ratings.columns
        seen, shelf_bytes = ratings.by_row.blocks, (size + 8) * len(ratings.columns)
        return cls(*axes, users, seen, shelves, fallback, size, shelf_bytes, ratings.by_row.sizes)

    def planned(self, job: str, results: int, task: int = 0) -> Any:
        """The plan for a job that keeps so many `results`, and needs `task` bytes besides."""
        shelf = 4 * self.shelf_bytes * self.columns.tallest // len(self.columns)
        band = RESULT_BYTES * BAND_ROWS
        task += 3 * self.row_bytes * self.rows.tallest + 24 * max(self.sizes) + shelf + band
        return plan(job, state=2 * self.shelf_bytes + 40 * results, task=task)

    def held(self) -> "Scorer":
        shelves = self.shelves.hold(self.shelf_bytes)
        return replace(self, columns=self.columns.held(), shelves=shelves)

    def arguments(self) -> tuple[Any, ...]:
        """What to give `Blocks.map` for a task to make a `Search` of."""
        queries = self.features.map(Query, self.seen)
        return (
            Each(queries), Each(self.shelves), self.rows.starts, self.columns.starts, self.fallback
        )  # fmt: skip


def popularity(ratings: Matrix, counts: Blocks) -> Scorer:
    """Every user scores an item by its count, given as blocks of one column."""
    return Scorer.of_vectors(
        ratings, ratings.rows.filled(1, 1), counts, np.ones((1, 1), np.float32)
    )


def item_counts(ratings: Matrix) -> Blocks:
    return ratings.by_column.counts().map(_column).keep()


def _column(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.float32)[:, None]
