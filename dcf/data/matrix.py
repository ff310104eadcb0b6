"""A sparse matrix over two axes, kept by row and by column so that every update only gathers."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dcf.data.axis import LARGEST_BLOCK, Axis
from dcf.engine import Blocks, Stripe, Table, plan
from dcf.errors import InputError
from dcf.kernels.hashing import summarise
from dcf.kernels.sorting import blocks_of, cell_order, group, keep_latest, offsets_of, pick, put
from dcf.store import Record

NO_TIMES = np.zeros(0, np.int64)
# Bytes per entry while a matrix is built: in all, and in the task that sorts one block.
BUILD_BYTES, SORT_BYTES = 44, 64


class Triples(NamedTuple):
    """Entries in any order, by position."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    times: np.ndarray = NO_TIMES


class Summary(NamedTuple):
    entries: int
    mean: float
    deviation: float
    low: float
    high: float
    digest: int

    @property
    def spread(self) -> float:
        """The deviation, or a positive stand-in where all values are about equal."""
        return max(self.deviation, 1e-3 * abs(self.mean)) or 1.0

    @property
    def is_binary(self) -> bool:
        return self.low == self.high == 1


def building(job: str, entries: int, largest: int = LARGEST_BLOCK) -> Any:
    """The plan for sorting `entries` into blocks of at most `largest`."""
    return plan(job, state=BUILD_BYTES * entries, task=SORT_BYTES * min(largest, entries))


@dataclass(frozen=True, eq=False)
class Stripes:
    """One orientation of a matrix."""

    blocks: Blocks  # of Stripe
    sizes: list[int]  # entries in each block
    longest: int  # entries in the longest row

    @classmethod
    def measured(cls, blocks: Blocks) -> "Stripes":
        shapes = blocks.map(lambda stripe: (len(stripe.columns), stripe.counts().max())).collect()
        return cls(blocks, [size for size, _ in shapes], int(max(row for _, row in shapes)))

    def counts(self) -> Blocks:
        return self.blocks.map(Stripe.counts)

    def write(self, part: tuple[str, str]) -> dict[str, Any]:
        self.blocks.map(Stripe._asdict).write(part)
        return {"sizes": self.sizes, "longest": self.longest}

    @classmethod
    def read(cls, part: tuple[str, str], saved: dict[str, Any]) -> "Stripes":
        arrays = Blocks.read(part, len(saved["sizes"]), Stripe._fields)
        return cls(arrays.map(Stripe._make), **saved)


