"""Everything in the objective but the squared error, as one row update sees it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dcf.engine import Blocks, Total
from dcf.kernels.products import weighted_sum
from dcf.solvers.problem import Side

# Shrinking to the mean leaves the mean itself free. Without this share of ordinary ridge the
# scales would drift, the penalties fade, and the objective have no minimum.
RIDGE = 0.002
F32 = np.float32


class Shrinkage(NamedTuple):
    """A side's settings. A row's strength is `l2 + per_rating × its number of ratings`."""

    l2: float = 0
    per_rating: float = 0
    weights: Sequence[float] = ()  # of the graphs
    to_mean: bool = True  # else the factors shrink to zero
    bias: float | None = None  # the strength for the last column, if that is a bias
    bias_share: float = 1  # of the graphs' weights, for that column


class Penalty(NamedTuple):
    """For each row of a block, `diagonal ‖u‖² − 2 u·(strength × centre + pull)`.

    The mean row and the neighbours stay frozen while a side is updated. A bias has
    `bias_strength` in place of `strength`, and that plus `bias_share × degrees` as its `diagonal`.
    """

    diagonal: np.ndarray
    strength: np.ndarray
    centre: np.ndarray  # one row
    pull: np.ndarray  # Σ weight × W @ U, with no rows if there is no graph
    degrees: np.ndarray  # Σ weight × degrees
    bias_strength: float = 0.0
    bias_share: float = 1.0

    def band(self, rows: slice) -> "Penalty":
        by_row = ("diagonal", "strength", "pull", "degrees")
        return self._replace(**{name: getattr(self, name)[rows] for name in by_row})


def penalties(side: Side, rows: Blocks, shrinkage: Shrinkage) -> Blocks:
    """The `Penalty` of each block of `rows`, lazily."""
    strength = side.counts.map(_strength, shrinkage)
    has_mean = shrinkage.to_mean and (shrinkage.l2 or shrinkage.per_rating)
    needs_centre = has_mean or shrinkage.bias is not None
    centre = Total(rows.map(_moments, strength, shrinkage), then=_mean) if needs_centre else None
    graphs = [
        term
        for laplacian in side.laplacians
        for term in (laplacian.degrees, laplacian.multiply(rows))
    ]
    return rows.map(_penalty, strength, centre, shrinkage, *graphs)


def _strength(counts: np.ndarray, shrinkage: Shrinkage) -> np.ndarray:
    return F32(shrinkage.l2) + F32(shrinkage.per_rating) * counts


def _moments(rows: np.ndarray, strength: np.ndarray, shrinkage: Shrinkage) -> tuple:
    """Weighted sums of each column, and of the weights."""
    totals, weights = np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    if shrinkage.to_mean:
        totals, weights[:] = weighted_sum(rows, strength), strength.sum(dtype=float)
    if shrinkage.bias is not None:
        totals[-1], weights[-1] = rows[:, -1].sum(dtype=float), len(rows)
    return totals, weights


def _mean(moments: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return (moments[0] / np.maximum(moments[1], 1e-300)).astype(F32)[None]


def _penalty(
    rows: np.ndarray,
    strength: np.ndarray,
    centre: np.ndarray | None,
    shrinkage: Shrinkage,
    *graphs: np.ndarray,
) -> Penalty:
    degrees, pull = np.zeros(len(rows), F32), np.zeros((0, rows.shape[1]), F32)
    for weight, degree, product in zip(shrinkage.weights, graphs[::2], graphs[1::2], strict=True):
        degrees += F32(weight) * degree[:, 0]
        pull = pull + F32(weight) * product if len(pull) else F32(weight) * product
    if shrinkage.bias is not None:
        pull[:, -1] *= F32(shrinkage.bias_share)
    if centre is None:
        centre = np.zeros((1, rows.shape[1]), F32)
    diagonal = strength * F32(1 + RIDGE * shrinkage.to_mean) + degrees
    bias = float(shrinkage.bias or 0), float(shrinkage.bias_share)
    return Penalty(diagonal, strength, centre, pull, degrees, *bias)
