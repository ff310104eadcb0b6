"""Each update against the dense equations, and the objective that it must never raise."""

from dataclasses import replace

import numpy as np
import pytest

import dcf
from dcf.engine import plan
from dcf.solvers import conjugate
from dcf.solvers.penalty import RIDGE
from dcf.solvers.problem import Problem, aligned
from tests import oracles

WEIGHTS = {"user_weight": [30.0, 0.5], "item_weight": [2.0]}
PENALTIES = {"l2": 3.0, "l2_per_rating": 0.05}


class Case:
    """A model and its problem, beside the same problem as dense matrices."""

    def __init__(self, model, frame, world, user_graphs=True):
        links = world.trust(900).to_pandas().drop_duplicates()
        graphs = [dcf.graphs.trust(links), dcf.graphs.ratings()], [dcf.graphs.ratings()]
        graphs = graphs if user_graphs else ([], graphs[1])
        ratings = aligned(dcf.Ratings.read(frame).matrix, graphs)[0]
        model = replace(model, **{**WEIGHTS, "user_weight": WEIGHTS["user_weight"] * user_graphs})
        given = {name: value for name, value in model.get_params().items() if value is not None}
        self.model = replace(model, **{**model.defaults(ratings, graphs), **given})
        self.problem = Problem.of(ratings, graphs, scaled=not model.paper)
        users, items = ratings.rows.to_index("user"), ratings.columns.to_index("item")
        self.x, self.y = oracles.dense(frame, users, items)
        scale = (lambda lap: lap) if model.paper else oracles.scaled
        trust = oracles.directed_laplacian(oracles.dense(links, users, users)[0], 0.15)
        similar = [scale(oracles.laplacian(oracles.cosine(x))) for x in (self.x, self.x.T)]
        self.laplacians = (30 * scale(trust) + 0.5 * similar[0]) * user_graphs, 2 * similar[1]

    def strength(self, side):
        return self.model.l2 + self.model.l2_per_rating * self.y.sum(axis=1 - side)

    def core_ridge(self):
        ranks = self.model.rank, getattr(self.model, "item_rank", 0)
        strength = (self.strength(0).sum() + self.strength(1).sum()) / 2
        return self.x[self.y > 0].std() * strength / max(ranks)

    def parts(self, side):
        pairs = oracles.parts(self.laplacians[side]), oracles.shrinkage(self.strength(side), RIDGE)
        return [sum(matrices) for matrices in zip(*pairs, strict=True)]

    def arrays(self, state):
        u, v = (np.vstack(list(state[name])).astype(float) for name in ("users", "items"))
        return u, state.get("core", np.eye(u.shape[1])).astype(float), v

    def objective(self, state):
        u, s, v = self.arrays(state)
        if isinstance(self.model, dcf.MF):
            return self.biased_objective(u, v, state["offset"][0])
        total = ((self.y * (self.x - u @ s @ v.T)) ** 2).sum()
        for side, rows in enumerate((u, v)):
            total += np.trace(rows.T @ np.subtract(*self.parts(side)) @ rows)
        return total + self.core_ridge() * ((s - oracles.identity(s.shape)) ** 2).sum()

    def biased_objective(self, u, v, mean):
        fit = mean + u[:, -1:] + v[:, -1] + u[:, :-1] @ v[:, :-1].T
        total = ((self.y * (self.x - fit)) ** 2).sum()
        for side, rows in enumerate((u, v)):
            total += self.strength(side) @ (rows[:, :-1] ** 2).sum(axis=1)
            total += self.model.bias_l2 * len(rows) * rows[:, -1].var()
            roughness = np.diag(rows.T @ self.laplacians[side] @ rows)
            total += roughness[:-1].sum() + roughness[-1] / self.x[self.y > 0].std()
        return total

    def expected_sweep(self, state):
        (u, s, v), power = self.arrays(state), 0.5 if self.model.paper else 1
        if "core" in state:
            s = oracles.update_core(self.x, self.y, u, s, v, self.core_ridge(), power)
        u = oracles.update(self.x, self.y, u, v @ s.T, *self.parts(0), power)
        v = oracles.update(self.x.T, self.y.T, v, u @ s, *self.parts(1), power)
        if not self.model.paper:
            return u, s, v
        user_lengths, item_lengths = np.linalg.norm(u, axis=0), np.linalg.norm(v, axis=0)
        if "core" in state:
            return u / user_lengths, s * np.outer(user_lengths, item_lengths), v / item_lengths
        return u * item_lengths, s, v / item_lengths


MULTIPLICATIVE = {
    "paper gwnmf": dcf.GWNMF(rank=10, paper=True),
    "paper gwnmtf": dcf.GWNMTF(rank=10, item_rank=13, paper=True),
    "gwnmf": dcf.GWNMF(rank=10, solver="mu", **PENALTIES),
    "gwnmtf": dcf.GWNMTF(rank=20, item_rank=10, solver="mu", **PENALTIES),
}
CONJUGATE = {
    "cg gwnmf": dcf.GWNMF(rank=11, **PENALTIES),
    "cg gwnmtf": dcf.GWNMTF(rank=10, item_rank=13, **PENALTIES),
    "mf": dcf.MF(rank=16, **PENALTIES),
}


