"""Non-negative sparse regression from a Gram matrix.

Each problem is `min ½ wᵀ (G + l2 I) w − (g − l1)ᵀ w` over `w ≥ 0`. A coordinate's slope is
`g − l1 − (G w)`: how fast the objective falls as it grows, before the ridge is counted.
"""

from typing import Any

import numpy as np

from dcf.kernels.compiler import inlined, kernel
from dcf.kernels.products import Array, span
from dcf.kernels.topk import offer

F32, U64 = np.float32, np.uint64
MOST_PASSES = 500
NEVER = F32(-1e30)  # the slope of an item's weight on itself


@kernel
def add_overlaps(items: Any, users: Any, start: int, out: Array) -> None:
    """`out += items @ users`, for the block of users from position `start`."""
    for row in range(len(out)):
        first, stop = span(items.offsets, row)
        for entry in range(first, stop):
            user, value = np.int64(items.columns[entry]) - start, items.values[entry]
            if 0 <= user < len(users.offsets) - 1:
                begin, end = span(users.offsets, user)
                for at in range(begin, end):
                    out[U64(row), users.columns[at]] += value * users.values[at]


@kernel
def list_candidates(gram: Any, rows: Array, l1: float, most: int, out: Any) -> None:
    """For some rows of a `Gram`, the items whose weight can be positive, and their slopes at 0.

    A row with more than `most` lists every item, which makes its later work contiguous.
    """
    width, used, sparse = gram.dense.shape[1], U64(0), gram.sparse
    for place, row in enumerate(rows):
        own, slot, before = gram.start + row, gram.slots[row], used
        if slot >= 0:
            count = 0
            for item in range(U64(width)):
                out.columns[used + item] = item
                out.values[used + item] = gram.dense[U64(slot), item] - F32(l1)
                count += gram.dense[U64(slot), item] > F32(l1)
            out.values[used + U64(own)] = NEVER
            if count > most:
                used += U64(width)
            else:
                for at in range(before, before + U64(width)):
                    out.columns[used], out.values[used] = out.columns[at], out.values[at]
                    used += U64(out.values[at] > 0)
        first, stop = span(sparse.offsets, row)
        for at in range(first, stop):
            out.columns[used], out.values[used] = sparse.columns[at], sparse.values[at] - F32(l1)
            used += U64(out.values[used] > 0 and sparse.columns[at] != own)
        out.offsets[place + 1] = used


@inlined
def subtract(target: Array, source: Array, factor: np.float32) -> None:
    for at in range(U64(len(target))):
        target[at] -= factor * source[at]


@inlined
def _gather(target: Array, source: Array, items: Array, first: np.uint64) -> None:
    """Four at a time, because a CPU's own gather instruction is often slower than plain loads."""
    at, size = U64(first), U64(len(items))
    while at + U64(4) <= size:
        a, b = source[items[at]], source[items[at + U64(1)]]
        c, d = source[items[at + U64(2)]], source[items[at + U64(3)]]
        target[at], target[at + U64(1)], target[at + U64(2)], target[at + U64(3)] = a, b, c, d
        at += U64(4)
    for rest in range(at, size):
        target[rest] = source[items[rest]]


@inlined
def _subtract_fours(gram: Any, picks: Any, at: Any, stop: Any, target: Array) -> np.uint64:
    """Subtract dense rows four in a pass while there are four. Return the next pick."""
    while at + U64(4) <= stop:
        rows, factors = picks.columns[at:], picks.values[at:]
        i, j = gram.slots[rows[0] - gram.start], gram.slots[rows[1] - gram.start]
        k, m = gram.slots[rows[2] - gram.start], gram.slots[rows[3] - gram.start]
        if min(i, j, k, m) < 0:
            break
        a, b, c, d = gram.dense[i], gram.dense[j], gram.dense[k], gram.dense[m]
        w, x, y, z = factors[0], factors[1], factors[2], factors[3]
        for n in range(U64(len(target))):
            target[n] = target[n] - w * a[n] - x * b[n] - y * c[n] - z * d[n]
        at += U64(4)
    return at


