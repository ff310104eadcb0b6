"""The mean and the variance of the draws' predictions, in a size that does not grow with them.

The mean of n products `U Vᵀ` has n times their rank, and the mean of U times the mean of V is a
poor stand-in, because factors turn from draw to draw. So each draw is added to a running product,
which is then cut back to its leading singular vectors. That takes only small Gram matrices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dcf.engine import Blocks
from dcf.kernels.products import weighted_sum

F32 = np.float32
NEGLIGIBLE = 1e-6  # a singular value's share of the largest, below which it is rounding error


class Average(NamedTuple):
    """One side of the running product."""

    vectors: Blocks
    squares: Blocks  # a column: each row's mean squared prediction, over draws and the other side


def added(
    averages: Sequence[Average],
    draws: Sequence[Blocks],
    counts: Sequence[Blocks],
    share: float,
    width: int,
) -> list[Average]:
    """Mix `share` of the product of the two sides' `draws` into their averages."""
    joined = [
        old.vectors.map(_joined, new, share) for old, new in zip(averages, draws, strict=True)
    ]
    grams = [gram(rows, count) for rows, count in zip(joined, counts, strict=True)]
    roots = [vectors * np.sqrt(values.clip(0)) for values, vectors in map(np.linalg.eigh, grams)]
    left, values, right = np.linalg.svd(roots[0].T @ roots[1])
    floor = NEGLIGIBLE * values[0]
    scales = ((values > floor) / np.sqrt(np.maximum(values, floor)))[:width]
    bases = roots[1] @ right[:width].T * scales, roots[0] @ left[:, :width] * scales
    mixed = []
    for old, rows, new, basis, other in zip(
        averages, joined, draws, bases, grams[::-1], strict=True
    ):
        squares = new.map(mean_squares, other[width:, width:] / share)
        both = rows.map(_cut, basis.astype(F32), squares.map(mix, old.squares, share)).persist()
        mixed.append(Average(both.pick(0), both.pick(1)))
    return mixed


def gram(rows: Blocks, counts: Blocks) -> np.ndarray:
    """The mean of `rowᵀ row`, in which a row weighs one more than its number of ratings."""
    total, weight = rows.map(_gram, counts).sum()
    return total / weight


def mean(column: Blocks, counts: Blocks) -> float:
    """The mean of a column, with the weights of `gram`."""
    weights = counts.map(np.add, 1)
    return float(
        column.map(weighted_sum, weights).sum()[0] / weights.map(np.sum, None, float).sum()
    )


def mean_squares(rows: np.ndarray, other_gram: np.ndarray) -> np.ndarray:
    """A column: the mean square of each row's products with the other side's rows."""
    return ((rows @ other_gram.astype(F32)) * rows).sum(axis=1, keepdims=True)


def mix(new: np.ndarray, old: np.ndarray, share: float) -> np.ndarray:
    return F32(share) * new + F32(1 - share) * old


def _joined(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    joined = np.hstack([old, new])
    joined *= np.repeat(np.sqrt([1 - share, share]), [old.shape[1], new.shape[1]]).astype(F32)
    return joined


def _gram(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    weighted = rows * np.sqrt(counts + 1)[:, None]
    return (weighted.T @ weighted).astype(float), counts.sum(dtype=float) + len(counts)


def _cut(rows: np.ndarray, basis: np.ndarray, squares: np.ndarray) -> tuple:
    return rows @ basis, squares
