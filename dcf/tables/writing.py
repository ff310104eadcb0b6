"""Streaming result tables to CSV or Parquet."""

import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from fsspec.implementations.local import LocalFileSystem

from dcf.errors import InputError, StoreError
from dcf.tables.arrays import from_strings, is_text, plain
from dcf.tables.cells import guard_formulas
from dcf.tables.files import without_secrets


def write(
    tables: Iterable[pa.Table], target: str | os.PathLike[str] | None, *, overwrite: bool = False
) -> int:
    """Write to a `.csv` or `.parquet` path or URL, or CSV to standard output. Return the rows."""
    if target is None:
        sys.stdout.flush()
        return _write_csv(tables, sys.stdout.buffer)
    url = os.fspath(target)
    suffix = os.path.splitext(without_secrets(url))[1].lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{without_secrets(url)}: the output must end in .csv or .parquet")
    with _replacing(url, overwrite) as (stream, old_names):
        remaining = iter(tables)
        first = next(remaining, pa.table({}))
        if old_names and old_names[:3] != first.column_names[:3]:
            raise StoreError(
                f"{without_secrets(url)} is not an earlier output of this kind; choose another"
            )
        tables = chain([first], remaining)
        if suffix == ".csv":
            return _write_csv(tables, stream)
        return _write_parquet(tables, stream)


@contextmanager
def _replacing(url: str, overwrite: bool) -> Iterator[tuple[IO[bytes], list[str]]]:
    """A stream to a hidden neighbour, which takes the target's place once it is complete, and
    the columns of the file that is there now."""
    name = without_secrets(url)
    try:
        fs, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"{name}: cannot be opened: {without_secrets(str(error))}") from None
    if fs.isdir(path):
        raise StoreError(f"{name} is a folder; name a file to write")
    if fs.exists(path) and not overwrite:
        raise StoreError(f"{name} exists; pass --overwrite to replace it")
    folder = path.rpartition("/")[0]
    draft = f"{folder}/.{uuid.uuid4().hex}.partial"
    try:
        if isinstance(fs, LocalFileSystem):
            fs.makedirs(folder or "/", exist_ok=True)
        with fs.open(draft, "wb") as stream:
            yield stream, _column_names(fs, path)
        fs.mv(draft, path)
    except OSError as error:
        cause = error.strerror or without_secrets(str(error))
        raise StoreError(f"{name} was not written: {cause}") from error
    finally:
        with suppress(OSError):
            fs.rm_file(draft)


def _column_names(fs: Any, path: str) -> list[str]:
    if not fs.exists(path) or not fs.size(path):
        return []
    with fs.open(path, "rb") as stream:
        if path.lower().endswith(".parquet"):
            import pyarrow.parquet as pq

            with suppress(pa.ArrowException):
                return list(pq.read_schema(stream).names)
        return list(stream.read(200).decode("latin-1").partition("\n")[0].split(","))


def _write_parquet(tables: Iterable[pa.Table], stream: IO[bytes]) -> int:
    import pyarrow.parquet as pq

    remaining = iter(tables)
    first = next(remaining)
    with pq.ParquetWriter(stream, first.schema) as writer:
        writer.write_table(first)
        rows = len(first)
        for table in remaining:
            writer.write_table(table.cast(first.schema))
            rows += len(table)
    return rows


def _write_csv(tables: Iterable[pa.Table], stream: IO[bytes]) -> int:
    rows = 0
    for index, table in enumerate(tables):
        if index == 0:
            stream.write(_csv(pa.record_batch({n: from_strings([n]) for n in table.column_names})))
        for batch in table.to_batches(max_chunksize=1 << 16):
            stream.write(_csv(batch))
        stream.flush()
        rows += len(table)
    return rows


def _csv(batch: pa.RecordBatch) -> bytes:
    columns = [guard_formulas(c) if is_text(c.type) else c for c in map(plain, batch.columns)]
    # Arrow quotes all text or none. Other separators need quotes too, or reading could split there.
    quoted = any(
        pc.any(pc.match_substring_regex(column, '[",;|\t\r\n]|::|^[#%`]')).as_py()
        for column in columns
        if is_text(column.type)
    )
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.record_batch(columns, names=batch.schema.names), sink, options)
    return sink.getvalue().to_pybytes()
