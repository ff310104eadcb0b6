"""Least squares over all cells of a matrix, with the missing ones as zeros, without forming them.

Were every cell a zero of weight 1, a row's quadratic would be `uᵀ G u`, where `G = VᵀV + l2 I`.
Each rating corrects one term of that.
"""

import numpy as np

from dcf.engine import Blocks, Stripe, Table, Total
from dcf.graphs.base import block_product
from dcf.solvers import conjugate
from dcf.solvers.penalty import Penalty

F32 = np.float32
GRAM_ROWS = 1 << 14  # converted to float64 at once


def gram_of(rows: np.ndarray) -> np.ndarray:
    parts = (rows[at : at + GRAM_ROWS].astype(float) for at in range(0, len(rows), GRAM_ROWS))
    return sum((part.T @ part for part in parts), np.zeros((rows.shape[1],) * 2))


def gram(rows: Blocks) -> Total:
    return Total(rows.map(gram_of))


def ridged(gram: np.ndarray, l2: float) -> np.ndarray:
    """Invertible even with no penalty and a rank above that of the ratings."""
    return gram + np.eye(len(gram)) * max(l2, 1e-6 * np.trace(gram) / len(gram), 1e-12)


def update_unweighted(
    stripe: Stripe, own: np.ndarray, other: Table, gram: np.ndarray, l2: float, scored: bool
) -> tuple[np.ndarray, float]:
    """The best rows for `‖X − U Vᵀ‖²`, and the old rows' penalty plus, if `scored`, that error."""
    pulls, squares = block_product(stripe, other), gram_of(own)
    loss = l2 * np.trace(squares)
    if scored:
        targets = np.einsum("i,i", stripe.values, stripe.values, dtype=float)
        loss += targets - 2 * (own * pulls).sum(dtype=float) + (squares * gram).sum()
    return pulls @ np.linalg.inv(ridged(gram, l2)).astype(F32), float(loss)


def update(
    stripe: Stripe,
    own: np.ndarray,
    other: Table,
    gram: np.ndarray,
    l2: float,
    scored: bool,
    alpha: float,
    effort: conjugate.Effort,
) -> tuple[np.ndarray, float]:
    """The same, where a rating x makes its cell `x > 0`, with the weight `1 + alpha |x|`."""
    zeros, none = np.zeros(len(own), F32), np.zeros((0, own.shape[1]), F32)
    penalty = Penalty(zeros, zeros, np.zeros((1, own.shape[1]), F32), none, zeros)
    cells = conjugate.AllCells(ridged(gram, l2), alpha)
    rows, loss = conjugate.update(stripe, own, other, penalty, True, effort, cells=cells)
    return rows, loss if scored else l2 * float(np.square(own).sum(dtype=float))
