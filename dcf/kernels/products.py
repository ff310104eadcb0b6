"""Products of compressed rows with a dense table, and of pairs of dense rows."""

import numpy as np

from dcf.kernels.compiler import inlined, kernel
from dcf.kernels.vector import dot, fma, gather, load, prefetch, store

Array = np.ndarray
Lanes = tuple[int, ...]
# Entries between asking for a row and using it, to hide the latency of memory or of the cache.
LOOKAHEAD, CACHED_LOOKAHEAD = np.uint64(128), np.uint64(32)
CACHED_FLOATS = 1 << 22


@inlined
def span(offsets: Array, row: int) -> tuple[np.uint64, np.uint64]:
    """Unsigned, so that indexing with them needs no check for negative numbers."""
    return np.uint64(offsets[row]), np.uint64(offsets[row + 1])


@inlined
def lookahead(table: Array) -> np.uint64:
    return CACHED_LOOKAHEAD if table.size < CACHED_FLOATS else LOOKAHEAD


@inlined
def fetch(table: Array, columns: Array, entry: np.uint64, lanes: Lanes):  # type: ignore[no-untyped-def]
    """The table's row for one entry, while the row for a later one is on its way."""
    prefetch(table, columns[min(entry + lookahead(table), np.uint64(len(columns) - 1))], lanes)
    return gather(table, columns[entry], lanes)


@kernel
def add_product(
    offsets: Array, columns: Array, values: Array, table: Array, out: Array, lanes: Lanes
) -> None:
    """`out += X @ table`."""
    for row in range(len(out)):
        total = load(out, row, lanes)
        start, stop = span(offsets, row)
        for entry in range(start, stop):
            total = fma(values[entry], fetch(table, columns, entry, lanes), total)
        store(out, row, total)


@kernel
def add_others(
    offsets: Array,
    columns: Array,
    values: Array,
    table: Array,
    own: Array,
    out: Array,
    lanes: Lanes,
) -> None:
    """`out += (X Xᵀ less its diagonal) @ own`, given `table = Xᵀ @ own` and no negative value.

    A row's own share leaves each term before the sum. Taken off afterwards, its rounding error
    would swamp the small remainder and could make it negative.
    """
    for row in range(len(out)):
        total, mine = load(out, row, lanes), load(own, row, lanes)
        start, stop = span(offsets, row)
        for entry in range(start, stop):
            others = fetch(table, columns, entry, lanes) - values[entry] * mine
            total = fma(values[entry], others, total)
        store(out, row, total)


@kernel
def pair_products(
    left: Array, rows: Array, right: Array, columns: Array, fallbacks: Array, lanes: Lanes
) -> Array:
    """`left[row] · right[column]` for each pair. A negative position takes that side's fallback."""
    products = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        row, column = rows[pair], columns[pair]
        first = load(fallbacks, 0, lanes) if row < 0 else gather(left, row, lanes)
        second = load(fallbacks, 1, lanes) if column < 0 else gather(right, column, lanes)
        products[pair] = dot(first, second)
    return products


@kernel
def weighted_sum(rows: Array, weights: Array) -> Array:
    """`weights @ rows` in float64, in an order that depends on neither alignment nor BLAS."""
    total = np.zeros(rows.shape[1])
    for row in range(len(rows)):
        weight = np.float64(weights[row])
        for column in range(len(total)):
            total[column] += weight * rows[row, column]
    return total


@kernel
def add_residuals(
    offsets: Array, columns: Array, values: Array, table: Array, level: float, sums: Array
) -> None:
    """Add each row's sum and sum of squares of `value − level − table[column]`."""
    for row in range(len(sums)):
        total, squares = sums[row, 0], sums[row, 1]
        start, stop = span(offsets, row)
        for entry in range(start, stop):
            residual = np.float64(values[entry] - table[columns[entry], 0]) - level
            total += residual
            squares += residual * residual
        sums[row, 0], sums[row, 1] = total, squares
