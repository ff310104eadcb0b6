"""Row-wise least squares by conjugate gradient, one block of rows at a time."""

from typing import NamedTuple

import numpy as np

from dcf.engine import Stripe, Table, padded
from dcf.kernels.conjugate import solve_rows
from dcf.kernels.vector import lanes_of
from dcf.solvers.penalty import Penalty

# The kernel needs all of a row's opposite factors at once. Longer rows are folded into a Gram
# matrix instead, whatever the budget, so that the budget never changes the result.
LONG_ROW = 1 << 19
FOLD_ENTRIES = 1 << 17
SAMPLES_PER_FACTOR = 12
LEADING = 32  # eigenvectors in the preconditioner; all of them would cost each row rank²


class Effort(NamedTuple):
    steps: int
    relaxation: float = 1.0  # above 1, overshoot: alternating updates then converge sooner
    non_negative: bool = False


class AllCells(NamedTuple):
    """Implicit feedback: every cell counts, and a rating x adds `alpha |x|` to its weight."""

    gram: np.ndarray  # of the opposite factors, plus the ridge
    alpha: float

    def normal_equations(self, factors: np.ndarray, values: np.ndarray) -> np.ndarray:
        """What some ratings add to the Gram matrix of the factors and the targets."""
        weights, liked = self.alpha * np.abs(values, dtype=float), values > 0
        design = np.column_stack([factors, liked])
        gram = design.T @ (design * weights[:, None])
        gram[-1] = gram[:, -1] = gram[-1] + design[liked].sum(axis=0)
        return gram


def with_bias_apart(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factors and biases as two tables, so that the bias does not widen every vector."""
    return rows[:, :-1], rows[:, -1]


def update(
    stripe: Stripe,
    own: np.ndarray,
    other: Table,
    penalty: Penalty,
    scored: bool,
    effort: Effort,
    offset: float = 0.0,
    cells: AllCells | None = None,
) -> tuple[np.ndarray, float]:
    """The improved rows, and the old rows' penalty plus, if `scored`, their squared error.

    If `other` has its biases apart, the last column of `own` is a bias.
    """
    out, losses = np.empty_like(own), np.zeros((len(own), 2))
    spectrum = _spectrum(stripe, other, cells)
    gram, level = (_square(cells.gram), cells.alpha) if cells else (None, offset)
    long_rows = np.flatnonzero(stripe.counts() > LONG_ROW).tolist()
    for first, stop in zip(
        [0, *(row + 1 for row in long_rows)], [*long_rows, len(own)], strict=True
    ):
        for rows, tile, table, *biases in other.tiles(stripe.band(first, stop), whole_rows=True):
            rows = slice(first + rows.start, first + rows.stop)
            solve_rows(
                *tile, table, biases[0] if biases else None, tile.values if cells else None, gram,
                float(level), own[rows], out[rows], *penalty.band(rows), *spectrum, *effort,
                losses[rows], lanes_of(table),
            )  # fmt: skip
    for row in long_rows:
        out[row], losses[row] = _solve_long_row(
            stripe.band(row, row + 1), own[row], other, penalty.band(slice(row, row + 1)),
            effort.non_negative, offset, cells,
        )  # fmt: skip
    error, cost = losses.sum(axis=0)
    return out, float(cost + error * scored)


def _square(matrix: np.ndarray) -> np.ndarray:
    return padded(np.pad(matrix, ((0, len(matrix) % 2), (0, 0))))


def _spectrum(stripe: Stripe, other: Table, cells: AllCells | None) -> tuple:
    """Eigenvectors and values of the mean `v vᵀ` over a sample of the block's entries."""
    rank = other.width
    stride = len(stripe.columns) // (SAMPLES_PER_FACTOR * max(rank, 16)) + 1
    (table, *_), places = other.lookup(stripe.columns[::stride])
    sample = table[places, :rank].astype(float)
    second, frame = sample.T @ sample / max(len(sample), 1), np.eye(rank)
    if cells:
        frame = np.linalg.inv(np.linalg.cholesky(cells.gram)).T
    elif rank > LEADING:
        frame = np.linalg.qr(second @ second @ second[:, :LEADING])[0]
    values, vectors = np.linalg.eigh(frame.T @ second @ frame)
    least = 1e-6 * values.max(initial=0)
    remainder = max((np.trace(second) - values.sum()) / max(rank - len(values), 1), least)
    basis, spectrum = frame @ vectors, padded(values.clip(min=least)[None])
    return _square(basis), _square(basis.T), spectrum, float(remainder), lanes_of(spectrum)


def _solve_long_row(
    row: Stripe,
    own: np.ndarray,
    other: Table,
    penalty: Penalty,
    non_negative: bool,
    offset: float,
    cells: AllCells | None,
) -> tuple[np.ndarray, tuple[float, float]]:
    """Solve one row exactly, from the Gram matrix of its columns' factors and its targets."""
    size, rank = len(own), other.width
    gram = np.zeros((size + 1, size + 1))
    if cells:
        gram[:size, :size] = cells.gram
    for start in range(0, len(row.columns), FOLD_ENTRIES):
        entries = slice(start, start + FOLD_ENTRIES)
        (table, *biases), places = other.lookup(row.columns[entries])
        if cells:
            gram += cells.normal_equations(table[places, :rank], row.values[entries])
            continue
        design = np.ones((len(places), size + 1))
        design[:, :rank] = table[places, :rank]
        design[:, size] = row.values[entries] - offset - (biases[0][places] if biases else 0)
        gram += design.T @ design
    is_bias = np.arange(size) == rank
    bias_stiffness = penalty.bias_strength + penalty.bias_share * penalty.degrees
    stiffness = np.where(is_bias, bias_stiffness, penalty.diagonal)
    towards = np.where(is_bias, penalty.bias_strength, penalty.strength) * penalty.centre[0]
    towards = towards + penalty.pull.sum(axis=0)
    residual = np.append(own, -1.0)
    losses = residual @ gram @ residual, own @ (stiffness * own - towards)
    hessian = gram[:size, :size] + np.diag(stiffness + 1e-9 * np.trace(gram) / size + 1e-30)
    lower = np.linalg.cholesky(hessian)
    target = np.linalg.solve(lower, gram[:size, size] + towards)
    if not non_negative:
        return np.linalg.solve(lower.T, target), losses
    from scipy.optimize import nnls

    return nnls(lower.T, target)[0], losses