@dataclass(frozen=True, eq=False)
class Matrix:
    rows: Axis
    columns: Axis
    by_row: Stripes
    times: Blocks | None = None  # of each entry of `by_row`

    @classmethod
    def from_triples(cls, triples: Blocks, rows: Axis, columns: Axis, timed: bool) -> "Matrix":
        """Sort blocks of `Triples` into stripes. Of repeated pairs the latest is kept."""
        pieces = triples.map(_cut_by_row, rows.starts).shuffle(len(rows.blocks))
        del triples  # its work files can go now
        stripes = pieces.once().map(_compress, rows.heights, len(columns))
        if not timed:
            return cls(rows, columns, Stripes.measured(stripes.pick(0).keep()))
        pairs = stripes.keep()
        return cls(rows, columns, Stripes.measured(pairs.pick(0)), pairs.pick(1))

    def __len__(self) -> int:
        return sum(self.by_row.sizes)

    @cached_property
    def by_column(self) -> Stripes:
        with building("transposing", len(self), max(*self.by_row.sizes, LARGEST_BLOCK)):
            flipped = self.by_row.blocks.map(_flip, self.rows.firsts)
            pieces = flipped.map(_cut_by_row, self.columns.starts).shuffle(len(self.columns.blocks))
            return Stripes.measured(
                pieces.once().map(_compress_ordered, self.columns.heights).keep()
            )

    @cached_property
    def summary(self) -> Summary:
        totals, squares, digests, lows, highs = zip(
            *self.by_row.blocks.map(_summarise).collect(), strict=True
        )
        count = max(len(self), 1)
        mean = sum(totals) / count
        deviation = max(sum(squares) / count - mean**2, 0) ** 0.5
        digest = zlib.crc32(
            np.array([*digests, self.rows.digest, self.columns.digest], np.uint64).data
        )
        return Summary(len(self), mean, deviation, min(lows), max(highs), digest)

    def _with(self, known: dict[str, Any], **changes: Any) -> "Matrix":
        """A changed copy that need not compute the cached properties in `known`."""
        changed = replace(self, **changes)
        vars(changed).update(known)
        return changed

    def with_axes_held(self) -> "Matrix":
        """The same matrix, with ids that are quick to look up again and again."""
        known = {"summary": self.summary}
        return self._with(known, rows=self.rows.held(), columns=self.columns.held())

    def kept(self) -> "Matrix":
        """The same entries without times, no longer read from a store."""
        rows, columns = (replace(a, blocks=a.blocks.keep()) for a in (self.rows, self.columns))
        by_row = replace(self.by_row, blocks=self.by_row.blocks.keep())
        return Matrix(rows, columns, by_row)._with({"summary": self.summary})

    def on_scale_of(self, other: "Matrix") -> "Matrix":
        """The same entries, with the mean, deviation and range of `other` as their own."""
        summary = other.summary._replace(entries=len(self), digest=self.summary.digest)
        return self._with(vars(self) | {"summary": summary})

    def untimed(self) -> "Matrix":
        return self._with(vars(self) | {"times": None})

    def transposed(self) -> "Matrix":
        axes = {"rows": self.columns, "columns": self.rows}
        return self._with({"by_column": self.by_row}, by_row=self.by_column, times=None, **axes)

    def held(self) -> "Matrix":
        """The same matrix, with both orientations quick to read again and again."""
        by_row, by_column = (
            replace(stripes, blocks=stripes.blocks.hold(8 * (len(self) + len(axis)), stored=True))
            for stripes, axis in ((self.by_row, self.rows), (self.by_column, self.columns))
        )
        held = self._with({"by_column": by_column}, by_row=by_row)
        vars(held)["summary"] = vars(self).get("summary") or held.summary
        return held

    def shifted(self, amount: float) -> "Matrix":
        """The same entries with `amount` added to each, lazily."""
        by_row, by_column = (
            replace(stripes, blocks=stripes.blocks.map(_shift, np.float32(amount)))
            for stripes in (self.by_row, self.by_column)
        )
        return self._with({"by_column": by_column}, by_row=by_row)

    def where(self, masks: Blocks) -> "Matrix":
        """The entries that `masks`, one for each block of `by_row`, mark. The axes stay."""
        stripes = Stripes.measured(self.by_row.blocks.map(Stripe.where, masks).keep())
        times = None if self.times is None else self.times.map(np.ndarray.__getitem__, masks).keep()
        return Matrix(self.rows, self.columns, stripes, times)

    def triples_on(self, rows: Axis, columns: Axis) -> Blocks:
        """The entries, by their positions on axes that have all their ids."""
        moved_columns = self.columns.whole(self.columns.positions_in(columns))
        times = NO_TIMES if self.times is None else self.times
        return self.by_row.blocks.map(_move, self.rows.positions_in(rows), moved_columns, times)

    def on(self, rows: Axis, columns: Axis) -> "Matrix":
        """The same entries on other axes, which must have all the ids that have entries."""
        if rows is self.rows and columns is self.columns:
            return self
        with building("aligning ids", len(self), max(*self.by_row.sizes, LARGEST_BLOCK)):
            timed = self.times is not None
            return Matrix.from_triples(self.triples_on(rows, columns), rows, columns, timed)

    def overlaid(self, newer: "Matrix") -> "Matrix":
        """The entries of both. Of a pair in both the later time wins, and otherwise `newer`."""
        if self.times is not None and newer.times is None:
            raise InputError("the store has times and the new ratings have none; add them")
        newer = newer if self.times is not None else newer.untimed()
        largest = max(*self.by_row.sizes, *newer.by_row.sizes, LARGEST_BLOCK)
        with building("appending", len(self) + len(newer), largest):
            rows, columns = (
                Axis.union([(side.rows, side.by_row.counts()) for side in sides])
                for sides in ((self, newer), (self.transposed(), newer.transposed()))
            )
            triples = self.triples_on(rows, columns) + newer.triples_on(rows, columns)
            return Matrix.from_triples(triples, rows, columns, self.times is not None)

    def compacted(self) -> "Matrix":
        """The same entries, without the ids that have none."""
        rows, columns = (
            Axis.build(axis.blocks.map(_occupied, stripes.counts()), axis.id_type)
            for axis, stripes in ((self.rows, self.by_row), (self.columns, self.by_column))
        )
        return self.on(rows, columns)

    def to_dask(self) -> Any:
        """A lazy Dask array of `sparse.COO` chunks, with a chunk for each pair of blocks."""
        import dask.array as da
        import sparse
        from dask.delayed import delayed

        def tile(stripe: Stripe, first: int, stop: int) -> Any:
            part = stripe.where((first <= stripe.columns) & (stripe.columns < stop))
            coordinates = np.stack([part.rows(), part.columns - first]).astype(np.int64)
            shape = (stripe.height, stop - first)
            return sparse.COO(coordinates, part.values, shape, has_duplicates=False, sorted=True)

        meta = sparse.zeros((0, 0), np.float32)
        spans = list(pairwise(self.columns.starts.tolist()))
        stripes = zip(self.by_row.blocks.to_delayed(), self.rows.heights, strict=True)
        return da.block(
            [
                [
                    da.from_delayed(delayed(tile)(stripe, a, b), (height, b - a), meta=meta)
                    for a, b in spans
                ]
                for stripe, height in stripes
            ]
        )

    def write(self, record: Record, by_column: bool = True) -> dict[str, Any]:
        """Save into a store's generation. Without `by_column`, it is rebuilt when needed."""
        if self.times is not None:
            self.times.map(lambda times: {"times": times}).write(record.part("times"))
        return {
            "rows": self.rows.write(record.part("rows")),
            "columns": self.columns.write(record.part("columns")),
            "by_row": self.by_row.write(record.part("by_row")),
            "by_column": self.by_column.write(record.part("by_column")) if by_column else None,
            "timed": self.times is not None,
            "summary": self.summary._asdict(),
        }

    @classmethod
    def read(cls, record: Record, saved: dict[str, Any]) -> "Matrix":
        rows, columns = (Axis.read(record.part(name), saved[name]) for name in ("rows", "columns"))
        times = Blocks.read(record.part("times"), len(rows.blocks), ["times"]).pick(0)
        by_row = Stripes.read(record.part("by_row"), saved["by_row"])
        known: dict[str, Any] = {"summary": Summary(**saved["summary"])}
        if saved["by_column"]:
            known["by_column"] = Stripes.read(record.part("by_column"), saved["by_column"])
        return cls(rows, columns, by_row, times if saved["timed"] else None)._with(known)


