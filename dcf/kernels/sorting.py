"""Stable sorts, which turn loose entries into compressed rows."""

from typing import Any

import numpy as np
from numba import types

from dcf.kernels.compiler import kernel
from dcf.kernels.vector import intrinsic

U64 = np.uint64


@kernel
def group(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each label's place once labels below `count` are sorted, and where each one's run starts."""
    offsets = offsets_of(labels, count)
    heads = offsets.astype(np.uint64)
    places = np.empty(len(labels), np.uint32)
    for index, label in enumerate(labels):
        places[index] = heads[label]
        heads[label] += np.uint64(1)
    return places, offsets


@kernel
def put(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each element in its place. Writing to a few runs misses the cache less than `pick`."""
    moved = np.empty_like(array)
    for index in range(len(array)):
        moved[places[index]] = array[index]
    return moved


@kernel
def pick(array: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`array[order]`, without NumPy's conversion of the indices to 64 bits."""
    picked = np.empty(len(order), array.dtype)
    for index in range(len(order)):
        picked[index] = array[order[index]]
    return picked


@kernel
def blocks_of(positions: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The block that holds each position. A coarse directory spares the binary search."""
    shift = 0
    while starts[-1] >> shift > 1 << 14:
        shift += 1
    directory = np.empty((starts[-1] >> shift) + 1, np.uint32)
    block = 0
    for slot in range(len(directory)):
        while block + 2 < len(starts) and starts[block + 1] <= slot << shift:
            block += 1
        directory[slot] = block
    blocks = np.empty(len(positions), np.uint32)
    for index in range(len(positions)):
        found = directory[positions[index] >> np.uint32(shift)]
        while positions[index] >= starts[found + np.uint32(1)]:
            found += np.uint32(1)
        blocks[index] = found
    return blocks


@kernel
def _tagged(rows: np.ndarray, columns: np.ndarray, column_bits: int, index_bits: int) -> np.ndarray:
    tags = np.empty(len(rows), np.uint64)
    for index in range(len(rows)):
        cell = U64(rows[index]) << U64(column_bits) | U64(columns[index])
        tags[index] = cell << U64(index_bits) | U64(index)
    return tags


def cell_order(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    """The stable order by row, then column. NumPy sorts values far faster than it sorts indices."""
    column_bits, index_bits = (width - 1).bit_length(), len(rows).bit_length()
    if (height - 1).bit_length() + column_bits + index_bits > 64:
        half = np.uint32(height // 2)
        parts = np.flatnonzero(rows < half), np.flatnonzero(rows >= half)
        orders = (
            part[cell_order(rows[part] - first, columns[part], height - height // 2, width)]
            for part, first in zip(parts, (np.uint32(0), half), strict=True)
        )
        return np.concatenate(list(orders)).astype(np.uint32)
    tags = _tagged(rows, columns, column_bits, index_bits)
    tags.sort()
    order = tags.astype(np.uint32)
    order &= np.uint32((1 << index_bits) - 1)
    return order


@kernel
def dense_codes(keys: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order and each key's index among them, from a bitmap of their range."""
    words = np.zeros((high - low) // 64 + 1, np.uint64)
    for key in keys:
        words[U64(key - low) >> U64(6)] |= U64(1) << (U64(key - low) & U64(63))
    before = np.empty(len(words), np.uint32)
    distinct = np.empty(len(keys), np.int64)
    count = 0
    for slot, word in enumerate(words):
        before[slot] = count
        while word:
            distinct[count] = low + 64 * slot + _ones(~word & (word - U64(1)))
            word &= word - U64(1)
            count += 1
    codes = np.empty(len(keys), np.uint32)
    for index, key in enumerate(keys):
        place, bit = U64(key - low) >> U64(6), U64(1) << (U64(key - low) & U64(63))
        codes[index] = before[place] + _ones(words[place] & (bit - U64(1)))
    return distinct[:count].copy(), codes


@intrinsic
def _ones(_: Any, word: Any) -> Any:
    """The number of bits that are set."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


@kernel
def offsets_of(labels: np.ndarray, count: int) -> np.ndarray:
    """Where each label's run starts, once labels below `count` are sorted."""
    offsets = np.zeros(count + 1, np.int64)
    for label in labels:
        offsets[label + np.uint32(1)] += 1
    return np.cumsum(offsets)


@kernel
def keep_latest(
    order: np.ndarray, offsets: np.ndarray, columns: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Drop repeats from entries in (row, column, input) order, and correct `offsets` in place.

    The latest time wins, and among equal times or with no `times` the last in the input.
    """
    kept, start = 0, 0
    for row in range(len(offsets) - 1):
        first = kept
        for at in range(start, offsets[row + 1]):
            entry = order[at]
            if kept == first or columns[entry] != columns[order[kept - 1]]:
                order[kept] = entry
                kept += 1
            elif len(times) == 0 or times[entry] >= times[order[kept - 1]]:
                order[kept - 1] = entry
        start, offsets[row + 1] = offsets[row + 1], kept
    return order[:kept]
