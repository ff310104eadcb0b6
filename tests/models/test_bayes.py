import numpy as np
import pandas as pd
import pytest

import dcf

RANK = 3


@pytest.fixture(scope="module")
def planted():
    """Training and test ratings of users in four groups that share a taste, and those groups."""
    random = np.random.default_rng(0)
    groups = random.integers(4, size=400)
    tastes = random.normal(size=(4, 2))[groups] + random.normal(0, 0.2, (400, 2))
    users, items = np.nonzero(random.random((400, 80)) < 0.25)
    noises = np.where(users % 2, 0.3, 0.6)
    values = (tastes @ random.normal(size=(2, 80)))[users, items] + random.normal(0, noises)
    frame = pd.DataFrame({"user": users, "item": items, "rating": 50 + 10 * values})
    held = (random.random(len(frame)) < 0.25) | (users < 40)  # these users have no rating left
    return frame[~held], frame[held], groups


@pytest.fixture(scope="module")
def model(planted):
    return dcf.Bayes(rank=RANK, draws=60).fit(planted[0])


def graph_of(kind, groups):
    if kind == "features":
        return dcf.graphs.features(
            pd.DataFrame({"id": range(400), "group": [f"g{g}" for g in groups]})
        )
    chosen = np.random.default_rng(1).random((400, 400)) < 0.1
    links = pd.DataFrame(np.argwhere(np.triu(chosen & (groups == groups[:, None]), 1)))
    return getattr(dcf.graphs, kind)(links.set_axis(["source", "target"], axis=1))


def test_intervals_cover_and_widen_with_noise_and_ignorance(planted, model):
    test = planted[1].reset_index(drop=True)
    found = model.predict(test[["user", "item"]])
    inside, new = (found.prediction - test.rating).abs() < 1.645 * found["std"], test.user < 40
    assert 0.88 < inside[~new].mean() < 0.93
    assert 0.8 < inside[new].mean() < 0.97
    quiet, noisy = (found["std"][~new & (test.user % 2 == odd)].mean() for odd in (1, 0))
    assert 1.1 * quiet < noisy < found["std"][new].mean() / 1.5


@pytest.mark.parametrize("kind", ["features", "trust", "edges"])
def test_side_data_predicts_users_without_ratings(kind, planted, model):
    train, test, groups = planted
    informed = dcf.Bayes(rank=RANK, draws=40).fit(train, user_graph=graph_of(kind, groups))
    new = test[test.user < 40]
    assert informed.evaluate(new)["rmse"] < 0.8 * model.evaluate(new)["rmse"]


def test_graphs_give_the_same_bits_on_a_cluster_and_out_of_core(
    planted, client, block_size, out_of_core
):
    train, test, groups = planted
    block_size(6000)

    def predicted(**where):
        graphs = [graph_of("trust", groups), graph_of("features", groups), "ratings"]
        with dcf.runtime(**where):
            model = dcf.Bayes(rank=RANK, max_iter=2).fit(train, user_graph=graphs)
            return model.predict(test[["user", "item"]])

    expected = predicted(threads=1)
    assert predicted(scheduler=client).equals(expected)
    out_of_core()
    assert predicted(threads=2).equals(expected)


def test_the_saved_model_has_a_fixed_width_and_keeps_its_deviations(planted, model, tmp_path):
    model.save(tmp_path / "model")
    loaded, pairs = dcf.load(tmp_path / "model"), planted[1][["user", "item"]]
    assert loaded.predict(pairs).equals(model.predict(pairs))
    assert loaded.user_factors.shape == (360, 2 * (RANK + 1))
    assert loaded.settings["max_iter"] == 80


def test_what_it_cannot_do_is_refused_by_name(planted, model):
    train = planted[0]
    for attempt, message in [
        (lambda: dcf.Bayes(draws=30, max_iter=10).fit(train), "--draws 30 needs"),
        (lambda: dcf.Bayes(tol=0.01).fit(train), "in place of --tol"),
        (lambda: dcf.Bayes().fit(train, warm_start=model), "no warm start"),
        (lambda: model.fold_in(planted[1]), "cannot fold in"),
    ]:
        with pytest.raises(dcf.InputError, match=message):
            attempt()
