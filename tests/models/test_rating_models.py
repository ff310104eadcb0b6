"""Predicting ratings, and the faults that users meet in other recommenders."""

import numpy as np
import pandas as pd
import pytest

import dcf
from dcf.experiments.synthetic import World

rating_models = pytest.mark.parametrize("kind", [dcf.GWNMF, dcf.GWNMTF, dcf.MF, dcf.Bias])


@pytest.fixture(scope="module")
def halves(frame):
    return [part.to_frame() for part in dcf.Ratings.read(frame).split()]


@rating_models
@pytest.mark.parametrize(("low", "high"), [(0.5, 4), (0, 1), (-10, 10), (1000, 1004), (0, 4e5)])
def test_any_scale_is_learnt_as_well_as_one_to_five(kind, low, high, halves):
    stretch = (high - low) / 4
    train, test = (part.assign(rating=low + (part.rating - 1) * stretch) for part in halves)
    model = kind().fit(train)
    assert model.predict(test).prediction.between(low, high).all()
    usual = kind().fit(halves[0]).evaluate(halves[1])["rmse"]
    assert model.evaluate(test)["rmse"] / stretch < 1.02 * usual


@rating_models
def test_fifty_ratings_do_no_worse_than_the_baseline(kind):
    errors = []
    for seed in range(8):
        world = World(12, 10, seed, skew=1)
        scores = kind().fit(world.ratings(65)).evaluate(world.ratings(500, piece=1))
        errors.append((scores["rmse"], scores["baseline"]["rmse"]))
    own, baseline = np.mean(errors, axis=0)
    assert own <= 1.01 * baseline


@rating_models
@pytest.mark.parametrize("seed", [0, 1])
def test_play_counts_do_no_worse_than_the_baseline(kind, seed, data):
    train, test = dcf.Ratings.read(data / "lastfm-2k/user_artists.dat").split(seed=seed)
    scores = kind().fit(train).evaluate(test)
    assert scores["rmse"] <= 1.01 * scores["baseline"]["rmse"]


def test_scores_match_the_predictions_and_keep_unknown_rows(halves):
    train, test = halves
    strangers = pd.DataFrame({"user": [10**6, 1, 10**6], "item": [1, 10**6, 10**6], "rating": 3.0})
    test, model = pd.concat([test, strangers], ignore_index=True), dcf.GWNMF().fit(train)
    found, scores = model.predict(test, flag_unknown=True), model.evaluate(test)
    assert found[["user", "item"]].equals(test[["user", "item"]])
    assert found.unknown_user.tolist()[-3:] == [True, False, True]
    assert found.unknown_item.tolist()[-3:] == [False, True, True]
    assert found.prediction.iloc[-1] == pytest.approx(train.rating.mean(), abs=0.2)
    assert (scores["count"], scores["unknown"]) == (len(test), found.attrs["unknown"])
    assert scores["mae"] == pytest.approx((found.prediction - test.rating).abs().mean())
    assert scores["rmse"] == pytest.approx(((found.prediction - test.rating) ** 2).mean() ** 0.5)
    assert scores["baseline"]["rmse"] == pytest.approx(dcf.Bias().fit(train).evaluate(test)["rmse"])
    assert scores["rmse"] < 0.97 * scores["baseline"]["rmse"]


def test_factors_and_the_documented_formulas_give_the_prediction(frame):
    formulas = {
        dcf.GWNMF(): lambda m, u, v: (u * v).sum(axis=1),
        dcf.GWNMTF(rank=10, item_rank=12): lambda m, u, v: (u @ m.core * v).sum(axis=1),
        dcf.MF(): lambda m, u, v: (u * v)[:, :-1].sum(axis=1) + u[:, -1] + v[:, -1],
    }
    for model, formula in formulas.items():
        model.fit(frame)
        u = model.user_factors.compute()[model.users.get_indexer(frame.user)]
        v = model.item_factors.compute()[model.items.get_indexer(frame.item)]
        raw = model.offset + formula(model, u, v)
        assert raw.max() > 5
        np.testing.assert_allclose(model.predict(frame).prediction, raw.clip(1, 5), atol=1e-5)


def test_ids_match_across_types_and_files(frame, tmp_path):
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    (tmp_path / "links.txt").write_text("196 ann\nann 7\n007 196\n")
    model = dcf.MF().fit(tmp_path / "ratings.csv", user_graph=f"edges:{tmp_path}/links.txt")
    assert {"ann", "007", "7"} <= set(model.users)
    assert model.info()["user_graphs"][0]["matched"] == 2
    number, text = model.predict([(196, 3)]), model.predict([("196", "3"), ("ann", "3")])
    assert number.attrs["unknown"] == text.attrs["unknown"] == 0
    assert number.prediction[0] == text.prediction[0]


