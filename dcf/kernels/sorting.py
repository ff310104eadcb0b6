"""Stable counting sorts, which turn loose entries into compressed rows."""

import numpy as np

from dcf.kernels.compiler import kernel

DIGIT_BITS = 12  # a digit's counters and write heads stay in the first-level cache


@kernel
def group(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts labels below `count`, and where each label's run starts in it."""
    offsets = np.zeros(count + 1, np.int64)
    for label in labels:
        offsets[label + np.uint32(1)] += 1
    for label in range(count):
        offsets[label + 1] += offsets[label]
    heads = offsets.astype(np.uint64)
    order = np.empty(len(labels), np.uint32)
    for index in range(len(labels)):
        order[heads[labels[index]]] = index
        heads[labels[index]] += np.uint64(1)
    return order, offsets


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


def radix_order(numbers: np.ndarray, limit: int) -> np.ndarray:
    """The stable order of 32-bit numbers below `limit`."""
    bits = max((limit - 1).bit_length(), 1)
    step = -(-bits // -(-bits // DIGIT_BITS))
    order, _ = group(numbers & np.uint32((1 << step) - 1), 1 << step)
    for shift in range(step, bits, step):
        digits = (numbers >> np.uint32(shift)) & np.uint32((1 << step) - 1)
        order = pick(order, group(pick(digits, order), 1 << step)[0])
    return order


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
