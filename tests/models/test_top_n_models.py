"""SLIM, implicit ALS and gSLIM against their equations."""

import numpy as np
import pytest
from scipy.optimize import nnls

import dcf
from dcf.solvers import conjugate, dictionary, gram, lasso


def matrix(frame):
    return dcf.Ratings.read(frame).to_dask().compute().todense().astype(float)


@pytest.mark.parametrize(
    ("binary", "shift", "dense_share"), [(True, 0, 0), (False, 0, 3), (False, -3, 0)]
)
def test_slim_equals_elastic_net(binary, shift, dense_share, frame, block_size, monkeypatch):
    from sklearn.linear_model import ElasticNet

    block_size(1000)
    monkeypatch.setattr(gram, "DENSE_SHARE", dense_share / 8)
    for name, size in (("FIRST_WORKING", 4), ("MOST_ADDED", 8), ("MOST_WORKING", 24)):
        monkeypatch.setattr(lasso, name, size)
    frame = frame[:1500].assign(rating=frame["rating"] + shift)
    a, (l1, l2) = matrix(frame.assign(rating=1) if binary else frame), (1.5, 20)
    found = dcf.SLIM(l1=l1, l2=l2, binary=binary, tol=0, max_iter=40).fit(frame).weights.toarray()
    oracle = ElasticNet(
        (l1 + l2) / len(a), l1_ratio=l1 / (l1 + l2), positive=True, fit_intercept=False, tol=1e-10
    )
    for item in range(0, a.shape[1], 3):
        others = a * (np.arange(a.shape[1]) != item)
        assert found[:, item] == pytest.approx(oracle.fit(others, a[:, item]).coef_, abs=1e-4)
    assert not found.diagonal().any()


def test_slim_reports_its_objective_and_keeps_to_neighbours(frame):
    a, model = matrix(frame), dcf.SLIM(l1=2, l2=50, neighbours=5).fit(frame)
    w, unit = model.weights.toarray(), a / np.linalg.norm(a, axis=0)
    objective = np.square(a - a @ w).sum() / 2 + 25 * np.square(w).sum() + 2 * w.sum()
    assert model.history[-1]["loss"] == pytest.approx(objective, rel=1e-5)
    cosines = unit.T @ unit - np.eye(len(w))
    assert (cosines >= np.sort(cosines, axis=0)[-5] - 1e-6)[w > 0].all()


@pytest.mark.parametrize(("paper", "long_row"), [(True, 1 << 19), (False, 1 << 19), (False, 60)])
def test_ials_minimises_its_objective(paper, long_row, frame, monkeypatch):
    monkeypatch.setattr(conjugate, "LONG_ROW", long_row)
    frame = frame.assign(rating=frame["rating"] - 2)
    settings = {"paper": True} if paper else {"alpha": 0.5}
    a, model = matrix(frame), dcf.IALS(l2=9, max_iter=60, tol=0, **settings).fit(frame)
    u, v = np.array(model.user_factors, float), np.array(model.item_factors, float)
    targets, weights = (a, 1) if paper else (a > 0, 1 + 0.5 * np.abs(a))
    misses = targets - u @ v.T
    objective = (weights * misses**2).sum() + 9 * (np.square(u).sum() + np.square(v).sum())
    losses = [row["loss"] for row in model.history]
    assert losses[-1] == pytest.approx(objective, rel=1e-4)
    assert (np.diff(losses) < 1e-5 * objective).all()
    assert (weights * misses).T @ u == pytest.approx(9 * v, abs=0.02)


def test_pursuit_equals_greedy_non_negative_least_squares():
    random = np.random.default_rng(0)
    atoms, rows = (random.standard_normal((n, 8)).astype(np.float32) for n in (20, 200))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = dictionary.encode(rows, atoms, 5)
    for row, found in zip(rows, dictionary.decode(codes, atoms), strict=True):
        chosen, fit = np.zeros(0, int), 0 * row
        while len(chosen) < 5 and (atoms @ (row - fit)).max() > 1e-4:
            chosen = np.append(chosen, np.argmax(atoms @ (row - fit)))
            weights = nnls(atoms[chosen].T, row)[0]
            chosen, fit = chosen[weights > 0], weights @ atoms[chosen]
        assert found == pytest.approx(fit, abs=1e-4)
    assert codes.values.min() > 0


def test_gslim_finds_planted_stereotypes():
    random = np.random.default_rng(0)
    pairs = [(u, u % 3 * 10 + int(i)) for u in range(90) for i in random.permutation(10)[:7]]
    model = dcf.GSLIM(paper=True, rank=3, l1=0.1, prototypes=9, nonzeros=1).fit(pairs)
    members, tops = model.stereotypes(members=True), model.stereotypes(top=5)
    joined = members.merge(tops, on="prototype")
    assert len(joined) == 90 * 5
    assert (joined["user"] % 3 == joined["item"] // 10).all()
    assert tops.query("rank == 1")["members"].sum() == 90
    assert model.fold_in([(500, 21), (500, 22)]).recommend(500, top=5)["item"].between(20, 29).all()
