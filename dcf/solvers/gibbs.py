"""One half of a Gibbs sweep: a side's coefficients, its rows, and their precisions.

Each Gaussian is drawn by solving its least-squares problem with noise added to the targets and to
the prior mean. Ratings are standardised, and a half-sweep measures each column in units of its
prior deviation, so that the rows' penalty is a plain ridge. docs/bayes.md has the equations.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from dcf.engine import Blocks, Stripe, Table, Whole
from dcf.kernels.products import weighted_sum
from dcf.kernels.sampling import add_errors, normal_entries, normal_rows, targets
from dcf.kernels.vector import lanes_of
from dcf.solvers import conjugate, regression
from dcf.solvers.penalty import Penalty
from dcf.solvers.problem import Side
from dcf.solvers.regression import add_scaled, column_dots, crossed, features_of

F32 = np.float32
ROW_STEPS, COEFFICIENT_STEPS = 3, 5  # of conjugate gradient
# The prior means of the precisions of a factor and of a bias: in a row, and in a coefficient.
ROW_PRECISION, COEFFICIENT_PRECISION = (35.0, 10.0), (50.0, 200.0)
TREND_PRECISION = 30.0
# A factor's prior weighs as much as this share of the rows. Without it, factors that the ratings
# say little about grow until they fit the noise.
PRIOR_SHARE = 0.1
PRIOR_RATINGS = 20  # the weight of the prior that a user is as noisy as all others


class Chain(NamedTuple):
    """A side's present draw."""

    rows: Blocks  # the last column is the bias
    coefficients: Blocks  # of the sparse features
    trend: np.ndarray  # the coefficients of the two dense ones
    precisions: np.ndarray  # of each column: in the rows, and then in each source's coefficients
    reliability: Blocks  # a column: the factor by which each row's ratings are less noisy


class Rows(NamedTuple):
    """A block of the side that is being drawn, in units of the prior deviation."""

    keys: np.ndarray
    own: np.ndarray
    prior: np.ndarray  # mean
    noise: np.ndarray  # a column: the precision of each row's ratings
    # The share of a row's precision that comes from ratings. Coefficients that moved alone would be
    # pinned by rows with few ratings, which only echo them, so rows follow by the remaining share.
    informed: np.ndarray


def usual_precisions(width: int, sources: int) -> np.ndarray:
    pairs = [ROW_PRECISION, *[COEFFICIENT_PRECISION] * sources]
    return np.repeat(np.array(pairs, F32), [width - 1, 1], axis=1)


def start(side: Side, width: int, random: np.random.Generator) -> Chain:
    features, keys = features_of(side), side.axis.keys
    return Chain(
        keys.map(normal_rows, width, _seeds(random)[0]).map(np.multiply, F32(0.05)).persist(),
        features.keys.map(_no_coefficients, width).persist(),
        np.zeros((2, width), F32),
        usual_precisions(width, len(features.sizes)),
        side.axis.filled(1, 1).persist(),
    )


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
    features, unit = features_of(side), np.sqrt(chain.precisions[0])
    design, energy = opposite.rows.map(
        _design, opposite.reliability, other.counts, unit
    ).persist_pairs()
    table = other.axis.whole(design.pick(0))
    stripes = side.stripes.map(_targets, other.axis.whole(design.pick(1)), *standard)
    typical = (energy.sum() / len(side.ratings)).astype(F32)
    prior = features.times(chain.coefficients, chain.trend)
    noises = chain.reliability.map(np.multiply, F32(noise))
    rows = side.axis.keys.map(
        _rows, chain.rows, prior, noises, side.counts, unit, typical
    ).persist()

    chain, rows, sizes = _draw_coefficients(side, chain, rows, stripes, table, random)
    drawn, spread = stripes.map(_draw_rows, table, rows, unit, *_seeds(random)).persist_pairs()
    return chain._replace(rows=drawn.pick(0)), drawn.pick(1), np.vstack([spread.sum(), sizes.sum()])


def _draw_coefficients(
    side: Side,
    chain: Chain,
    rows: Blocks,
    stripes: Blocks,
    table: Whole,
    random: np.random.Generator,
) -> tuple[Chain, Blocks, Blocks]:
    """The chain with new coefficients, the rows that followed, and each source's sum of squares."""
    features, unit = features_of(side), np.sqrt(chain.precisions[0])
    ridges = features.sources.map((chain.precisions[1:] / chain.precisions[0]).take, 0)
    trend_ridge, seeds = TREND_PRECISION / chain.precisions[0], _seeds(random)
    pull = stripes.map(_pull, table, rows, *_seeds(random)).persist()
    slopes = features.transposed_times(pull).map(
        _slope, chain.coefficients, features.keys, features.sources, unit, ridges, seeds[0]
    )
    trend_pull = features.activity.map(crossed, pull).sum()
    trend_slope = _slope(trend_pull, chain.trend, np.arange(2), 0, unit, trend_ridge, seeds[1])
    step, trend_step, gain = regression.solve(
        features,
        rows.map(attrgetter("informed")),
        (ridges, trend_ridge),
        (slopes, trend_slope),
        COEFFICIENT_STEPS,
    )

    # That took the columns to be independent. The true curvature sets the length of the step.
    step, ridged = step.map(_ridged, ridges).persist_pairs()
    shift = features.times(step, trend_step)
    shift, bend = shift.map(_curvature, side.stripes, table, rows).persist_pairs()
    curvature = bend.sum() + ridged.sum() + _ridged(trend_step, trend_ridge)[1]
    length = F32(gain / max(curvature, 1e-30))
    coefficients, sizes = step.map(
        _stepped, length / unit, chain.coefficients, features.sources, len(features.sizes)
    ).persist_pairs()
    trend = add_scaled(trend_step, length / unit, chain.trend)
    return (
        chain._replace(coefficients=coefficients, trend=trend),
        rows.map(_moved, shift, length),
        sizes,
    )


