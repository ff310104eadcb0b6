"""What the Gibbs sampler needs besides least squares: normal noise, and a few fused passes."""

from functools import cache
from statistics import NormalDist

import numpy as np

from dcf.kernels.compiler import kernel
from dcf.kernels.hashing import mix
from dcf.kernels.products import Array, Lanes, fetch, span
from dcf.kernels.vector import dot, fma, full, load, store

U64 = np.uint64
BITS, PER_HASH = 12, 5  # a table of this many bits stays in the first-level cache


@cache
def _quantiles() -> Array:
    size = 1 << BITS
    values = np.array([NormalDist().inv_cdf((number + 0.5) / size) for number in range(size)])
    return (values / values.std()).astype(np.float32)


@kernel
def _look_up(offsets: Array, keys: Array, seed: int, quantiles: Array) -> Array:
    out = np.empty(offsets[-1] + PER_HASH, np.float32)  # a row may write past its end
    for row in range(len(keys)):
        stream = mix(mix(U64(seed)) ^ U64(keys[row]))
        start, stop = span(offsets, row)
        for at in range(start, stop, U64(PER_HASH)):
            bits = mix(stream + U64(at) - start)
            for part in range(PER_HASH):
                out[U64(at) + U64(part)] = quantiles[bits >> U64(BITS * part) & U64(2**BITS - 1)]
    return out[:-PER_HASH]


def normal_entries(offsets: Array, keys: Array, seed: int) -> Array:
    """A standard normal number for each entry, from its row's key and its place in the row."""
    return _look_up(offsets, keys, seed, _quantiles())


def normal_rows(keys: Array, columns: int, seed: int) -> Array:
    """A row of standard normal numbers for each key."""
    return normal_entries(np.arange(len(keys) + 1) * columns, keys, seed).reshape(-1, columns)


@kernel
def add_errors(
    offsets: Array,
    columns: Array,
    values: Array,
    table: Array,
    own: Array,
    slopes: Array,
    squares: Array,
    lanes: Lanes,
) -> None:
    """Add `Σ e v` to each row's slope and `Σ e²` to its squares, where `e = value − own·v`."""
    for row in range(len(own)):
        mine, slope, total = load(own, row, lanes), load(slopes, row, lanes), squares[row]
        start, stop = span(offsets, row)
        for entry in range(start, stop):
            other = fetch(table, columns, entry, lanes)
            error = values[entry] - dot(mine, other)
            slope = fma(error, other, slope)
            total += error * error
        store(slopes, row, slope)
        squares[row] = total


@kernel
def targets(
    values: Array, columns: Array, biases: Array, weights: Array, mean: float, deviation: float
) -> Array:
    """Each rating standardised, less its column's bias, times its column's weight."""
    out, centre, scale = np.empty_like(values), np.float32(mean), np.float32(1 / deviation)
    for entry, column in enumerate(columns):
        out[entry] = ((values[entry] - centre) * scale - biases[column]) * weights[column]
    return out


@kernel
def descend(
    residuals: Array,
    diagonals: Array,
    solutions: Array,
    directions: Array,
    curves: Array,
    product: Array,
    numbers: Array,
    new: tuple,
    sums: Array,
    lanes: Lanes,
) -> None:
    """A step of `dcf.solvers.regression.solve`, from the parts of one `Descent` to the next's.

    `numbers` has a row each for the ridge, the turn and the length. `sums` gets the new scaled
    residual's squares, with the diagonal and with the ridge as weights.
    """
    ridge, turn, length = load(numbers, 0, lanes), load(numbers, 1, lanes), load(numbers, 2, lanes)
    size, squares = full(0, lanes), full(0, lanes)
    for row in range(len(product)):
        scaled, diagonal = load(residuals, row, lanes), load(diagonals, row, lanes)
        direction = fma(turn, load(directions, row, lanes), scaled)
        curved = fma(ridge, scaled, load(product, row, lanes)) / diagonal
        curved = fma(turn, load(curves, row, lanes), curved)
        scaled = scaled - length * curved
        store(new[0], row, scaled)
        store(new[1], row, fma(length, direction, load(solutions, row, lanes)))
        store(new[2], row, direction)
        store(new[3], row, curved)
        size, squares = fma(scaled * scaled, diagonal, size), fma(scaled, scaled, squares)
    store(sums, 0, size)
    store(sums, 1, ridge * squares)
