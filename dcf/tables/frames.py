"""pandas, Polars, Arrow and Dask frames, and lists of tuples."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from dcf.errors import InputError
from dcf.tables.arrays import plain
from dcf.tables.pieces import SAMPLE_ROWS, Batch, Converter, Reader, Source, convert_rows

_NAME = "the data frame"


def pandas_source(frame: Any, piece_rows: int) -> Source:
    frame = _with_index(frame)
    starts = range(0, len(frame), piece_rows)
    readers = [partial(_read_pandas, _NAME, frame.iloc[s : s + piece_rows], s) for s in starts]
    header, sample, rows = _pandas_sample(frame)
    return Source(_NAME, "pandas", header, sample, rows, readers)


def dask_source(frame: Any) -> Source:
    import dask

    partitions = frame.to_delayed()
    for partition in partitions:  # only the sample of a partition comes to the client
        header, sample, rows = dask.delayed(_pandas_sample)(partition).compute()
        if rows:
            break
    readers = [dask.delayed(_partition_reader)(part, i) for i, part in enumerate(partitions)]
    return Source(_NAME, "Dask", header, sample, rows * len(partitions), readers)


def arrow_source(frame: Any, piece_rows: int) -> Source:
    table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
    return _source(_NAME, "Arrow", table.column_names, table.columns, piece_rows)


def tuples_source(rows: Sequence[Any], piece_rows: int) -> Source:
    name = "the list"
    for index, row in enumerate(rows):
        if not isinstance(row, tuple | list) or len(row) != len(rows[0]) or not row:
            raise InputError(
                f"{name}, row {index + 1}: needs tuples of one length, not {row!r:.60}"
            )
    columns = [pa.chunked_array([_array(column)]) for column in zip(*rows, strict=True)]
    return _source(name, "tuples", getattr(rows[0], "_fields", None), columns, piece_rows)


def _source(
    name: str, format: str, header: Sequence[str] | None, columns: list[Any], piece_rows: int
) -> Source:
    def cut(start: int, rows: int) -> list[pa.Array]:
        # Copied, as a pickled slice would carry the whole column.
        return [pa.concat_arrays(list(map(plain, c.slice(start, rows).chunks))) for c in columns]

    rows = len(columns[0]) if columns else 0
    readers = [
        partial(_read_cells, name, cut(s, piece_rows), s) for s in range(0, rows, piece_rows)
    ]
    return Source(name, format, header, cut(0, SAMPLE_ROWS) if rows else [], rows, readers)


def _read_cells(
    name: str, cells: list[pa.Array], first: int, convert: Converter
) -> Iterator[Batch]:
    return convert_rows(convert, [cells[position] for position in convert.positions], name, first)


def _with_index(frame: Any) -> Any:
    """A named index is data, as after `set_index` or `groupby`."""
    named = [name for name in frame.index.names if name is not None]
    if frame.ndim == 1:
        frame = frame.to_frame()
    return frame.reset_index([n for n in named if n not in frame.columns]) if named else frame


def _pandas_sample(frame: Any) -> tuple[list[str] | None, list[pa.Array], int]:
    frame = _with_index(frame)
    numbered = list(frame.columns) == list(range(frame.shape[1]))
    head = frame.iloc[:SAMPLE_ROWS]
    sample = [pa.concat_arrays([_array(head.iloc[:, p])]) for p in range(frame.shape[1])]
    return None if numbered else [str(name) for name in frame.columns], sample, len(frame)


def _partition_reader(frame: Any, index: int) -> Reader:
    return partial(_read_pandas, f"{_NAME}, partition {index}", _with_index(frame), 0)


def _read_pandas(name: str, frame: Any, first: int, convert: Converter) -> Iterator[Batch]:
    cells = [_array(frame.iloc[:, position]) for position in convert.positions]
    return convert_rows(convert, cells, name, first)


def _array(values: Any) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # numbers among text, or huge ones
        import pandas as pd

        array = pa.array([None if pd.isna(v) is True else str(v) for v in values], pa.string())
    return plain(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
