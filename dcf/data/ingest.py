"""From files, frames and arrays to a `Matrix`.

Each piece of input is parsed once and kept with ids numbered within the piece. Merging the pieces'
ids gives the axes, and a shuffle by row block gives the stripes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcf import tables
from dcf.data.axis import LARGEST_BLOCK, MOST_BLOCKS, Axis, Counted
from dcf.data.ids import NO_TEXT, Ids, encode
from dcf.data.matrix import BUILD_BYTES, NO_TIMES, SORT_BYTES, Matrix, Triples
from dcf.engine import Blocks, current, plan
from dcf.errors import InputError
from dcf.kernels.sorting import pick
from dcf.progress import stage
from dcf.tables.arrays import to_numpy

PIECE_ROWS, MOST_PIECE_ROWS = 1 << 20, 1 << 24
USUAL_PIECES = 32  # beyond this, larger pieces are better than more: a shuffle is quadratic
PARSE_BYTES = 130  # per row of a piece


class Entries(NamedTuple):
    """A batch of input. Its triples index its own ids."""

    row_ids: Ids
    column_ids: Ids
    triples: Triples
    skipped: int

    @classmethod
    def parse(cls, batch: tables.Batch) -> "Entries":
        table = batch.table
        (row_ids, rows), (column_ids, columns) = encode(table["row"]), encode(table["column"])
        values, times = (
            np.concatenate([empty, *map(to_numpy, table[name].chunks)])
            if name in table.column_names
            else empty
            for name, empty in (("value", np.zeros(0, np.float32)), ("time", NO_TIMES))
        )
        return cls(row_ids, column_ids, Triples(rows, columns, values, times), batch.skipped)

    def located(self, find_row: Callable[..., Any], find_column: Callable[..., Any]) -> Triples:
        """The triples by position on two axes, as signed numbers: -1 for an id that is absent."""
        rows = pick(find_row(self.row_ids.keys), self.triples.rows)
        columns = pick(find_column(self.column_ids.keys), self.triples.columns)
        return self.triples._replace(rows=rows, columns=columns)


@dataclass(frozen=True)
class Report:
    """What ingest understood."""

    description: str
    repeated: int  # rows that a later one for the same pair replaced
    skipped: int  # rows with no value
    has_values: bool = True  # else every value was taken as 1

    def shown(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("description", "repeated", "skipped")}


def map_batches(scan: tables.Scan, function: Callable[..., Any], *arguments: Any) -> Blocks:
    """`function(batch, *arguments)` for each batch of the input, in order, computed and kept."""
    if scan.pieces and hasattr(scan.pieces[0], "dask"):
        batches = Blocks.from_delayed([piece() for piece in scan.pieces])
        return batches.map(function, *arguments).keep()
    return Blocks.of(scan.pieces).map(_each_batch, function, *arguments).flatten()


def _each_batch(
    piece: tables.Piece, function: Callable[..., Any], *arguments: Any
) -> Iterator[Any]:
    return (function(batch, *arguments) for batch in piece())


def ingest(
    source: Any, kind: tables.Kind, *, square: bool = False, **how: Any
) -> tuple[Matrix, Report]:
    """Read `source` as a matrix.

    Args:
        square: rows and columns are the same things, and share an axis.
        how: `columns` and `missing`, for `tables.scan`.
    """
    scan, piece_rows = tables.scan(source, kind, piece_rows=PIECE_ROWS, **how), PIECE_ROWS
    if scan.rows > USUAL_PIECES * PIECE_ROWS:
        engine = current()
        affordable = engine.memory // (4 * PARSE_BYTES * engine.executor.threads)
        piece_rows = max(min(scan.rows // USUAL_PIECES, affordable, MOST_PIECE_ROWS), PIECE_ROWS)
        scan = tables.scan(source, kind, piece_rows=piece_rows, **how)
    total = scan.rows
    largest = max(min(LARGEST_BLOCK, total), total // MOST_BLOCKS)
    task = max(PARSE_BYTES * min(piece_rows, scan.rows), SORT_BYTES * largest)
    with plan("ingest", state=BUILD_BYTES * total, task=task), stage("ingest", 3) as advance:
        entries = map_batches(scan, Entries.parse)
        count, with_time, skipped = entries.map(_sizes).sum() if len(entries) else (0, 0, 0)
        if not count:
            raise InputError(f"{scan.description}: found no {kind}")
        advance()
        rows, columns = _axes(entries, scan, square)
        advance()
        matrix = Matrix.from_triples(
            entries.once().map(_positioned, rows.finder(), columns.finder()),
            rows,
            columns,
            timed=with_time > 0,
        )
        advance()
    return matrix, Report(scan.description, count - len(matrix), skipped, scan.has_values)


def _sizes(entries: Entries) -> tuple[int, int, int]:
    return len(entries.triples.rows), len(entries.triples.times), entries.skipped


def _positioned(entries: Entries, find_row: Any, find_column: Any) -> Triples:
    rows, columns, values, times = entries.located(find_row, find_column)
    return Triples(rows.view(np.uint32), columns.view(np.uint32), values, times)


def _counted(side: int, entries: Entries) -> Counted:
    ids = entries.column_ids if side else entries.row_ids
    return ids, np.bincount(entries.triples[side], minlength=len(ids.keys)).astype(np.uint32)


def _positions(first: int, stop: int) -> Counted:
    keys = np.arange(first, min(first + PIECE_ROWS, stop))
    return Ids(keys, NO_TEXT), np.zeros(len(keys), np.uint32)


def _axes(entries: Blocks, scan: tables.Scan, square: bool) -> list[Axis]:
    runs, id_types = [], []
    for side in (0, 1):
        run = entries.map(partial(_counted, side)).keep()
        id_type = _type_name(scan.id_types[side])
        if scan.shape:  # a matrix keeps its empty rows and columns
            size = scan.shape[side]
            run += Blocks.of(range(0, size, PIECE_ROWS)).map(_positions, size)
        runs.append(run)
        id_types.append(id_type)
    if square:
        return [Axis.build(runs[0] + runs[1], id_types[0] if len(set(id_types)) == 1 else None)] * 2
    return [Axis.build(run, id_type) for run, id_type in zip(runs, id_types, strict=True)]


def _type_name(declared: pa.DataType | None) -> str | None:
    if declared is not None and pa.types.is_dictionary(declared):
        declared = declared.value_type
    if declared is None or pa.types.is_floating(declared):
        return None
    return str(declared) if pa.types.is_integer(declared) else "string"