@pytest.mark.parametrize("kind", [dcf.GWNMF, dcf.MF])
def test_a_planted_graph_wins_and_weight_zero_is_no_graph(kind):
    world = World(1500, 200)
    train, test, links = (
        world.ratings(12_000),
        world.ratings(8000, 1),
        world.trust(15_000).to_pandas(),
    )
    shuffled = links.assign(target=np.random.default_rng(0).permutation(links.target))
    plain = kind().fit(train).evaluate(test)
    planted, noise = (
        kind().fit(train, user_graph=dcf.graphs.trust(g)).evaluate(test) for g in (links, shuffled)
    )
    assert planted["rmse"] < 0.98 * min(plain["rmse"], noise["rmse"])
    assert (
        kind(user_weight=0).fit(train, user_graph=dcf.graphs.trust(links)).evaluate(test) == plain
    )


def test_the_search_builds_rating_graphs_without_its_validation_ratings(frame):
    seen = []

    class Spy(type(dcf.graphs.ratings())):
        def operator(self, ratings):
            seen.append(len(ratings))
            return super().operator(ratings)

    dcf.GWNMF().fit(frame, user_graph=Spy(None))
    assert sorted(seen) == [pytest.approx(0.9 * len(frame), rel=0.02), len(frame)]


def test_validation_ratings_are_only_watched(halves):
    train, test = halves
    watched = dcf.GWNMF().fit(train, user_graph="ratings", validation=test)
    plain = dcf.GWNMF().fit(train, user_graph="ratings")
    assert watched.predict(test).equals(plain.predict(test))
    assert watched.history[-1]["validation"] == pytest.approx(
        plain.evaluate(test)["rmse"], abs=1e-3
    )


@pytest.mark.parametrize(
    "model",
    [
        dcf.GWNMF(l2=0),
        dcf.GWNMF(l2=0, solver="mu"),
        dcf.GWNMTF(l2=0),
        dcf.MF(l2=0, bias_l2=0),
        dcf.GWNMF(paper=True),
    ],
    ids=repr,
)
def test_no_penalty_and_a_rank_above_the_size_stay_finite(model):
    rows = [(1, 1, 5.0), (2, 1, 0.0), (2, 2, 0.0), (3, 2, 4.0), (3, 3, 1.0)]
    assert np.isfinite(model.fit(rows).predict([(1, 2), (2, 3), (9, 9)]).prediction).all()


@pytest.mark.parametrize(
    ("model", "graphs", "cause"),
    [
        (dcf.GWNMF(paper=True), {"user_graph": "ratings", "item_graph": "ratings"}, "gwnmtf"),
        (dcf.GWNMF(paper=True, solver="cg"), {}, "multiplicative"),
        (dcf.GWNMF(user_weight=[1, 2]), {"user_graph": "ratings"}, "2 --user-weight for 1"),
        (dcf.GWNMF(rank=10**6), {}, "--rank must be a whole number from 1 to 512"),
        (dcf.GWNMF(l2=float("nan")), {}, "--l2"),
        (dcf.Bias(), {"user_graph": "ratings"}, "takes no graph"),
        (dcf.MF(), {"user_graph": [("x", "y")]}, "comes from dcf.graphs"),
    ],
)
def test_refusals_name_the_cause(model, graphs, cause, frame):
    with pytest.raises(dcf.InputError, match=cause):
        model.fit(frame, **graphs)


def test_useless_graphs_and_negative_ratings_under_paper_are_refused(frame):
    with pytest.raises(dcf.InputError, match="none of the 2 ids"):
        dcf.MF().fit(frame, user_graph=dcf.graphs.edges([("x", "y")]))
    with pytest.raises(dcf.InputError, match="empty"):
        dcf.MF().fit(frame, user_graph=dcf.graphs.trust([(1, 1)]))
    with pytest.raises(dcf.InputError, match="0 or more"):
        dcf.GWNMF(paper=True).fit(frame.assign(rating=frame.rating - 3))


def test_given_settings_are_used_as_given(frame):
    model = dcf.GWNMF(rank=9, l2=2.5, max_iter=7, tol=0).fit(frame)
    assert (len(model.history), model.user_factors.shape[1]) == (7, 9)
    assert (model.settings["l2"], model.settings["l2_per_rating"]) == (2.5, 0)


@pytest.mark.parametrize("kind", [dcf.GWNMF, dcf.GWNMTF, dcf.MF])
def test_a_warm_start_matches_by_id_and_keeps_the_chosen_settings(kind, frame, block_size):
    yesterday = kind().fit(frame[(frame.user % 30 > 0) & (frame.item % 40 > 0)])
    block_size(3000)
    warm, cold = kind().fit(frame, warm_start=yesterday), kind().fit(frame)
    assert warm.settings["l2"] == yesterday.settings["l2"]
    assert warm.history[0]["loss"] < 0.8 * cold.history[0]["loss"]
    with pytest.raises(dcf.InputError, match="rank"):
        kind(rank=9).fit(frame, warm_start=yesterday)