@kernel
def subtract_rows(
    gram: Any, picks: Any, wanted: Any, bases: Array, stacked: bool, out: Array, marks: Array
) -> None:
    """For each problem and each of its `picks` i in this `Gram`, subtract `value × G[i, wanted]`.

    That goes to `out` from the problem's base. With `stacked`, each `G[i, wanted]` is instead
    written there as it is, one after another, at least from the diagonal on. `marks` is scratch
    that holds zeros.
    """
    sparse = gram.sparse
    for problem in range(len(bases)):
        begin, end = span(wanted.offsets, problem)
        items, is_marked = wanted.columns[begin:end], False
        first, stop = span(picks.offsets, problem)
        own = picks.columns[first:stop]
        low = first + U64(np.searchsorted(own, gram.start))
        high = first + U64(np.searchsorted(own, gram.start + len(gram.slots)))
        if not stacked and len(items) == gram.dense.shape[1]:
            low = _subtract_fours(gram, picks, low, high, out[bases[problem] :][: len(items)])
        for pick in range(low, high):
            row, factor = np.int64(picks.columns[pick]) - gram.start, picks.values[pick]
            base = bases[problem] + np.int64(pick - first) * len(items) * stacked
            target, slot = out[base : base + len(items)], gram.slots[row]
            if slot >= 0 and stacked:
                _gather(target, gram.dense[slot], items, pick - first)
            elif slot >= 0 and len(items) == gram.dense.shape[1]:
                subtract(target, gram.dense[slot], factor)
            elif slot >= 0:
                for at in range(U64(len(items))):
                    target[at] -= factor * gram.dense[U64(slot), items[at]]
            else:
                if stacked:
                    target[:], factor = 0, F32(-1)
                if not is_marked:
                    for at in range(U64(len(items))):
                        marks[items[at]] = at + U64(1)
                    is_marked = True
                head, tail = span(sparse.offsets, row)
                for at in range(head, tail):
                    mark = U64(marks[sparse.columns[at]])
                    if mark:
                        target[mark - U64(1)] -= factor * sparse.values[at]
        if is_marked:
            for item in items:
                marks[item] = 0


@kernel
def choose_working(
    candidates: Any,
    slopes: Array,
    weights: Any,
    squares: Array,
    l2: float,
    first: int,
    added: int,
    most: int,
    places: Array,
    chosen: Array,
    figures: Array,
) -> None:
    """Mark as `chosen` each problem's positive weights and the zeros with most to gain by moving.

    `candidates.values` are the slopes at 0, and `squares` the diagonal of G. `places` gets each
    weight's index among the candidates. `figures` gets each problem's objective, and the sum of
    what single moves would gain.
    """
    scores, indices = np.empty(most, F32), np.empty(most, np.int32)
    for problem in range(len(figures)):
        begin, end = span(candidates.offsets, problem)
        entry, stop = span(weights.offsets, problem)
        count = int(np.int64(stop - entry))
        crowded = count + added // 4 > most  # then positive weights compete for places too
        size = most if crowded else min(added if count else first, most - count)
        heap, members = scores[:size].reshape(1, size), indices[:size].reshape(1, size)
        heap[:], members[:] = 0, -1
        objective, gains = 0.0, 0.0
        for at in range(begin, end):
            item, slope, weight = candidates.columns[at], slopes[at], F32(0)
            if entry < stop and weights.columns[entry] == item:
                weight, places[entry], chosen[at] = weights.values[entry], at, not crowded
                entry += U64(1)
                slope -= F32(l2) * weight
                objective -= 0.5 * weight * (np.float64(candidates.values[at]) + slope)
            elif slope <= 0:
                continue
            curvature = squares[item] + F32(l2)
            move = max(slope / curvature, -weight)
            gain = move * (slope - F32(0.5) * curvature * move)
            gains += gain
            if gain > heap[0, 0] and (crowded or weight == 0):
                offer(heap, members, 0, gain, np.int32(at - begin))
        for member in indices[:size]:
            if member >= 0:
                chosen[begin + U64(member)] = True
        figures[problem, 0], figures[problem, 1] = objective, gains


@inlined
def _mirror(grams: Array, base: np.uint64, size: np.uint64) -> None:
    """Fill a matrix's lower triangle from its upper one, four rows at a time."""
    whole = size - size % U64(4)
    for top in range(U64(0), whole, U64(4)):
        source, target = base + top, base + top * size
        for column in range(top):
            at = source + column * size
            a, b, c, d = grams[at], grams[at + U64(1)], grams[at + U64(2)], grams[at + U64(3)]
            at = target + column
            grams[at], grams[at + size] = a, b
            grams[at + U64(2) * size], grams[at + U64(3) * size] = c, d
    for row in range(size):
        for column in range(row - row % U64(4) if row < whole else U64(0), row):
            grams[base + row * size + column] = grams[base + column * size + row]


@kernel
def descend(
    offsets: Array,
    bases: Array,
    grams: Array,
    halved: bool,
    l2: float,
    enough: Array,
    slopes: Array,
    weights: Array,
) -> None:
    """Coordinate descent on each problem, until a pass gains no more than `enough`.

    A problem's `slopes` and `weights` lie between its `offsets`, and its G at its base in `grams`.
    If `halved`, only G's upper triangle is there yet.
    """
    for problem in range(len(bases)):
        begin, end = span(offsets, problem)
        size, own = end - begin, slopes[begin:end]
        if halved:
            _mirror(grams, U64(bases[problem]), size)
        for _ in range(MOST_PASSES):
            gained = F32(0)
            for at in range(size):
                weight, base = weights[begin + at], U64(bases[problem]) + at * size
                if weight == 0 and own[at] <= 0:
                    continue
                curvature = grams[base + at] + F32(l2)
                move = max((own[at] - F32(l2) * weight) / max(curvature, F32(1e-30)), -weight)
                weights[begin + at] = weight + move
                gained += F32(0.5) * curvature * move * move
                subtract(own, grams[base : base + size], move)
            if gained <= enough[problem]:
                break
