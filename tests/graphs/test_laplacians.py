import numpy as np
import pandas as pd
import pytest

import dcf
from dcf.engine import Blocks
from dcf.solvers.problem import Problem, aligned
from tests import oracles

USERS, ITEMS = 30, 24


@pytest.fixture(params=[10**6, 100], ids=["one block", "many blocks"])
def random(request, block_size):
    block_size(request.param)
    return np.random.default_rng(1)


def table(matrix, names):
    rows, columns = np.nonzero(matrix)
    return pd.DataFrame(dict(zip(names, (rows, columns, matrix[rows, columns]), strict=True)))


def sparse(random, shape, density):
    return random.uniform(0.5, 5, shape) * (random.random(shape) < density)


def some_ratings(random):
    x = sparse(random, (USERS, ITEMS), 0.3)
    x[np.arange(USERS), np.arange(USERS) % ITEMS] = random.uniform(1, 5, USERS)
    return x


def formed(x, graph, side=0, scaled=False):
    """dcf's Laplacian as a dense matrix, one unit vector at a time."""
    frame = x if isinstance(x, pd.DataFrame) else table(x, ["user", "item", "rating"])
    graphs = ([], [graph]) if side else ([graph], [])
    problem = Problem.of(aligned(dcf.Ratings.read(frame).matrix, graphs)[0], graphs, scaled)
    axis, (laplacian,) = problem.sides[side].axis, problem.sides[side].laplacians
    identity = np.eye(len(axis), 32, dtype=np.float32), np.eye(len(axis), 32, -32, np.float32)
    halves = [Blocks.of(np.split(half, axis.starts[1:-1])) for half in identity]
    w = np.hstack([np.vstack(laplacian.multiply(half).collect()) for half in halves])
    return np.diag(np.vstack(list(laplacian.degrees))[:, 0]) - w[:, : len(axis)]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("k", [None, 3, 1000])
def test_rating_cosine(random, side, k):
    x = some_ratings(random)
    expected = oracles.laplacian(oracles.cosine(x.T if side else x, k))
    assert_close(formed(x, dcf.graphs.ratings(k), side), expected)
    assert_close(formed(x, dcf.graphs.ratings(k), side, scaled=True), oracles.scaled(expected))


@pytest.mark.parametrize("teleport", [0.01, 0.15])
def test_trust_with_unrated_users_dead_ends_and_self_loops(random, teleport):
    links = sparse(random, (USERS + 5, USERS + 5), 0.1)
    links[:6] = 0
    links[USERS:, 7], links[9, 9] = 1, 1
    graph = dcf.graphs.trust(table(links, ["source", "target", "weight"]), teleport=teleport)
    expected, x = oracles.directed_laplacian(links, teleport), some_ratings(random)
    assert_close(formed(x, graph), expected)
    assert_close(formed(x, graph, scaled=True), oracles.scaled(expected))


def test_edges_count_once_however_they_are_listed(random):
    links, x = np.triu(sparse(random, (USERS, USERS), 0.2), 1), some_ratings(random)
    for listed in (links, links.T, links + links.T + np.eye(USERS)):
        graph = dcf.graphs.edges(table(listed, ["source", "target", "weight"]))
        assert_close(formed(x, graph), oracles.laplacian(links + links.T))


@pytest.mark.parametrize("signed", [False, True])
def test_features_with_an_empty_row(random, signed):
    values = sparse(random, (ITEMS, 5), 0.7) * (random.choice([-1, 1], (ITEMS, 5)) if signed else 1)
    values[3] = 0
    frame = pd.DataFrame(values, columns=list("abcde")).rename_axis("id").reset_index()
    found = formed(some_ratings(random), dcf.graphs.features(frame), side=1)
    assert_close(found, oracles.laplacian(oracles.cosine(values)))


def test_movielens_encodings(random, tmp_path):
    people = [(17, "M", "artist"), (18, "F", "artist"), (24, "M", "doctor"), (56, "F", "none")]
    lines = [f"{n}|{age}|{sex}|{job}|1000{n}" for n, (age, sex, job) in enumerate(people)]
    (tmp_path / "u.user").write_text("\n".join(lines))
    shared = np.array([[0, 1, 1, 0], [1, 0, 1, 1], [1, 1, 0, 0], [0, 1, 0, 0]]) / 3
    found = formed(some_ratings(random)[:4], dcf.graphs.movielens(tmp_path / "u.user"))
    assert_close(found, oracles.laplacian(shared))


def test_a_user_with_only_zeros_has_no_neighbours(random):
    frame = table(some_ratings(random), ["user", "item", "rating"])
    frame.loc[frame.user == 2, "rating"] = 0
    found = formed(frame, dcf.graphs.ratings(), scaled=True)
    assert np.isfinite(found).all()
    assert not found[2].any()


def test_a_graph_goes_through_a_store_and_a_dask_array(random, tmp_path):
    links = sparse(random, (USERS, USERS), 0.3).astype(np.float32)
    dcf.graphs.trust(table(links, ["source", "target", "weight"])).save(tmp_path / "g.zarr")
    array = dcf.graphs.parse(f"trust:{tmp_path}/g.zarr").to_dask()
    assert np.array_equal(array.compute().todense(), links)
    assert np.array_equal(dcf.graphs.edges(array).to_dask().compute().todense(), links)
    with pytest.raises(dcf.StoreError, match="holds edges, not features"):
        dcf.graphs.features(tmp_path / "g.zarr")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("friends:x", "KIND among"),
        ("trust", "needs a source"),
        ("ratings:x", "takes no source"),
        ("ratings(n=3)", "no option 'n'"),
        ("ratings(k=few)", "must be a number"),
        ("ratings(k=0)", "at least 1"),
        ("trust(teleport=1):x", "between 0 and 1"),
    ],
)
def test_bad_specifications(spec, cause):
    with pytest.raises(dcf.InputError, match=cause):
        dcf.graphs.parse(spec)
