"""One half of a Gibbs sweep: a side's coefficients, its rows, and their precisions.

Each Gaussian is drawn by solving its least-squares problem with noise added to the targets and to
the prior mean. Ratings are standardised, and a half-sweep measures each column in units of its
prior deviation, so that the rows' penalty is a plain ridge. docs/bayes.md has the equations.
"""

from typing import NamedTuple

import numpy as np

from dcf.engine import Blocks, Stripe, Table
from dcf.kernels.products import weighted_sum
from dcf.kernels.sampling import add_errors, normal_entries, normal_rows, targets
from dcf.kernels.vector import lanes_of
from dcf.solvers import conjugate, regression
from dcf.solvers.penalty import Penalty
from dcf.solvers.problem import Side
from dcf.solvers.regression import add_scaled, column_dots

F32 = np.float32
ROW_STEPS, COEFFICIENT_STEPS = 3, 5  # of conjugate gradient
# The prior means of the precisions of a factor and of a bias: in a row, and in a coefficient.
ROW_PRECISION, COEFFICIENT_PRECISION, ACTIVITY_PRECISION = (35.0, 10.0), (50.0, 200.0), 30.0
# A factor's prior weighs as much as this share of the rows. Without it, factors that the ratings
# say little about grow until they fit the noise.
PRIOR_SHARE = 0.1
PRIOR_RATINGS = 20  # the weight of the prior that a user is as noisy as all others


class Chain(NamedTuple):
    """A side's present draw."""

    rows: Blocks  # the last column is the bias
    coefficients: list[Blocks]  # of each source
    precisions: np.ndarray  # of each column: in the rows, and then in each source's coefficients
    reliability: Blocks  # a column: the factor by which each row's ratings are less noisy


class Rows(NamedTuple):
    """A block of the side that is being drawn, in units of the prior deviation."""

    keys: np.ndarray
    own: np.ndarray
    prior: np.ndarray  # mean
    noise: np.ndarray  # a column: the precision of each row's ratings


def usual_precisions(width: int, sources: int) -> np.ndarray:
    pairs = [ROW_PRECISION, (ACTIVITY_PRECISION,) * 2, *[COEFFICIENT_PRECISION] * (sources - 1)]
    return np.repeat(np.array(pairs, F32), [width - 1, 1], axis=1)


def start(side: Side, width: int, random: np.random.Generator) -> Chain:
    rows = side.axis.keys.map(normal_rows, width, _seed(random)).map(np.multiply, F32(0.05))
    sources = regression.sources_of(side)
    coefficients = [source.keys.map(filled, width, 0).persist() for source in sources]
    reliability = side.axis.keys.map(filled, 1, 1).persist()
    return Chain(rows.persist(), coefficients, usual_precisions(width, len(sources)), reliability)


def draw(
    side: Side,
    chain: Chain,
    other: Side,
    opposite: Chain,
    noise: float,
    standard: tuple[float, float],
    random: np.random.Generator,
) -> tuple[Chain, Blocks, np.ndarray]:
    """New coefficients and rows, given the opposite side and the precisions.

    `noise` is the precision of a rating once `standard`, a mean and a deviation, is taken out.
    Also returns each row's squared error, and the sums of squares that the precisions depend on.
    """
    sources, unit = regression.sources_of(side), np.sqrt(chain.precisions[0])
    design, energy = opposite.rows.map(
        _design, opposite.reliability, other.counts, unit
    ).persist_pairs()
    table = other.axis.whole(design.pick(0))
    stripes = side.stripes.map(_targets, other.axis.whole(design.pick(1)), *standard)
    prior = regression.fitted(sources, chain.coefficients).map(np.multiply, unit).persist()
    own = chain.rows.map(np.multiply, unit)
    rows = side.axis.keys.map(Rows, own, prior, chain.reliability.map(np.multiply, F32(noise)))

    # Coefficients that moved alone would be pinned by the rows with few ratings, which only echo
    # them. So each row moves along, by the share of its precision that comes from the prior.
    typical = (energy.sum() / len(side.ratings)).astype(F32)
    weights = rows.map(_data_share, side.counts, typical).persist()
    pull = stripes.map(_pull, table, rows, weights, _seed(random), _seed(random)).persist()
    ridges = chain.precisions[1:] / chain.precisions[0]
    slopes = [
        source.transposed_times(pull).map(_slope, old, source.keys, unit, ridge, _seed(random))
        for source, old, ridge in zip(sources, chain.coefficients, ridges, strict=True)
    ]
    steps, shift, gain = regression.solve(sources, weights, ridges, slopes, COEFFICIENT_STEPS)
    # That took the columns to be independent. The true curvature sets the length of the step.
    curvature = side.stripes.map(_curvature, table, rows, weights, shift).sum() + sum(
        np.sum(ridge * step.map(column_dots, step).sum())
        for step, ridge in zip(steps, ridges, strict=True)
    )
    length = F32(gain / max(curvature, 1e-30))
    coefficients = [
        step.map(add_scaled, length / unit, old).persist()
        for step, old in zip(steps, chain.coefficients, strict=True)
    ]

    moved = rows.map(_moved, weights, shift, length)
    drawn, spread = stripes.map(
        _draw_rows, table, moved, unit, _seed(random), _seed(random)
    ).persist_pairs()
    squares = [spread.sum(), *(each.map(column_dots, each).sum() for each in coefficients)]
    chain = chain._replace(rows=drawn.pick(0), coefficients=coefficients)
    return chain, drawn.pick(1), np.array(squares)


