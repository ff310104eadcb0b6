"""Preconditioned conjugate gradient on each row's own quadratic.

A row has factors `u` and perhaps a bias `b`, and its quadratic is

    Σⱼ (xⱼ − offset − biasⱼ − b − u·vⱼ)² + diagonal ‖u‖² − 2 u·towards + the same for b.

Its Hessian is close to `count × C + diagonal`, where C is the mean of `v vᵀ` over all entries. In
C's eigenbasis that is cheap to invert, and with it one step does the work of three plain ones.
For wide rows, only the leading eigenvectors are told apart.

For implicit feedback the quadratic is `uᵀ G u + Σⱼ (1 + wⱼ) (pⱼ − u·vⱼ)² − (u·vⱼ)²`, where
`wⱼ = alpha |xⱼ|` and `pⱼ = xⱼ > 0`. The basis then makes G the identity as well.
"""

import numpy as np

from dcf.kernels.compiler import inlined, kernel
from dcf.kernels.products import Array, Lanes, lookahead, span
from dcf.kernels.vector import (
    dot,
    dots,
    fma,
    full,
    gather,
    load,
    maximum,
    prefetch,
    store,
    where_positive,
)

F32, U64 = np.float32, np.uint64
TINY = F32(1e-25)
CACHED_ROW = U64(2048)
WIDEST_INTERLEAVED = 48  # four wider rows at once would not fit the registers
WIDE_LOOKAHEAD = U64(12)


@inlined
def _term(values, biases, weights, columns, entry, level, fit):  # type: ignore[no-untyped-def]
    """An entry's weighted residual and its loss. With no values, the target is zero.

    With `weights`, the `level` is alpha.
    """
    if weights is not None:
        weight, pull = level * abs(weights[entry]), F32(0)
        if values is not None:
            pull = (F32(1) + weight) * F32(values[entry] > 0)
        error = pull - weight * fit
        return error, pull - fit * (pull + error)
    miss = -level
    if values is not None:
        miss += values[entry]
    if biases is not None:
        miss -= biases[columns[entry]]
    return miss - fit, (miss - fit) * (miss - fit)


@inlined
def _residuals(columns, values, table, biases, weights, start, stop, u, level, lanes):  # type: ignore[no-untyped-def]
    """`Σ e v`, `Σ e` and `Σ e²` over a row's residuals `e`, with four entries in flight."""
    even, odd, total, squares = full(0, lanes), full(0, lanes), F32(0), 0.0
    at, ahead = start, lookahead(table)
    # A second pass finds a short row's factors in the cache, and must not evict them.
    limit = U64(len(columns)) if values is not None else stop * U64(stop - start > CACHED_ROW)
    while len(lanes) <= WIDEST_INTERLEAVED and at + U64(4) <= stop:
        if at + ahead + U64(4) <= limit:
            for later in range(at + ahead, at + ahead + U64(4)):
                prefetch(table, columns[later], lanes)
                if biases is not None:
                    prefetch(biases, columns[later], (0,))
        a, b, c, d = at, at + U64(1), at + U64(2), at + U64(3)
        va, vb = gather(table, columns[a], lanes), gather(table, columns[b], lanes)
        vc, vd = gather(table, columns[c], lanes), gather(table, columns[d], lanes)
        fits = dots(u, (va, vb, vc, vd))
        ea, la = _term(values, biases, weights, columns, a, level, fits[0])
        eb, lb = _term(values, biases, weights, columns, b, level, fits[1])
        ec, lc = _term(values, biases, weights, columns, c, level, fits[2])
        ed, ld = _term(values, biases, weights, columns, d, level, fits[3])
        even, odd = fma(ec, vc, fma(ea, va, even)), fma(ed, vd, fma(eb, vb, odd))
        total += (ea + eb) + (ec + ed)
        squares += (la + lb) + (lc + ld)
        at += U64(4)
    for entry in range(at, stop):
        if len(lanes) > WIDEST_INTERLEAVED and entry + WIDE_LOOKAHEAD < limit:
            prefetch(table, columns[entry + WIDE_LOOKAHEAD], lanes)
        v = gather(table, columns[entry], lanes)
        error, loss = _term(values, biases, weights, columns, entry, level, dot(u, v))
        even = fma(error, v, even)
        total += error
        squares += loss
    return even + odd, total, squares


@inlined
def _times(vector, matrix, scratch, lanes):  # type: ignore[no-untyped-def]
    """`vector @ matrix`, for a padded matrix with an even number of rows."""
    store(scratch, 0, vector)
    even, odd = full(0, lanes), full(0, lanes)
    for row in range(0, len(matrix), 2):
        even = fma(scratch[0, row], gather(matrix, row, lanes), even)
        odd = fma(scratch[0, row + 1], gather(matrix, row + 1, lanes), odd)
    return even + odd