def _cut_by_row(triples: Triples, starts: np.ndarray) -> Iterator[tuple[int, Triples]]:
    places, offsets = group(blocks_of(triples.rows, starts), len(starts) - 1)
    grouped = [put(array, places) for array in triples]
    for block, (first, stop) in enumerate(pairwise(offsets.tolist())):
        if first < stop:  # each piece has arrays of its own, so that it can be freed alone
            rows, *rest = (array[first:stop].copy() for array in grouped)
            rows -= np.uint32(starts[block])
            yield block, Triples(rows, *rest)


def _join(pieces: list[Triples]) -> Triples:
    empty = Triples(np.zeros(0, np.uint32), np.zeros(0, np.uint32), np.zeros(0, np.float32))
    return Triples(*map(np.concatenate, zip(empty, *pieces, strict=True)))


def _compress(pieces: list[Triples], height: int, width: int) -> tuple[Stripe, np.ndarray]:
    rows, columns, values, times = _join(pieces)
    offsets = offsets_of(rows, height)
    order = keep_latest(cell_order(rows, columns, height, width), offsets, columns, times)
    stripe = Stripe(offsets, pick(columns, order), pick(values, order))
    return stripe, pick(times, order) if len(times) else NO_TIMES


def _compress_ordered(pieces: list[Triples], height: int) -> Stripe:
    """For entries that arrive without repeats and in order of column."""
    rows, columns, values, _ = _join(pieces)
    places, offsets = group(rows, height)
    return Stripe(offsets, put(columns, places), put(values, places))


def _flip(stripe: Stripe, start: int) -> Triples:
    return Triples(stripe.columns, stripe.rows() + np.uint32(start), stripe.values)


def _move(stripe: Stripe, rows: np.ndarray, columns: Table, times: np.ndarray) -> Triples:
    moved = columns.take(stripe.columns).view(np.uint32)
    return Triples(np.repeat(rows.view(np.uint32), stripe.counts()), moved, stripe.values, times)


def _shift(stripe: Stripe, amount: np.float32) -> Stripe:
    return stripe._replace(values=stripe.values + amount)


def _occupied(ids: Any, counts: np.ndarray) -> Any:
    kept = np.flatnonzero(counts)
    return ids.take(kept), counts[kept]


def _summarise(stripe: Stripe) -> tuple:
    low, high = stripe.values.min(initial=np.inf), stripe.values.max(initial=-np.inf)
    return *summarise(*stripe), float(low), float(high)
