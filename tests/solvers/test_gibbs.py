"""The sampler against the posterior worked out densely, on a case with rows of one rating."""

import numpy as np
import pandas as pd
import pytest

import dcf
from dcf.engine import Blocks
from dcf.kernels.sampling import normal_rows
from dcf.solvers import averaging, gibbs
from dcf.solvers.problem import Problem

USERS, ITEMS, WIDTH = 14, 10, 4


@pytest.fixture(scope="module")
def case():
    """Ratings in which every user and item occurs, and the mask of those that are known."""
    random = np.random.default_rng(0)
    known = random.random((USERS, ITEMS)) < np.linspace(0, 0.9, USERS)[:, None]
    known[np.arange(USERS), np.arange(USERS) % ITEMS] = True
    values = random.normal(size=(USERS, 1)) * (1 + random.normal(size=ITEMS))
    values += random.normal(0, 0.5, known.shape)
    users, items = np.nonzero(known)
    return pd.DataFrame({"user": users, "item": items, "rating": values[known]}), values, known


def features(known):
    counts = known.sum(axis=1, keepdims=True)
    logs = np.log1p(counts)
    return np.hstack([np.ones_like(logs), logs - logs.mean(), known / np.sqrt(counts + 5)])


def conditional(values, known, opposite, noises, precisions):
    """The mean and the precision matrix of a side's rows, followed by its coefficients."""
    size, table = len(known), features(known)
    apart = np.hstack([np.eye(size), -table])
    ridges = np.zeros((size + table.shape[1], WIDTH))
    ridges[size : size + 2], ridges[size + 2 :] = gibbs.TREND_PRECISION, precisions[1]
    matrix = np.kron(apart.T @ apart, np.diag(precisions[0])) + np.diag(ridges.ravel())
    design, target = np.column_stack([opposite[:, :-1], np.ones(len(opposite))]), 0 * ridges
    for row, weights in enumerate(noises * known):
        span = slice(row * WIDTH, (row + 1) * WIDTH)
        matrix[span, span] += design.T * weights @ design
        target[row] = design.T * weights @ (values[row] - opposite[:, -1])
    return np.linalg.solve(matrix, target.ravel()), matrix


def test_draws_have_the_exact_conditional_mean_and_covariance(case):
    frame, values, known = case
    problem, random = Problem.of(dcf.Ratings.read(frame).matrix), np.random.default_rng(1)
    chain, opposite = (gibbs.start(side, WIDTH, random) for side in problem.sides)
    items = random.normal(0, 0.7, (ITEMS, WIDTH)).astype(np.float32)
    own, theirs = (random.uniform(0.5, 2, (n, 1)).astype(np.float32) for n in known.shape)
    precisions = np.array([[8, 5, 20, 4], [3, 10, 6, 5]], np.float32)
    chain = chain._replace(precisions=precisions, reliability=Blocks.of([own]))
    opposite = opposite._replace(rows=Blocks.of([items]), reliability=Blocks.of([theirs]))
    draws = []
    with dcf.runtime(threads=1):
        for _ in range(620):
            chain, *_ = gibbs.draw(problem.users, chain, problem.items, opposite, 2, (0, 1), random)
            draws.append(np.vstack([*chain.rows, chain.trend, *chain.coefficients]).ravel())
    mean, matrix = conditional(values, known, items, 2 * own * theirs.T, precisions)
    white = (np.array(draws[20:]) - mean) @ np.linalg.cholesky(matrix)
    # With 600 independent draws, a mean or a covariance would be off by about 0.04.
    assert np.sqrt(np.mean(white.mean(axis=0) ** 2)) < 0.06
    assert np.sqrt(np.mean((np.cov(white.T) - np.eye(len(mean))) ** 2)) < 0.055
    assert white.var() == pytest.approx(1, abs=0.03)


