"""Arrow arrays to and from NumPy and Python, by buffer.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas, which takes longer than reading a
small file. So does any Python value passed to `pyarrow.compute` as an operand.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def from_numpy(values: np.ndarray) -> pa.Array:
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(array: pa.Array, null: float = 0) -> np.ndarray:
    """A read-only view of numbers or booleans, with `null` in the gaps."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8()), null).view(bool)
    if array.null_count:
        array = pc.fill_null(array, from_numpy(np.array([null])).cast(array.type)[0])
    return np.from_dlpack(array)


def from_strings(strings: Sequence[str] | Sequence[bytes]) -> pa.Array:
    encoded = [s.encode(errors="replace") if isinstance(s, str) else s for s in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def as_table(columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    arrays = [from_numpy(c) if isinstance(c, np.ndarray) else c for c in columns.values()]
    return pa.Table.from_arrays(arrays, list(columns))


def blank(array: pa.Array, where: pa.Array) -> pa.Array:
    """`array`, with nulls where `where` holds."""
    return pc.if_else(where, pa.nulls(1, array.type)[0], array)


def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view())


def plain(array: pa.Array) -> pa.Array:
    """Without dictionary encoding, and with the one string type."""
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    return array.cast(pa.string()) if is_text(array.type) else array
