"""Scoring one block of items for many users, straight into their top-K heaps."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe import numbers

from dcf.kernels.compiler import inlined, kernel
from dcf.kernels.products import Array, span
from dcf.kernels.topk import offer
from dcf.kernels.vector import fma, full, gather, intrinsic, store

PANEL = 64  # items that are scored at once, one in each lane
LANES = (0,) * PANEL
CACHED_FLOATS = 1 << 16  # of panels, which all users visit before the next ones are read
F32, U64 = np.float32, np.uint64
trailing_zeros: Any = numbers.trailing_zeros


@intrinsic
def _not_negative(_: Any, vector: Any) -> Any:
    """A bit for each of a panel's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.fcmp_ordered(">=", args[0], ir.Constant(args[0].type, None))
        return builder.bitcast(lanes, ir.IntType(PANEL))

    return types.uint64(vector), emit


@inlined
def _holds(offsets: Array, columns: Array, row: int, column: int) -> bool:
    """A binary search without branches, which would be mispredicted."""
    at, stop = span(offsets, row)
    size = stop - at
    while size > U64(1):
        half = size >> U64(1)
        at += half * U64(columns[at + half] <= column)
        size -= half
    return size > U64(0) and columns[at] == column


@inlined
def _out_of_reach(sizes: Array, scores: Array, row: int, bounds: Array, panel: int) -> bool:
    """Whether no item of a panel can enter a row's list, by the two parts of the vectors."""
    return sizes[row, 1] * bounds[panel, 1] + sizes[row, 2] * bounds[panel, 2] < scores[row, 0]


@kernel
def offer_products(
    vectors: Array,
    sizes: Array,
    panels: Array,
    bounds: Array,
    items: Array,
    allowed: Array,
    seen_offsets: Array,
    seen: Array,
    scores: Array,
    positions: Array,
) -> None:
    """Offer each row its inner products with the allowed items that it has not seen.

    A panel is the transposed vectors of 64 `items`, and has a word of `allowed` bits. A vector's
    `sizes` are its length and those of two parts of its columns; a panel's `bounds` are the largest
    of each. Items come longest first, so a row is done once its length times a panel's is too low.
    """
    count, width = vectors.shape
    lengths, longest, active = sizes[:, 0], bounds[:, 0], np.arange(count)
    found, hits = np.empty((4, PANEL), F32), np.empty(4, U64)
    step = max(CACHED_FLOATS // (PANEL * width), 1)
    for first in range(0, len(longest), step):
        waiting, count = count, 0
        for place in range(waiting):
            row = active[count] = active[place]
            count += lengths[row] * longest[first] >= scores[row, 0]
        for group in range(0, count, 4):
            a, b = U64(active[group]), U64(active[min(group + 1, count - 1)])
            c, d = U64(active[min(group + 2, count - 1)]), U64(active[min(group + 3, count - 1)])
            for panel in range(first, min(first + step, len(longest))):
                bound = longest[panel]
                if (
                    (lengths[a] * bound < scores[a, 0])
                    & (lengths[b] * bound < scores[b, 0])
                    & (lengths[c] * bound < scores[c, 0])
                    & (lengths[d] * bound < scores[d, 0])
                ):
                    break
                if (
                    _out_of_reach(sizes, scores, a, bounds, panel)
                    & _out_of_reach(sizes, scores, b, bounds, panel)
                    & _out_of_reach(sizes, scores, c, bounds, panel)
                    & _out_of_reach(sizes, scores, d, bounds, panel)
                ):
                    continue
                sa = sb = sc = sd = full(0, LANES)
                for factor in range(U64(width)):
                    lanes = gather(panels, panel * width + np.int64(factor), LANES)
                    sa, sb = fma(vectors[a, factor], lanes, sa), fma(vectors[b, factor], lanes, sb)
                    sc, sd = fma(vectors[c, factor], lanes, sc), fma(vectors[d, factor], lanes, sd)
                hits[0] = _not_negative(sa - scores[a, 0])
                hits[1] = _not_negative(sb - scores[b, 0])
                hits[2] = _not_negative(sc - scores[c, 0])
                hits[3] = _not_negative(sd - scores[d, 0])
                if not (hits[0] | hits[1] | hits[2] | hits[3]) & allowed[panel]:
                    continue
                store(found, 0, sa)
                store(found, 1, sb)
                store(found, 2, sc)
                store(found, 3, sd)
                for member in range(min(4, count - group)):
                    row, bits = active[group + member], hits[member] & allowed[panel]
                    while bits:
                        lane = np.int64(trailing_zeros(bits))
                        bits &= bits - U64(1)
                        score, item = found[member, lane], items[panel * PANEL + lane]
                        if score >= scores[row, 0] and not _holds(seen_offsets, seen, row, item):
                            offer(scores, positions, row, score, item)


@inlined
def _add_rows(history, row, weights, totals, visitor, touched):  # type: ignore[no-untyped-def]
    """`totals += history[row] @ weights`. Lists the places that it touched, and counts them."""
    count = 0
    first, stop = span(history.offsets, row)
    for entry in range(first, stop):
        value = history.values[entry]
        begin, end = span(weights.offsets, history.columns[entry])
        for at in range(begin, end):
            item = weights.columns[at]
            touched[count] = item  # no branch: a repeat is overwritten by the next
            count += visitor[item] != row
            visitor[item] = row
            totals[item] += value * weights.values[at]
    return count


@kernel
def offer_sums(
    history: Any,
    weights: Any,
    start: int,
    priors: Array,
    order: Array,
    allowed: Array,
    seen_offsets: Array,
    seen: Array,
    scores: Array,
    positions: Array,
) -> None:
    """Offer each row `priors + history @ weights` for a block of items from position `start`.

    Both are compressed rows. Items with no term are taken in `order`, which is by falling prior.
    """
    totals, visitor = np.zeros(len(priors), F32), np.full(len(priors), -1, np.int32)
    touched = np.empty(len(priors) + 1, np.uint32)
    for row in range(len(scores)):
        count = _add_rows(history, row, weights, totals, visitor, touched)
        for place in range(count + len(order)):
            item = touched[place] if place < count else order[place - count]
            score, totals[item] = totals[item] + priors[item], 0
            if place >= count and score < scores[row, 0]:
                break
            if score < scores[row, 0] or (place >= count and visitor[item] == row):
                continue
            if allowed[item] and not _holds(seen_offsets, seen, row, start + item):
                offer(scores, positions, row, score, start + item)


@kernel
def pair_sums(history: Any, weights: Any, priors: Array, rows: Array, items: Array) -> Array:
    """The scores that `offer_sums` gives to some pairs, whose `rows` ascend."""
    totals, visitor = np.zeros(len(priors), F32), np.full(len(priors), -1, np.int32)
    touched, count = np.empty(len(priors) + 1, np.uint32), 0
    sums = np.empty(len(rows), F32)
    for pair in range(len(rows)):
        if pair == 0 or rows[pair] != rows[pair - 1]:
            for place in range(count):
                totals[touched[place]] = 0
            count = _add_rows(history, rows[pair], weights, totals, visitor, touched)
        sums[pair] = totals[items[pair]] + priors[items[pair]]
    return sums
