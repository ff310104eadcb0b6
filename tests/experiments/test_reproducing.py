"""The protocols, on generated files that are laid out like the public ones."""

import bz2
import zipfile

import numpy as np
import pytest

import dcf
from dcf.experiments import datasets
from dcf.experiments.papers import gslim, gwnmf, having

TABLE_1 = {(4, 8, 2): (0.1, 0.2), "SLIM": (0.3, 0.4), "MF": (0.5, 0.6)}


@pytest.fixture(scope="module")
def shipped(tmp_path_factory, frame, world):
    folder = tmp_path_factory.mktemp("shipped")
    ratings = frame[["user", "item", "rating"]]

    def text(table, separator):
        return table.to_csv(sep=separator, header=False, index=False)

    with zipfile.ZipFile(folder / "ml-100k.zip", "w") as archive:
        archive.writestr("ml-100k/u.data", text(ratings.assign(time=881250949), "\t"))
        users = (f"{n}|{15 + n % 50}|{'MF'[n % 2]}|writer|12345\n" for n in range(300))
        archive.writestr("ml-100k/u.user", "".join(users))
        genres = ["|".join(str(int(g == n % 19)) for g in range(19)) for n in range(120)]
        items = (f"{n}|Film {n}|01-Jan-1995||none|{flags}\n" for n, flags in enumerate(genres))
        archive.writestr("ml-100k/u.item", "".join(items))
    links = world.trust(2000).to_pandas().iloc[:, :2].assign(value=1)
    for name, table in (("ratings_data", ratings), ("trust_data", links)):
        (folder / f"{name}.txt.bz2").write_bytes(bz2.compress(text(table, " ").encode()))
    return folder


@pytest.fixture
def few_sweeps(monkeypatch):
    for kind in (dcf.MF, dcf.GWNMF, dcf.GWNMTF):
        usual = kind.defaults
        monkeypatch.setattr(kind, "defaults", lambda *a, f=usual: {**f(*a), "max_iter": 3})


def sections(results):
    return {section["title"].partition(":")[0]: section for section in results["sections"]}


def test_table_2_follows_its_protocol_and_resumes(shipped, frame, tmp_path, few_sweeps):
    how = {"only": "table2", "shares": [50], "ranks": [4], "output": tmp_path}
    results = dcf.reproduce("gwnmf", shipped, repeats=1, **how)
    fits = results["fits"]["table2"]

    train, rest = dcf.Ratings.read(frame).split(0.5)
    test, validation = rest.split(0.25, seed=gwnmf.VALIDATION_SALT)
    models = [
        dcf.GWNMF(paper=True, rank=4, item_weight=weight).fit(train, item_graph="ratings")
        for weight in (0.1, 1, 10, 100)
    ]
    over_all = min(model.evaluate(frame)["mae"] for model in models)
    held_out = min(models, key=lambda m: m.evaluate(validation)["mae"]).evaluate(test)["mae"]
    rows = sections(results)["Table 2"]["rows"]
    at = [row[0] for row in rows].index("Item neighbours")
    assert [row[2] for row in rows[at : at + 2]] == [f"{over_all:.4f}", f"{held_out:.3f}"]
    assert f"{over_all:.4f}" in (tmp_path / "tables.md").read_text()
    assert dcf.report(tmp_path) == (tmp_path / "report.html").read_text()

    more = dcf.reproduce("gwnmf", shipped, repeats=2, resume=True, **how)["fits"]["table2"]
    assert having(more, repeat=0) == fits  # timings and all
    assert len(more) == 2 * len(fits)


def test_epinions_subset_and_full_set(shipped, frame, few_sweeps, monkeypatch):
    monkeypatch.setattr(gwnmf, "FEWEST_OF_USER", 20)
    found = sections(
        dcf.reproduce("gwnmf", [*shipped.glob("*.bz2")], repeats=1, shares=[80], ranks=[4])
    )
    users, items = frame["user"].value_counts(), frame["item"].value_counts()
    kept = (frame["user"].map(users) >= 20) & (frame["item"].map(items) >= 60)
    assert found["Table 3"]["note"].startswith(f"{kept.sum():,} ratings")

    overall = found["Table 3 on the full Epinions set"]["rows"][-1][2]
    _, counts, *_, bias = found["Full Epinions set"]["rows"]
    weights, errors = ([float(c.replace(",", "")) for c in row[2:] if c] for row in (counts, bias))
    assert np.average(errors, weights=weights) == pytest.approx(float(overall), abs=1e-3)


def test_second_paper_follows_its_protocol(shipped, frame, monkeypatch):
    monkeypatch.setattr(gslim, "SPANS", dict.fromkeys(gslim.SPANS, ()))
    monkeypatch.setattr(gslim.published, "TABLE_1", {"ml-100k": TABLE_1})
    results = dcf.reproduce("gslim", shipped, quick=True)
    train, test = next(dcf.Ratings.read(frame).folds(5, per_user=10))
    scores = dcf.IALS(rank=4, l2=0.01, paper=True).fit(train).evaluate(test, top=10)
    ours = [f"{scores[name]:.4f}" for name in ("lenskit_ndcg", "lenskit_ndcg_at_n")]
    assert ["MF 4", "0.5000", ours[0], "0.6000", ours[1]] in sections(results)["Table 1"]["rows"]

    slim = having(results["fits"]["ml-100k"], method="SLIM")
    best = max(having(slim, part="validation"), key=lambda fit: fit["scores"]["nDCG@10"])
    assert [fit["settings"] for fit in having(slim, part="test")] == [best["settings"]]


def test_missing_data_says_where_to_get_it(shipped, tmp_path):
    with pytest.raises(dcf.InputError, match=r"grouplens.*trustlet"):
        dcf.reproduce("gwnmf", tmp_path)
    with pytest.raises(dcf.InputError, match="movielens/1m"):
        dcf.reproduce("gslim", shipped, only="ml-1m")
    (tmp_path / "ml-1m.zip").write_text("cut short")
    with pytest.raises(dcf.InputError, match="download it again"):
        dcf.reproduce("gslim", tmp_path)


def test_public_data_is_found(data):
    assert set(datasets.find([data])) == set(datasets.DATASETS)
