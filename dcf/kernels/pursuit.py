"""Sparse codes with a limit on their number."""

import numpy as np

from dcf.kernels.compiler import inlined, kernel
from dcf.kernels.lasso import subtract
from dcf.kernels.products import Array


@kernel
def pursue(targets: Array, gram: Array, columns: Array, codes: Array) -> None:
    """Non-negative orthogonal matching pursuit, from each row's inner products with unit atoms.

    Each step adds the atom that agrees best with the residual, and refits by Lawson and Hanson's
    rule, which drops atoms whose code would turn negative. Unused places keep the code 0.
    """
    most = columns.shape[1]
    lower, fitted = np.zeros((most, most)), np.zeros(most)
    slopes = np.empty(len(gram))
    for row in range(len(targets)):
        atoms, weights, count, floor = columns[row], codes[row], 0, 0.0
        for _ in range(3 * most):
            for atom in range(len(gram)):
                slopes[atom] = targets[row, atom]
            for member in range(count):
                subtract(slopes, gram[atoms[member]], weights[member])
            best = np.argmax(slopes)
            floor = floor or 1e-5 * slopes[best]
            if count == most or slopes[best] <= max(floor, 0.0):
                break
            atoms[count] = best
            count += 1
            while count:
                _solve(gram, targets[row], atoms, count, lower, fitted)
                share, blocking = 1.0, -1
                for member in range(count):
                    if fitted[member] <= 0:
                        reach = weights[member] / max(weights[member] - fitted[member], 1e-300)
                        if reach <= share:
                            share, blocking = reach, member
                for member in range(count):
                    weights[member] += share * (fitted[member] - weights[member])
                if blocking < 0:
                    break
                count -= 1
                atoms[blocking], weights[blocking] = atoms[count], weights[count]
                weights[count] = 0


@inlined
def _solve(gram: Array, target: Array, atoms: Array, count: int, lower: Array, out: Array) -> None:
    """Least squares on some atoms, by Cholesky."""
    for row in range(count):
        out[row] = target[atoms[row]]
        for column in range(row + 1):
            rest = gram[atoms[row], atoms[column]]
            for k in range(column):
                rest -= lower[row, k] * lower[column, k]
            if column < row:
                lower[row, column] = rest / lower[column, column]
                out[row] -= lower[row, column] * out[column]
            else:
                lower[row, row] = np.sqrt(max(rest, 1e-12))
        out[row] /= lower[row, row]
    for row in range(count - 1, -1, -1):
        for k in range(row + 1, count):
            out[row] -= lower[k, row] * out[k]
        out[row] /= lower[row, row]