@kernel
def solve_rows(
    offsets: Array,
    columns: Array,
    values: Array,
    table: Array,
    biases: Array,
    weights: Array,
    gram: Array,
    offset: float,
    own: Array,
    out: Array,
    diagonal: Array,
    strength: Array,
    centre: Array,
    pull: Array,
    degrees: Array,
    bias_strength: float,
    bias_share: float,
    basis: Array,
    inverse: Array,
    spectrum: Array,
    remainder: float,
    narrow: Lanes,
    steps: int,
    relaxation: float,
    non_negative: bool,
    losses: Array,
    lanes: Lanes,
) -> None:
    """Improve each row of `own` into `out`. `losses` gets its squared error and penalty before.

    With `biases`, the opposite side's, the last column of `own` is the bias; else pass None.
    `diagonal` to `bias_share` are those of `dcf.solvers.penalty.Penalty`. C is
    `basis @ diag(spectrum) @ inverse`, and if `basis` is `narrow`, `remainder` times the identity
    in all other directions. No row's step raises the objective, graph terms included.

    For implicit feedback `weights` are the values again, `gram` is G and `offset` is alpha; else
    pass None for the first two.
    """
    rank = own.shape[1] - (biases is not None)
    scratch = np.zeros((1, max(len(lanes), 2)), F32)
    scratch[0, :rank] = 1
    live, eigenvalues = load(scratch, 0, lanes), load(spectrum, 0, narrow)
    middle, zero = load(centre, 0, lanes) * live, full(0, lanes)
    others = F32(remainder * max(rank - len(narrow), 0))
    typical = (dot(eigenvalues, full(1, narrow)) + others) / F32(max(rank, 1))
    for row in range(len(own)):
        start, stop = span(offsets, row)
        count, stiffness = F32(stop - start), diagonal[row]
        u, b = load(own, row, lanes) * live, F32(0)
        towards, b_towards, b_stiffness = strength[row] * middle, F32(0), F32(0)
        if len(pull):
            towards = fma(load(pull, row, lanes), live, towards)
        if biases is not None:
            b, b_stiffness = own[row, rank], F32(bias_strength) + F32(bias_share) * degrees[row]
            b_towards = F32(bias_strength) * centre[0, rank] + (
                pull[row, rank] if len(pull) else F32(0)
            )
        level = F32(offset) + b
        r, b_r, losses[row, 0] = _residuals(
            columns, values, table, biases, weights, start, stop, u, level, lanes
        )
        slack, b_slack = towards - stiffness * u, b_towards - b_stiffness * b
        floor = stiffness
        if gram is not None:
            slack, floor, count = slack - _times(u, gram, scratch, lanes), F32(1), F32(0)
            for entry in range(start, stop):
                count += abs(values[entry])
            count *= level
        losses[row, 1] = -dot(u, slack) - b * b_slack
        r, b_r = r + slack, b_r + b_slack

        rest = F32(len(narrow) < len(lanes)) / max(F32(remainder) * count + floor, TINY)
        scales = F32(1) / maximum(fma(eigenvalues, count, floor), TINY) - rest
        b_scale = F32(0) if biases is None else F32(1) / max(count + b_stiffness, TINY)
        move, b_move, gain = zero, F32(0), F32(0)
        p, b_p, curved, b_curved, curvature = zero, F32(0), zero, F32(0), F32(1)
        for _ in range(steps):
            at, free, plain = u + move, live, zero
            if non_negative:  # coordinates that a plain gradient step would clip go to zero
                plain = r / max(typical * count + stiffness, TINY)
                free = at + plain
            rotated = _times(where_positive(free, r), basis, scratch, narrow)
            z = where_positive(
                free, fma(rest, r, _times(rotated * scales, inverse, scratch, lanes))
            )
            b_z = b_r * b_scale
            beta = -(dot(z, curved) + b_z * b_curved) / curvature
            p, b_p = fma(beta, p, z), b_z + beta * b_p
            if non_negative:
                p = where_positive(free, maximum(at + p, 0)) - at
                if dot(p, r) <= F32(0.05) * dot(z, r):  # clipping spoilt the direction
                    p = maximum(free, 0) - at
            shift = b_p if gram is None else level
            curved, b_curved, _ = _residuals(
                columns, None, table, None, weights, start, stop, p, shift, lanes
            )
            curved, b_curved = stiffness * p - curved, b_stiffness * b_p - b_curved
            if gram is not None:
                curved = curved + _times(p, gram, scratch, lanes)
            curvature = dot(p, curved) + b_p * b_curved
            if not curvature > TINY:
                break
            length = (dot(p, r) + b_p * b_r) / curvature
            if non_negative:
                length = min(max(length, F32(0)), F32(1))
            move, b_move = fma(length, p, move), b_move + length * b_p
            r, b_r = r - length * curved, b_r - length * b_curved
            gain += length * length * curvature

        # Linked rows move at the same time, which can cost up to degree × ‖move‖².
        crowding = degrees[row] * (dot(move, move) + F32(bias_share) * b_move * b_move)
        stretch = max(min(F32(relaxation), F32(2) * gain / max(gain + crowding, TINY)), F32(1))
        moved = fma(stretch, move, u)
        store(out, row, maximum(moved, 0) if non_negative else moved)
        if biases is not None:
            out[row, rank] = b + stretch * b_move