def draw_precisions(side: Side, squares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    sizes = np.array([[len(side.axis)], *([s.size] for s in regression.sources_of(side))])
    usual = usual_precisions(squares.shape[1], len(squares) - 1)
    is_factor = np.arange(squares.shape[1]) < squares.shape[1] - 1
    firmness = 1 + PRIOR_SHARE * is_factor * sizes / 2
    return (random.gamma(firmness + sizes / 2) / (firmness / usual + squares / 2)).astype(F32)


def draw_noise(
    side: Side, errors: Blocks, noise: float, random: np.random.Generator
) -> tuple[Blocks, float]:
    """Each row's reliability, and then the precision that all ratings share."""
    reliability, weighted = errors.map(
        _reliability, side.counts, side.axis.keys, noise, _seed(random)
    ).persist_pairs()
    return reliability, random.gamma(1 + len(side.ratings) / 2) / (1 + weighted.sum() / 2)


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**63))


def filled(keys: np.ndarray, width: int, value: float) -> np.ndarray:
    return np.full((len(keys), width), value, F32)


def _design(
    rows: np.ndarray, reliability: np.ndarray, counts: np.ndarray, unit: np.ndarray
) -> tuple:
    """What the side being drawn is regressed on: `[v, 1]`, weighted; and its sum of squares."""
    root = np.sqrt(reliability)
    design = rows / unit
    design[:, -1] = 1 / unit[-1]
    design *= root
    return (design, (rows[:, -1].copy(), root[:, 0])), weighted_sum(np.square(design), counts)


def _targets(stripe: Stripe, other: Table, mean: float, deviation: float) -> Stripe:
    (biases, roots), places = other.lookup(stripe.columns)
    return stripe._replace(values=targets(stripe.values, places, biases, roots, mean, deviation))


def _perturbed(stripe: Stripe, rows: Rows, seed: int) -> Stripe:
    noise = normal_entries(stripe.offsets, rows.keys, seed)
    noise *= np.repeat(1 / np.sqrt(rows.noise), stripe.counts())
    noise += stripe.values
    return stripe._replace(values=noise)


def _errors(stripe: Stripe, other: Table, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slopes, squares = np.zeros_like(own), np.zeros(len(own))
    for band, tile, table in other.tiles(stripe):
        add_errors(*tile, table, own[band], slopes[band], squares[band], lanes_of(table))
    return slopes, squares


def _data_share(rows: Rows, counts: np.ndarray, typical: np.ndarray) -> np.ndarray:
    precision = rows.noise * counts[:, None] * typical
    return precision / (1 + precision)


def _pull(stripe: Stripe, other: Table, rows: Rows, weights: np.ndarray, *seeds: int) -> np.ndarray:
    """The noisy slope of the log posterior as a row's prior mean moves and the row follows."""
    slopes, _ = _errors(_perturbed(stripe, rows, seeds[0]), other, rows.own)
    slopes *= rows.noise
    slack = normal_rows(rows.keys, weights.shape[1], seeds[1]) + rows.own - rows.prior
    return add_scaled(slack - slopes, weights, slopes)


def _slope(
    pull: np.ndarray,
    coefficients: np.ndarray,
    keys: np.ndarray,
    unit: np.ndarray,
    ridge: np.ndarray,
    seed: int,
) -> np.ndarray:
    noisy = add_scaled(normal_rows(keys, len(unit), seed), np.sqrt(ridge), pull)
    return add_scaled(coefficients, -ridge * unit, noisy)


def _curvature(
    stripe: Stripe, other: Table, rows: Rows, weights: np.ndarray, shift: np.ndarray
) -> float:
    behind = weights * shift
    _, squares = _errors(
        stripe._replace(values=np.zeros_like(stripe.values)), other, shift - behind
    )
    return float(np.sum(squares * rows.noise[:, 0]) + column_dots(behind, behind).sum())


def _moved(rows: Rows, weights: np.ndarray, shift: np.ndarray, length: float) -> Rows:
    shift = shift * length
    return rows._replace(own=add_scaled(1 - weights, shift, rows.own), prior=rows.prior + shift)


def _draw_rows(stripe: Stripe, other: Table, rows: Rows, unit: np.ndarray, *seeds: int) -> tuple:
    variance, nothing = 1 / rows.noise, np.zeros(len(rows.keys), F32)
    towards = (normal_rows(rows.keys, len(unit), seeds[1]) + rows.prior) * variance
    penalty = Penalty(variance[:, 0], nothing, np.zeros((1, len(unit)), F32), towards, nothing, 0.0)
    perturbed = _perturbed(stripe, rows, seeds[0])
    own, _ = conjugate.update(
        perturbed, rows.own, other, penalty, False, conjugate.Effort(ROW_STEPS)
    )
    apart = own - rows.prior
    return (own / unit, _errors(stripe, other, own)[1]), column_dots(apart, apart) / unit**2


def _reliability(
    errors: np.ndarray, counts: np.ndarray, keys: np.ndarray, noise: float, seed: int
) -> tuple[np.ndarray, float]:
    """A gamma variate as the cube of a normal one, which is close at shapes this large."""
    shape = (PRIOR_RATINGS + counts) / 2
    root = 1 - 1 / (9 * shape) + normal_rows(keys, 1, seed)[:, 0] / np.sqrt(9 * shape)
    reliability = shape * root * root * root / ((PRIOR_RATINGS + noise * errors) / 2)
    return reliability.astype(F32)[:, None], float(np.sum(reliability * errors))
