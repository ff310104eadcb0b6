"""Sparse and dense matrices, in memory, in Dask or in `.npz`. Ids are positions from 0."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dcf.errors import InputError
from dcf.tables.arrays import from_numpy
from dcf.tables.files import File
from dcf.tables.pieces import BadCell, Batch, Converter, Source

_NAME = "the matrix"

Triples = tuple[np.ndarray, np.ndarray, np.ndarray]


def memory_source(matrix: Any, kind: str, piece_rows: int) -> Source:
    _check(matrix, matrix.shape, kind)
    triples = _triples(matrix)
    count = len(triples[0])
    readers = [
        partial(_read, _NAME, tuple(part[start : start + piece_rows] for part in triples))
        for start in range(0, count, piece_rows)
    ]
    return _source(_NAME, type(matrix).__name__, matrix.shape, count, readers)


def dask_source(array: Any, kind: str) -> Source:
    import dask

    _check(array._meta, array.shape, kind)
    tops, lefts = (np.cumsum([0, *sizes]) for sizes in array.chunks)
    blocks = array.to_delayed()
    readers = [
        dask.delayed(_block_reader)(block, int(tops[i]), int(lefts[j]))
        for (i, j), block in np.ndenumerate(blocks)
    ]
    probes = blocks.ravel()[:: max(1, blocks.size // 4)]
    counts = dask.compute(*map(dask.delayed(_count), probes))
    rows = max(1, sum(counts) * blocks.size // len(probes))
    return _source(_NAME, "Dask array", array.shape, rows, readers)


def npz_source(file: File, piece_rows: int) -> Source:
    with file.open() as stream, np.load(stream) as archive:
        if not {"format", "shape", "data"} <= set(archive.files) or len(archive["shape"]) != 2:
            raise InputError(f"{file.name}: needs a matrix written by scipy.sparse.save_npz")
        shape = archive["shape"]
        with archive.zip.open("data.npy") as data:
            np.lib.format.read_magic(data)
            count = math.prod(np.lib.format.read_array_header_1_0(data)[0])
    return _source(file.name, "SciPy .npz", shape, count, [partial(_read_npz, file, piece_rows)])


def _source(name: str, format: str, shape: Any, rows: int, readers: list[Any]) -> Source:
    sample = [pa.nulls(1, type) for type in (pa.int64(), pa.int64(), pa.float32())]
    size = int(shape[0]), int(shape[1])
    return Source(name, format, None, sample, rows, readers, matrix=True, shape=size)


def _check(matrix: Any, shape: tuple[int, ...], kind: str) -> None:
    if len(shape) != 2 or math.isnan(sum(shape)):
        raise InputError(f"{_NAME}: needs two dimensions of known size but has shape {shape}")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{_NAME}: needs real numbers but holds {matrix.dtype}")
    if isinstance(matrix, np.ndarray) and kind != "features":
        raise InputError(
            f"{_NAME}: a dense array does not say which {kind} are absent; "
            "pass a sparse matrix or a data frame"
        )


def _count(block: Any) -> int:
    return int(np.count_nonzero(block) if isinstance(block, np.ndarray) else block.nnz)


def _triples(matrix: Any) -> Triples:
    if isinstance(matrix, np.ndarray):
        rows, columns = np.nonzero(matrix)
        return rows, columns, np.asarray(matrix)[rows, columns]
    coo = matrix.asformat("coo")  # SciPy and `sparse` both keep stored zeros
    return coo.coords[0], coo.coords[1], coo.data


def _block_reader(block: Any, top: int, left: int) -> Any:
    rows, columns, values = _triples(block)
    return partial(_read, _NAME, (rows + np.int64(top), columns + np.int64(left), values))


def _read_npz(file: File, piece_rows: int, convert: Converter) -> Iterator[Batch]:
    import scipy.sparse

    with file.open() as stream:
        try:
            triples = _triples(scipy.sparse.load_npz(stream))
        except (ValueError, KeyError) as error:
            raise OSError(str(error)) from None
    for start in range(0, len(triples[0]), piece_rows):
        yield from _read(file.name, [part[start : start + piece_rows] for part in triples], convert)


def _read(name: str, triples: Any, convert: Converter) -> Iterator[Batch]:
    rows, columns, values = triples
    with np.errstate(over="ignore"):
        parts = rows.astype(np.int64), columns.astype(np.int64), values.astype(np.float32)
    try:
        yield convert([from_numpy(parts[position]) for position in convert.positions])
    except BadCell as bad:
        raise InputError(
            f"{name}, entry ({rows[bad.index]}, {columns[bad.index]}): {bad}"
        ) from None
