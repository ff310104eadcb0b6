import json
from dataclasses import dataclass

import numpy as np
import pytest

import dcf
from dcf.experiments import fits
from dcf.experiments.tuning import SPLIT_SALT

GRID = {"l2": [0.1, 5.0, 500.0]}


def model(**settings):
    return dcf.MF(rank=4, max_iter=6, **settings)


def scores(tuning):
    return [(trial["settings"], trial["folds"]) for trial in tuning.results["trials"]]


@pytest.fixture(scope="module")
def ratings(frame):
    return dcf.Ratings.read(frame)


def test_cross_validation_equals_a_plain_loop(ratings):
    folds = list(ratings.folds(3, seed=2 + SPLIT_SALT))
    expected = {
        l2: np.mean([model(l2=l2).fit(a).evaluate(b)["mae"] for a, b in folds]) for l2 in GRID["l2"]
    }
    tuning = dcf.tune(model(), ratings, GRID, folds=3, metric="mae", seed=2)
    found = tuning.to_frame()
    assert list(found["l2"]) == sorted(expected, key=expected.get)
    assert list(found["mae"]) == pytest.approx(sorted(expected.values()))
    assert tuning.best_model.l2 == tuning.best_settings["l2"] == found["l2"][0]


@pytest.mark.parametrize("how", [{"test_size": 0.3}, {"per_user": 2}, {"by_time": True}])
def test_hold_outs_are_those_of_split(frame, how):
    timed = dcf.Ratings.read(frame.assign(time=np.arange(len(frame))))
    train, test = timed.split(seed=SPLIT_SALT, **how)
    expected = model(l2=5).fit(train).evaluate(test)["rmse"]
    assert dcf.tune(model(), timed, {"l2": [5]}, **how).best_score == expected


@pytest.mark.parametrize("how", [{}, {"folds": 5}])
def test_the_training_part_of_a_split_can_be_tuned_on(ratings, how):
    train, test = ratings.split()
    expected = model(l2=5).fit(train).evaluate(test)["rmse"]
    found = dcf.tune(model(), train, {"l2": [5]}, **how).best_score
    assert found == pytest.approx(expected, rel=0.15)


def test_own_classes_score_alike_on_threads_workers_and_the_whole_engine(
    ratings, world, client, monkeypatch
):
    @dataclass(kw_only=True, eq=False, repr=False)
    class Scaled(dcf.MF):
        times: float = 1.0

        def penalty_settings(self, name):
            l2, *others = super().penalty_settings(name)
            return l2 * self.times, *others

    class Loops(dcf.graphs.Graph):
        def operator(self, ratings):
            return lambda rows: rows.map(np.copy)

    def search():
        graphs = {"user_graph": dcf.graphs.trust(world.trust(2000)), "item_graph": Loops()}
        own = Scaled(rank=4, max_iter=2, l2=1, user_weight=1, item_weight=1)
        return scores(dcf.tune(own, ratings, {"times": [1, 9]}, folds=2, **graphs))

    on_threads = search()
    assert on_threads[0][1] != on_threads[1][1]
    with dcf.runtime(scheduler=client):
        assert search() == on_threads
    monkeypatch.setattr(fits, "SMALL_RATINGS", 0)
    assert search() == on_threads


def test_fits_take_turns_where_two_would_not_fit(ratings, tmp_path, monkeypatch):
    monkeypatch.setattr(fits, "ENTRY_BYTES", 10**9)
    dcf.tune(model(), ratings, GRID, output=tmp_path)
    saved = [json.loads(path.read_text()) for path in (tmp_path / "fits").iterdir()]
    assert len(saved) == 3
    assert not any("cpu_seconds" in fit for fit in saved)  # only a fit in one thread has that


def test_random_search_is_seeded_distinct_and_in_range(ratings):
    def drawn(seed):
        grid = {"l2": "0.5..50", "max_iter": [1, 2]}
        return dcf.tune(model(), ratings, grid, samples=5, seed=seed).to_frame()["l2"].tolist()

    assert drawn(1) == drawn(1) != drawn(2)
    assert len(set(drawn(1))) == 5
    assert all(0.5 <= l2 <= 50 for l2 in drawn(1))
    assert len(dcf.tune(model(), ratings, GRID, samples=9).results["trials"]) == 3


