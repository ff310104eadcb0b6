"""Multiplicative updates (Gu, Zhou and Ding 2010), one block of rows at a time."""

import numpy as np

from dcf.engine import Stripe, Table, padded_width
from dcf.kernels.multiplicative import FLOOR, TINY, add_terms, step
from dcf.kernels.vector import lanes_of
from dcf.solvers.penalty import Penalty


def _terms(
    stripe: Stripe, own: np.ndarray, other: Table, errors: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    observed, fitted = np.zeros_like(own), np.zeros_like(own)
    for rows, tile, table in other.tiles(stripe):
        sums = observed[rows], fitted[rows], None if errors is None else errors[rows]
        add_terms(*tile, table, own[rows], *sums, lanes_of(table))
    return observed, fitted


def update(
    stripe: Stripe, own: np.ndarray, other: Table, penalty: Penalty, scored: bool, root: bool
) -> tuple[np.ndarray, float]:
    """Eq. 5.16, `U ← U ⊙ √(((Y ⊙ X) V + λ L⁻ U) / ((Y ⊙ U Vᵀ) V + λ L⁺ U))`.

    Without the root the step is twice as long and still never raises the objective. Returns the
    new rows, and the old rows' penalty plus, if `scored`, their squared error.
    """
    errors = np.zeros(len(own)) if scored else None
    observed, fitted = _terms(stripe, own, other, errors)
    lanes = (0,) * padded_width(own.shape[1])
    loss = step(own, observed, fitted, *penalty[:4], root, lanes)
    return observed, loss + (0 if errors is None else float(errors.sum()))


def core_terms(stripe: Stripe, users: np.ndarray, items: Table, core: np.ndarray) -> tuple:
    """A block's part of `Uᵀ (Y ⊙ X) V`, of `Uᵀ (Y ⊙ U S Vᵀ) V` and of the squared error."""
    errors = np.zeros(len(users))
    observed, fitted = _terms(stripe, users @ core, items, errors)
    transposed = users.T.astype(float)
    return transposed @ observed, transposed @ fitted, float(errors.sum())


def update_core(core: np.ndarray, upper: np.ndarray, lower: np.ndarray, root: bool) -> np.ndarray:
    """Eq. 6.29, given its numerator and denominator."""
    ratio = upper / np.maximum(lower, TINY)
    return np.maximum(core * (np.sqrt(ratio) if root else ratio), FLOOR).astype(np.float32)
