"""The terms and the step of a multiplicative update."""

import numpy as np

from dcf.kernels.compiler import kernel
from dcf.kernels.products import Array, Lanes, fetch, span
from dcf.kernels.vector import dot, fma, load, maximum, sqrt, store

# No factor falls below this. Zero would be final, and products of smaller ones are denormal.
FLOOR = 1e-10
TINY = 1e-30


@kernel
def add_terms(
    offsets: Array,
    columns: Array,
    values: Array,
    table: Array,
    own: Array,
    observed: Array,
    fitted: Array,
    errors: Array,
    lanes: Lanes,
) -> None:
    """Add `(Y ⊙ X) V` to `observed`, `(Y ⊙ U Vᵀ) V` to `fitted` and each row's squared error.

    `errors` may be None, which compiles that part away.
    """
    for row in range(len(own)):
        mine = load(own, row, lanes)
        upper, lower = load(observed, row, lanes), load(fitted, row, lanes)
        error = 0.0 if errors is None else errors[row]
        start, stop = span(offsets, row)
        for entry in range(start, stop):
            other = fetch(table, columns, entry, lanes)
            prediction = dot(mine, other)
            upper = fma(values[entry], other, upper)
            lower = fma(prediction, other, lower)
            if errors is not None:
                error += np.float64(values[entry] - prediction) ** 2
        store(observed, row, upper)
        store(fitted, row, lower)
        if errors is not None:
            errors[row] = error


@kernel
def step(
    own: Array,
    observed: Array,
    fitted: Array,
    diagonal: Array,
    strength: Array,
    centre: Array,
    pull: Array,
    root: bool,
    lanes: Lanes,
) -> float:
    """Overwrite `observed` with the updated rows. Return the penalty on `own`.

    The arguments from `diagonal` to `pull` are those of `dcf.solvers.penalty.Penalty`.
    """
    penalty, middle = 0.0, load(centre, 0, lanes)
    for row in range(len(own)):
        mine = load(own, row, lanes)
        push, towards = diagonal[row] * mine, strength[row] * middle
        if len(pull):
            towards = towards + load(pull, row, lanes)
        penalty += dot(mine, push - towards)
        upper, lower = load(observed, row, lanes) + towards, load(fitted, row, lanes) + push
        ratio = maximum(upper, 0) / maximum(lower, TINY)
        store(observed, row, maximum(mine * (sqrt(ratio) if root else ratio), FLOOR))
    return penalty
