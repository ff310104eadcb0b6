"""The contract between formats, which yield cells, and kinds, which give them a meaning."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from dcf.errors import InputError

SAMPLE_ROWS = 2000
BATCH_CELLS = 1 << 22  # bounds the memory that melting a wide table takes


class Batch(NamedTuple):
    table: pa.Table
    skipped: int  # rows dropped because they had no value


class BadCell(Exception):
    """Raised by converters, which know the row of a table but not the line of a file."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class Converter(Protocol):
    @property
    def positions(self) -> Sequence[int]:
        """The source's columns that `__call__` takes, in that order."""

    def __call__(self, cells: Sequence[pa.Array]) -> Batch: ...


Reader = Callable[[Converter], Iterable[Batch]]


@dataclass(frozen=True)
class Piece:
    """A stretch of input. Calling it yields batches of at most `rows` rows, in order."""

    read: Reader
    convert: Converter
    rows: int

    def __call__(self) -> Iterator[Batch]:
        held: list[pa.Table] = []
        count = skipped = 0
        for batch in self.read(self.convert):
            for start in range(0, len(batch.table) or 1, self.rows):
                table = batch.table.slice(start, self.rows)
                # The schema changes where float ids stop being whole.
                if held and (count + len(table) > self.rows or table.schema != held[0].schema):
                    yield Batch(pa.concat_tables(held), skipped)
                    held, count, skipped = [], 0, 0
                held.append(table)
                count += len(table)
            skipped += batch.skipped
        if held:
            yield Batch(pa.concat_tables(held), skipped)


@dataclass(frozen=True)
class Source:
    """One file, frame or matrix, known from its first rows."""

    name: str
    format: str
    header: Sequence[str] | None
    sample: Sequence[pa.Array]
    rows: int
    readers: Sequence[Any]  # each a Reader, or a dask.delayed of one
    typed: bool = True
    decimal: str = "."
    matrix: bool = False  # the columns are row, column and perhaps value
    symmetric: bool = False  # only one triangle is stored
    shape: tuple[int, int] | None = None

    def label(self, position: int) -> str:
        return (self.header[position] if self.header else "") or f"column {position + 1}"


def convert_rows(
    convert: Converter, cells: Sequence[pa.Array], name: str, first: int
) -> Iterator[Batch]:
    """Convert cells of a source that has rows but no lines."""
    step = BATCH_CELLS // len(cells)
    for start in range(0, len(cells[0]), step):
        try:
            yield convert([column.slice(start, step) for column in cells])
        except BadCell as bad:
            raise InputError(f"{name}, row {first + start + bad.index + 1}: {bad}") from None