def exact_gibbs(values, known, sweeps):
    """The whole model by exact dense draws: each cell's predictive mean and deviation."""
    random, mean, deviation = np.random.default_rng(2), values[known].mean(), values[known].std()
    values, usual = (values - mean) / deviation, gibbs.usual_precisions(WIDTH, 1)
    rows, precisions = [np.zeros((n, WIDTH)) for n in known.shape], [usual, usual]
    noise, reliability, fits, variances = 1, np.ones((USERS, 1)), [], []
    for _ in range(sweeps):
        for side, turned in enumerate((np.asarray, np.transpose)):
            mask, noises = turned(known), turned(noise * reliability)
            centre, matrix = conditional(
                turned(values), mask, rows[1 - side], noises, precisions[side]
            )
            shift = np.linalg.solve(np.linalg.cholesky(matrix).T, random.normal(size=len(centre)))
            rows[side], coefficients = np.split((centre + shift).reshape(-1, WIDTH), [len(mask)])
            parts = rows[side] - features(mask) @ coefficients, coefficients[2:]
            halves, squares = np.array([mask.shape]).T / 2, np.array([(p**2).sum(0) for p in parts])
            firmness = 1 + gibbs.PRIOR_SHARE * halves * (np.arange(WIDTH) < WIDTH - 1)
            precisions[side] = random.gamma(firmness + halves) / (firmness / usual + squares / 2)
        fit = rows[0][:, :-1] @ rows[1][:, :-1].T + rows[0][:, -1:] + rows[1][:, -1]
        errors = ((values - fit) ** 2 * known).sum(axis=1, keepdims=True)
        shapes = (gibbs.PRIOR_RATINGS + known.sum(axis=1, keepdims=True)) / 2
        reliability = random.gamma(shapes) / ((gibbs.PRIOR_RATINGS + noise * errors) / 2)
        noise = random.gamma(1 + known.sum() / 2) / (1 + (reliability * errors).sum() / 2)
        fits.append(fit)
        variances.append(1 / (noise * reliability))
    spread = np.var(fits[50:], axis=0) + np.mean(variances[50:], axis=0)
    return mean + deviation * np.mean(fits[50:], axis=0), deviation * np.sqrt(spread)


def test_the_model_predicts_as_an_exact_sampler_does(case):
    frame, values, known = case
    mean, deviation = exact_gibbs(values, known, 1000)
    pairs = pd.DataFrame(np.argwhere(known | True), columns=["user", "item"])
    with dcf.runtime(threads=1):
        found = dcf.Bayes(rank=WIDTH - 1, draws=400).fit(frame).predict(pairs)
    gaps = (found.prediction - mean.ravel()) / deviation.ravel()
    ratios = found["std"] / deviation.ravel()
    assert np.sqrt(np.mean(gaps**2)) < 0.04
    assert ratios.mean() == pytest.approx(1, abs=0.02)
    assert ratios.between(0.95, 1.05).all()


def test_noise_is_normal_and_follows_its_key():
    keys = np.arange(-20_000, 20_000)
    noise = normal_rows(keys, 7, seed=3)
    assert np.allclose(np.cov(noise.T), np.eye(7), atol=0.025)
    assert np.mean(np.abs(noise) < 1.96) == pytest.approx(0.95, abs=0.002)
    assert np.array_equal(normal_rows(keys[::-3].copy(), 7, seed=3), noise[::-3])
    assert abs(np.mean(noise * normal_rows(keys, 7, seed=4))) < 0.01


def test_the_average_is_that_of_the_products_however_the_factors_turn():
    random = np.random.default_rng(0)
    bases = [random.normal(size=(n, 5)) for n in (30, 20)]
    counts = [random.integers(0, 9, len(basis)).astype(np.float32) for basis in bases]
    averages = [
        averaging.Average(*(Blocks.of([np.zeros((len(b), n), np.float32)]) for n in (6, 1)))
        for b in bases
    ]
    products = []
    for number in range(1, 9):
        draws = [(basis @ random.normal(size=(5, 3))).astype(np.float32) for basis in bases]
        products.append(draws[0] @ draws[1].T)
        blocks = ([Blocks.of([array]) for array in arrays] for arrays in (draws, counts))
        averages = averaging.added(averages, *blocks, 1 / number, 6)
    (users,), (items,) = (average.vectors for average in averages)
    assert np.allclose(users @ items.T, np.mean(products, axis=0), atol=1e-3)
    squares = np.average(np.mean(np.square(products), axis=0), axis=1, weights=counts[1] + 1)
    assert np.allclose(*averages[0].squares, squares[:, None], rtol=1e-4)