@pytest.mark.parametrize("name", MULTIPLICATIVE)
@pytest.mark.parametrize("blocking", ["one block", "many blocks", "tiles from disk"])
def test_a_sweep_follows_the_equations(name, blocking, frame, world, block_size, out_of_core):
    if blocking != "one block":
        block_size(1500)
    if blocking == "tiles from disk":
        out_of_core(2000)
    with plan("a test", state=1, task=1):
        case = Case(MULTIPLICATIVE[name], frame, world, user_graphs=name != "paper gwnmf")
        state = case.model.start(case.problem)
        for number in range(2):
            expected = case.expected_sweep(state)
            state, _ = case.model.sweep(case.problem, state, number)
            for found, wanted in zip(case.arrays(state), expected, strict=True):
                np.testing.assert_allclose(found, wanted, rtol=2e-4, atol=1e-9)


@pytest.mark.parametrize("name", [*MULTIPLICATIVE, *CONJUGATE])
@pytest.mark.parametrize("long_row", [10**6, 60], ids=["short rows", "long rows"])
def test_no_update_raises_the_objective(name, long_row, frame, world, block_size, monkeypatch):
    block_size(4000)
    monkeypatch.setattr(conjugate, "LONG_ROW", long_row)
    monkeypatch.setattr(conjugate, "FOLD_ENTRIES", 50)
    case = Case({**MULTIPLICATIVE, **CONJUGATE}[name], frame, world, name != "paper gwnmf")
    model, state = case.model, case.model.start(case.problem)
    first = case.objective(state)
    for number in range(12):
        following, loss = model.sweep(case.problem, state, number)
        values = [case.objective(state)]
        assert loss.start()() == pytest.approx(values[0], rel=1e-4)
        if "core" in state and not model.paper:
            state = {**state, "core": following["core"]}
            values.append(case.objective(state))
        for side in ("users", "items"):
            state = {**state, side: model.update(case.problem, state, side).pick(0).persist()}
            values.append(case.objective(state))
        assert (np.diff(values) <= 1e-6 * values[0]).all()
        state = following
    assert case.objective(state) < 0.9 * first


def test_both_solvers_reach_the_same_objective(frame):
    settings = {"rank": 10, "tol": 0, **PENALTIES}
    slow = dcf.GWNMF(solver="mu", max_iter=3000, **settings).fit(frame).history[-1]["loss"]
    quick = dcf.GWNMF(solver="cg", max_iter=150, **settings).fit(frame)
    assert quick.history[-1]["loss"] == pytest.approx(slow, rel=0.005)
    assert quick.user_factors.min().compute() >= 0


@pytest.mark.parametrize("rank", [10, 60])  # wide rows take their own path through the kernel
def test_pmf_converges_to_ridge_regression(rank, frame):
    model = dcf.MF(paper=True, rank=rank, l2=5, max_iter=300).fit(frame)
    x, y = oracles.dense(frame, model.users, model.items)
    u, v = model.user_factors.compute().astype(float), model.item_factors.compute()
    exact = [
        np.linalg.solve(u.T * seen @ u + 5 * np.eye(rank), u.T @ column)
        for column, seen in zip(x.T, y.T, strict=True)
    ]
    np.testing.assert_allclose(v, exact, atol=2e-3)


def test_the_baseline_converges_to_least_squares(frame):
    model = dcf.Bias(bias_l2=3, max_iter=300).fit(frame)
    sizes = len(model.users), len(model.items)
    design = np.hstack(
        [
            np.eye(sizes[0])[model.users.get_indexer(frame.user)],
            np.eye(sizes[1])[model.items.get_indexer(frame.item)],
        ]
    )
    penalty = np.zeros((sum(sizes), sum(sizes)))
    penalty[: sizes[0], : sizes[0]] = 3 * (np.eye(sizes[0]) - 1 / sizes[0])
    penalty[sizes[0] :, sizes[0] :] = 3 * (np.eye(sizes[1]) - 1 / sizes[1])
    exact = design @ np.linalg.lstsq(design.T @ design + penalty, design.T @ frame.rating)[0]
    np.testing.assert_allclose(model.predict(frame).prediction, exact.clip(1, 5), atol=1e-3)


@pytest.mark.parametrize(("solver", "tolerance"), [("mu", 1e-4), ("cg", 0.02)])
def test_another_tiling_agrees(solver, tolerance, frame, block_size):
    """Tiling changes the order of float64 sums, and for cg each block's preconditioner."""
    model = dcf.GWNMF(rank=10, solver=solver, max_iter=100, tol=0, **PENALTIES)
    whole = model.fit(frame).predict(frame).prediction
    block_size(1500)
    assert np.abs(model.fit(frame).predict(frame).prediction - whole).mean() < tolerance