def test_resuming_runs_only_the_missing_fits(ratings, frame, tmp_path):
    whole = dcf.tune(model(), ratings, GRID, folds=2, output=tmp_path)
    lost, damaged, *kept = sorted((tmp_path / "fits").iterdir())
    before = [path.read_text() for path in kept]
    lost.unlink()
    damaged.write_text("{")
    again = dcf.tune(model(), ratings, GRID, folds=2, output=tmp_path, resume=True)
    assert scores(again) == scores(whole)
    assert [path.read_text() for path in kept] == before  # their timings would differ

    usual = {"model": model(), "ratings": ratings, "grid": GRID, "folds": 2}
    for name, change in {
        "ratings": {"ratings": frame[1:]},
        "settings": {"model": model(bias_l2=1)},
        "grid": {"grid": {"l2": [1]}},
        "split": {"seed": 1},
        "graphs": {"user_graph": "ratings"},
    }.items():
        with pytest.raises(dcf.InputError, match=f"the {name} changed"):
            dcf.tune(**usual | change, output=tmp_path, resume=True)


def test_outputs_are_replaced_only_when_asked(ratings, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(dcf.StoreError, match="not a tuning run"):
        dcf.tune(model(), ratings, GRID, output=tmp_path, overwrite=True)
    dcf.tune(model(), ratings, GRID, output=tmp_path / "run")
    with pytest.raises(dcf.StoreError, match="--resume"):
        dcf.tune(model(), ratings, GRID, output=tmp_path / "run")
    dcf.tune(model(), ratings, {"l2": [1]}, output=tmp_path / "run", overwrite=True)
    assert len(list((tmp_path / "run/fits").iterdir())) == 1


def test_a_refused_candidate_comes_last(ratings):
    paper = dcf.GWNMF(rank=4, max_iter=2, paper=True)
    good, bad = dcf.tune(paper, ratings, {"solver": "cg,mu"}).results["trials"]
    assert good["settings"] == {"solver": "mu"}
    assert "multiplicative" in bad["error"]
    with pytest.raises(dcf.InputError, match="multiplicative"):
        dcf.tune(paper, ratings, {"solver": ["cg"]})


@pytest.mark.parametrize(
    ("grid", "how", "message"),
    [
        ({}, {}, "name a setting"),
        ({"depth": [1]}, {}, "no setting --depth"),
        ({"rank": "4,x"}, {}, "--rank must be a whole number"),
        ({"l2": []}, {}, "no value"),
        ({"l2": "1..9"}, {}, "--samples"),
        ({"l2": "0..9"}, {"samples": 2}, "LOW..HIGH"),
        (GRID, {"metric": "auc"}, "--metric"),
        (GRID, {"folds": 1}, "--folds"),
        (GRID, {"folds": 2, "by_time": True}, "excludes"),
        (GRID, {"resume": True}, "output folder"),
    ],
)
def test_bad_searches_are_refused(ratings, grid, how, message):
    with pytest.raises(dcf.InputError, match=message):
        dcf.tune(model(), ratings, grid, **how)


def test_command(command, frame, tmp_path):
    frame.to_csv(tmp_path / "r.csv", index=False)
    shown = command(
        "tune", "r.csv", "-o", "run", "--model", "mf", "--rank", 4, "--grid", "l2=5,500"
    )
    best = json.loads((tmp_path / "run/results.json").read_text())["best"]
    assert shown.splitlines()[-1] == f"best: --l2 {best['settings']['l2']}"
    assert f"{best['score']:.4f}" in shown.splitlines()[1]


def test_ranking_measures_are_maximised(ratings):
    train, test = ratings.split(seed=SPLIT_SALT)
    recalls = [model(l2=l2).fit(train).evaluate(test, top=5)["recall"] for l2 in GRID["l2"]]
    assert len(set(recalls)) > 1
    assert dcf.tune(model(), ratings, GRID, metric="recall", top=5).best_score == max(recalls)
