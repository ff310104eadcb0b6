"""Parquet files, shared out by row groups."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from dcf.tables.arrays import from_strings, plain
from dcf.tables.files import File
from dcf.tables.pieces import BATCH_CELLS, SAMPLE_ROWS, Batch, Converter, Source, convert_rows

_BUFFER_BYTES = 1 << 20  # without a buffer, Arrow loads a row group's whole column at once


def source(file: File, piece_rows: int) -> Source:
    with file.open() as stream:
        parquet = _open(stream)
        stored = parquet.schema_arrow.names
        header = stored + [key for key, _ in file.partitions if key not in stored]
        metadata = parquet.metadata
        first = next(parquet.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        if first is None:
            return Source(file.name, "Parquet", header, [], 0, [])
        sample = _cells(file, first, header)
    runs: list[tuple[int, list[int]]] = []  # the first row and the row groups of each piece
    row = 0
    for group in range(metadata.num_row_groups):
        size = metadata.row_group(group).num_rows
        if not runs or row + size - runs[-1][0] > piece_rows:
            runs.append((row, []))
        runs[-1][1].append(group)
        row += size
    readers = [partial(_read, file, header, *run, piece_rows) for run in runs]
    return Source(file.name, "Parquet", header, sample, row, readers)


def _open(stream: object) -> pq.ParquetFile:
    return pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def _read(
    file: File, header: list[str], row: int, groups: list[int], rows: int, convert: Converter
) -> Iterator[Batch]:
    wanted = [header[position] for position in convert.positions]
    with file.open() as stream:
        parquet = _open(stream)
        stored = [name for name in wanted if name in parquet.schema_arrow.names]
        size = min(rows, BATCH_CELLS // len(wanted))
        for batch in parquet.iter_batches(size, groups, stored, use_threads=False):
            yield from convert_rows(convert, _cells(file, batch, wanted), file.name, row)
            row += len(batch)


def _cells(file: File, batch: pa.RecordBatch, wanted: Sequence[str]) -> list[pa.Array]:
    batch.validate(full=True)  # pages seldom have checksums, and damage shows as bad UTF-8
    found = dict(zip(batch.schema.names, batch.columns, strict=True))
    for key, value in file.partitions:
        if key in wanted and key not in found:
            text = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
            found[key] = pa.repeat(from_strings([text])[0], len(batch))
    return [plain(found[name]) for name in wanted]