def draw_precisions(side: Side, squares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    sizes = np.array([len(side.axis), *features_of(side).sizes])[:, None]
    usual = usual_precisions(squares.shape[1], len(squares) - 1)
    is_factor = np.arange(squares.shape[1]) < squares.shape[1] - 1
    firmness = 1 + PRIOR_SHARE * is_factor * sizes / 2
    return (random.gamma(firmness + sizes / 2) / (firmness / usual + squares / 2)).astype(F32)


def draw_noise(
    side: Side, errors: Blocks, noise: float, random: np.random.Generator
) -> tuple[Blocks, float]:
    """Each row's reliability, and then the precision that all ratings share."""
    reliability, weighted = errors.map(
        _reliability, side.counts, side.axis.keys, noise, _seeds(random)[0]
    ).persist_pairs()
    return reliability, random.gamma(1 + len(side.ratings) / 2) / (1 + weighted.sum() / 2)


def _seeds(random: np.random.Generator) -> list[int]:
    return random.integers(2**63, size=2).tolist()


def _no_coefficients(keys: np.ndarray, width: int) -> np.ndarray:
    return np.zeros((len(keys), width), F32)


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


def _rows(
    keys: np.ndarray,
    own: np.ndarray,
    prior: np.ndarray,
    noise: np.ndarray,
    counts: np.ndarray,
    unit: np.ndarray,
    typical: np.ndarray,
) -> Rows:
    precision = noise * counts[:, None] * typical
    return Rows(keys, own * unit, prior * unit, noise, precision / (1 + precision))


def _pull(stripe: Stripe, other: Table, rows: Rows, *seeds: int) -> np.ndarray:
    """The noisy slope of the log posterior as a row's prior mean moves and the row follows."""
    slopes, _ = _errors(_perturbed(stripe, rows, seeds[0]), other, rows.own)
    slopes *= rows.noise
    slack = normal_rows(rows.keys, other.width, seeds[1]) + rows.own - rows.prior
    return add_scaled(slack - slopes, rows.informed, slopes)


def _slope(
    pull: np.ndarray,
    coefficients: np.ndarray,
    keys: np.ndarray,
    source: int,
    unit: np.ndarray,
    ridge: np.ndarray,
    seed: int,
) -> np.ndarray:
    noisy = add_scaled(normal_rows(keys, len(unit), seed ^ source), np.sqrt(ridge), pull)
    return add_scaled(coefficients, -ridge * unit, noisy)


def _ridged(step: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, float]:
    return step, np.sum(ridge * column_dots(step, step))


def _curvature(shift: np.ndarray, stripe: Stripe, other: Table, rows: Rows) -> tuple:
    behind = rows.informed * shift
    _, squares = _errors(
        stripe._replace(values=np.zeros_like(stripe.values)), other, shift - behind
    )
    return shift, np.sum(squares * rows.noise[:, 0]) + column_dots(behind, behind).sum()


def _stepped(
    step: np.ndarray, length: np.ndarray, old: np.ndarray, source: int, sources: int
) -> tuple:
    new = add_scaled(step, length, old)
    return new, np.outer(np.arange(sources) == source, column_dots(new, new))


def _moved(rows: Rows, shift: np.ndarray, length: float) -> Rows:
    shift = shift * length
    own = add_scaled(1 - rows.informed, shift, rows.own)
    return rows._replace(own=own, prior=rows.prior + shift)


def _draw_rows(stripe: Stripe, other: Table, rows: Rows, unit: np.ndarray, *seeds: int) -> tuple:
    variance, nothing = 1 / rows.noise, np.zeros(len(rows.keys), F32)
    towards = (normal_rows(rows.keys, len(unit), seeds[1]) + rows.prior) * variance
    penalty = Penalty(variance[:, 0], nothing, np.zeros((1, len(unit)), F32), towards, nothing)
    perturbed, effort = _perturbed(stripe, rows, seeds[0]), conjugate.Effort(ROW_STEPS)
    own, _ = conjugate.update(perturbed, rows.own, other, penalty, False, effort)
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
