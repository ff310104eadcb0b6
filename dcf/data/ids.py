"""Ids of any kind, as sorted 64-bit keys.

`196` and `"196"` have the key 196. Every other id, `"007"` too, has a negative key, a hash of its
text. Files therefore agree on keys without a shared dictionary, and whole numbers keep their order.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcf.errors import InputError
from dcf.kernels.hashing import text_keys
from dcf.kernels.sorting import dense_codes, pick
from dcf.tables.arrays import from_numpy, from_strings, to_numpy

NO_TEXT = from_strings([])
DENSE_RANGE = 64  # numbers per row, up to which a bitmap is no larger than the keys
SAMPLE = 100


class Ids(NamedTuple):
    keys: np.ndarray  # int64, ascending and distinct
    text: pa.Array  # of the negative keys, which come first

    def take(self, indices: np.ndarray) -> "Ids":
        """The ids at ascending `indices`. The text is a copy, so that it pickles alone."""
        named = indices[: np.searchsorted(indices, len(self.text))]
        return Ids(self.keys[indices], self.text.take(from_numpy(named)) if len(named) else NO_TEXT)

    def labels(self, id_type: str) -> pa.Array:
        """The ids as the user gave them."""
        numbers = from_numpy(self.keys[len(self.text) :])
        if len(self.text):
            numbers = pa.concat_arrays([self.text, numbers.cast(pa.string())])
        return numbers.cast(pa.type_for_alias(id_type))

    def to_arrays(self) -> dict[str, np.ndarray]:
        if not len(self.text):
            return {"keys": self.keys}
        offsets, text = _buffers(self.text)
        return {"keys": self.keys, "offsets": offsets - offsets[0], "text": text[offsets[0] :]}

    @classmethod
    def from_arrays(cls, arrays: Sequence[np.ndarray]) -> "Ids":
        if len(arrays) == 1:
            return cls(arrays[0], NO_TEXT)
        keys, offsets, text = arrays
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
        return cls(keys, pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers))


def _buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    if not len(strings):
        return np.frombuffer(bytes(4), np.int32), np.frombuffer(b"", np.uint8)
    _, offsets, text = strings.buffers()
    ends = np.frombuffer(offsets, np.int32, len(strings) + 1, strings.offset * 4)
    return ends, np.frombuffer(text or b"", np.uint8, ends[-1])


def _distinct(keys: np.ndarray, text: pa.Array, kind: Any) -> tuple[Ids, np.ndarray]:
    """Sort and merge keys, and say where each went. `text` has an entry for each negative key."""
    order = np.argsort(keys, kind=kind)
    ordered = keys[order]
    is_new = np.ones(len(keys), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    places = np.empty(len(keys), np.uint32)
    places[order] = np.cumsum(is_new, dtype=np.uint32) - 1
    if not len(text):
        return Ids(ordered[is_new], NO_TEXT), places
    named = slice(len(text))
    text = text.take(from_numpy((np.cumsum(keys < 0) - 1)[order[named]]))
    clashes = ~is_new[1 : len(text)] & to_numpy(pc.not_equal(text[1:], text[:-1]))
    for index in np.flatnonzero(clashes):
        raise InputError(
            f"the ids {text[index].as_py()!r} and {text[index + 1].as_py()!r} have the same "
            "63-bit hash; rename one"
        )
    return Ids(ordered[is_new], text.filter(from_numpy(is_new[named]))), places


def encode(column: pa.ChunkedArray) -> tuple[Ids, np.ndarray]:
    """The distinct ids in a column of strings or integers, and each row's index among them."""
    numbers = np.zeros(0, np.int64)
    if len(column) and _keys(column[:SAMPLE].combine_chunks()).min() >= 0:
        numbers = np.concatenate([_keys(chunk) for chunk in column.chunks])
    low, high = (int(numbers.min()), int(numbers.max())) if len(numbers) else (-1, -1)
    if low >= 0 and high - low < DENSE_RANGE * len(numbers):  # ten times as fast as hashing
        distinct, codes = dense_codes(numbers, low, high)
        return Ids(distinct, NO_TEXT), codes
    encoded = column.dictionary_encode().combine_chunks()
    values, keys = encoded.dictionary, _keys(encoded.dictionary)
    text = values.filter(from_numpy(keys < 0)).cast(pa.string())
    ids, places = _distinct(keys, text, "quicksort")
    return ids, pick(places, to_numpy(encoded.indices).view(np.uint32))


def _keys(values: pa.Array) -> np.ndarray:
    if pa.types.is_integer(values.type):
        keys = to_numpy(values).astype(np.int64)
        if keys.min(initial=0) >= 0:
            return keys
    return text_keys(*_buffers(values.cast(pa.string())))


def merge(runs: Sequence[Ids]) -> tuple[Ids, np.ndarray]:
    """The union of sets of ids, and the index in it of each id of each set in turn."""
    keys = np.concatenate([run.keys for run in runs])
    return _distinct(keys, pa.concat_arrays([run.text for run in runs]), "stable")