@pytest.mark.parametrize("kind", [dcf.GWNMF, dcf.GWNMTF, dcf.MF])
def test_fold_in_scores_new_users_and_leaves_the_others(kind, halves):
    train, test = halves
    model = kind().fit(train[train.user % 5 > 0])
    folded = model.fold_in(train[train.user % 5 == 0])
    old, new = test[test.user % 5 > 0], test[test.user % 5 == 0]
    np.testing.assert_allclose(folded.predict(old).prediction, model.predict(old).prediction, 1e-6)
    assert folded.evaluate(new)["rmse"] < 0.92 * model.evaluate(new)["rmse"]


def test_fold_in_keeps_the_scale(frame):
    model = dcf.MF().fit(frame)
    assert model.fold_in([(999, 3, 50.0)]).predict(frame).equals(model.predict(frame))


def test_frames_keep_their_index_and_the_meaning_of_their_columns(frame):
    model, shuffled = dcf.Bias().fit(frame), frame.sample(frac=1, random_state=0)
    assert model.predict(shuffled).sort_index().equals(model.predict(frame))
    swapped = dcf.Bias().fit(frame[["item", "user"]], frame.rating)
    assert swapped.predict(frame).equals(model.predict(frame))
    with pytest.raises(dcf.InputError, match="no rating column"):
        model.evaluate(frame[["user", "item"]])


def test_a_graph_weighs_the_same_on_any_scale(frame, world):
    graph = dcf.graphs.trust(world.trust(2000))
    usual, stretched = (
        dcf.MF().fit(frame.assign(rating=frame.rating * scale), user_graph=graph).predict(frame)
        for scale in (1, 1024)
    )
    np.testing.assert_allclose(stretched.prediction / 1024, usual.prediction, atol=1e-2)


def test_a_warm_start_matches_graphs_by_kind(frame, world, log):
    graphs = [dcf.graphs.trust(world.trust(2000)), "ratings"]
    earlier = dcf.MF(l2=5, user_weight=[50, 0.1], max_iter=1).fit(frame, user_graph=graphs)
    later = dcf.MF(max_iter=1).fit(frame, user_graph=graphs[::-1], warm_start=earlier)
    assert later.settings["user_weight"] == [0.1, 50]
    dcf.MF(max_iter=1).fit(frame, warm_start=earlier)
    assert "had the user graphs ['trust', 'ratings']" in log.text


def test_fold_in_is_ridge_regression_on_the_item_factors(frame):
    model, own = dcf.MF(l2=4, bias_l2=0).fit(frame[frame.user > 0]), frame[frame.user == 0]
    items = model.item_factors.compute()[model.items.get_indexer(own.item)].astype(float)
    design = np.column_stack([items[:, :-1], np.ones(len(own))])
    targets = own.rating - model.offset - items[:, -1]
    exact = np.linalg.solve(design.T @ design + np.diag([4] * 16 + [0]), design.T @ targets)
    np.testing.assert_allclose(model.fold_in(own).user_factors[0].compute(), exact, atol=2e-3)


@pytest.mark.parametrize("form", ["links", "features"])
def test_fold_in_scores_users_who_have_no_rating(form):
    world = World(1000, 100)
    ratings, links = world.ratings(30_000).to_pandas(), world.trust(12_000).to_pandas()
    people = pd.DataFrame({"id": range(1000), "club": [f"club {n % 20}" for n in range(1000)]})
    known = ratings.user < 900
    if form == "links":
        before, after = map(dcf.graphs.trust, (links[links.max(axis=1) < 900], links))
    else:
        before, after = map(dcf.graphs.features, (people[:900], people))
    model = dcf.MF().fit(ratings[known], user_graph=before)
    scores = model.fold_in(user_graph=after).evaluate(ratings[~known])
    assert scores["unknown"] == 0
    assert scores["rmse"] < 0.97 * model.evaluate(ratings[~known])["rmse"]


def test_scikit_learn_can_search_over_a_model(frame):
    from sklearn.base import clone
    from sklearn.model_selection import GridSearchCV

    assert clone(dcf.MF(rank=9, l2=2)).get_params() == dcf.MF(rank=9, l2=2).get_params()
    search = GridSearchCV(dcf.MF(max_iter=10), {"l2": [0.01, 6.0]}, cv=3)
    assert search.fit(frame).best_params_ == {"l2": 6.0}
    assert search.fit(frame[["user", "item"]], frame.rating).best_params_ == {"l2": 6.0}
