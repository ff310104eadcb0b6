"""Lists, measures, explanations and exports, against brute force on dense scores."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dcf
from dcf.models import MODELS, scoring


@pytest.fixture(scope="module")
def trained(frame):
    models = {}

    def get(name):
        if name not in models:
            models[name] = MODELS[name](max_iter=8).fit(frame)
        return models[name]

    return get


def exported(model, folder):
    model.export(folder, overwrite=True)
    tables = (pd.read_parquet(folder / f"{side}.parquet") for side in ("users", "items"))
    return [np.stack(table["vector"]).astype(float) for table in tables]


def dense(model, frame):
    table = frame.pivot(index="user", columns="item", values="rating")
    return table.reindex(index=model.users, columns=model.items).to_numpy()


def all_scores(model, frame, folder):
    if model.name == "slim":
        return np.nan_to_num(dense(model, frame)) @ model.weights.toarray()
    users, items = exported(model, folder)
    return users @ items.T


@pytest.mark.parametrize("name", MODELS)
def test_lists_equal_brute_force(name, trained, frame, tmp_path):
    model = trained(name)
    scores = all_scores(model, frame, tmp_path)
    scores[~np.isnan(dense(model, frame))] = -np.inf
    scores[:, model.items.isin([3, 4])] = -np.inf
    found = model.recommend(top=7, deny=[3, "4", "absent"])
    best = -np.sort(-scores)[:, :7]
    close = {"rel": 1e-4, "abs": 1e-4}
    assert found["score"].to_numpy() == pytest.approx(best[np.isfinite(best)], **close)
    at = model.users.get_indexer(found["user"]), model.items.get_indexer(found["item"])
    assert found["score"].to_numpy() == pytest.approx(scores[at], **close)

    first = found.iloc[-1]
    terms = model.explain(first["user"], first["item"])
    assert terms["contribution"].sum() == pytest.approx(first["score"], **close)


@pytest.mark.parametrize("name", ["mf", "slim"])
def test_lists_are_the_same_wherever_they_are_made(
    name, frame, client, block_size, out_of_core, monkeypatch
):
    block_size(3000)
    model = MODELS[name](max_iter=8).fit(frame[1000:])
    expected, scores = model.recommend(), model.evaluate(frame[:1000], top=5)
    some = model.recommend([250, "7", 250])
    assert some["user"].unique().tolist() == [250, 7]
    assert some[10:20].to_numpy().tolist() == expected.query("user == 7").to_numpy().tolist()
    with dcf.runtime(scheduler=client):
        assert model.recommend().equals(expected)
        assert model.evaluate(frame[:1000], top=5) == scores
    out_of_core()
    monkeypatch.setattr(scoring, "BAND_ROWS", 100)
    assert model.recommend().equals(expected)


def test_ties_short_lists_and_unknown_users():
    model = dcf.Popular().fit([(1, 30), (1, 20), (1, 10), (2, 30), (3, 30)])
    assert model.recommend(1).empty
    assert model.recommend(2)["item"].tolist() == [10, 20]
    assert model.recommend(1, include_seen=True, allow=[20, 30])["item"].tolist() == [30, 20]
    stranger = model.recommend("who")
    assert (stranger["item"].tolist(), stranger.attrs["unknown"]) == ([30, 10, 20], 1)
    with pytest.raises(dcf.InputError, match="--top"):
        model.recommend(top=0)
    with pytest.raises(dcf.InputError, match="no item 99"):
        model.explain(1, 99)


@pytest.mark.parametrize(
    ("text", "encoding", "left"),
    [
        ("=a\né b\n", "utf-8", ["007", "7"]),
        ("Item ID\r\n'=a\r\n\r\n é b \r\n", "utf-16", ["007", "7"]),
        ('user,item\n7,"é b"\n7,=a\n', "latin-1", ["007", "7"]),
        ("é b\n007\n7", "utf-8-sig", ["=a"]),
        ("", "utf-8", ["007", "7", "=a", "é b"]),
    ],
)
def test_deny_lists_as_people_save_them(text, encoding, left, tmp_path):
    model = dcf.Popular().fit([("ann", item) for item in ("007", "7", "=a", "é b")])
    (tmp_path / "deny.csv").write_bytes(text.encode(encoding))
    assert sorted(model.recommend("bob", deny=tmp_path / "deny.csv")["item"]) == left


@pytest.mark.parametrize("text", ["item\n2.0\n30.0\n", "sep=,\nitem\n2\n30\n", "Sold\n\nid\n2\n30"])
def test_lists_of_numbers_as_people_save_them(text, tmp_path, caplog):
    model = dcf.Popular().fit([(1, 2, 5), (1, 3, 5), (1, 30, 5), (2, 4, 5)])
    (tmp_path / "deny.csv").write_text(text)
    assert list(model.recommend(2, deny=tmp_path / "deny.csv")["item"]) == [3]
    assert "unknown" not in caplog.text


def test_a_point_is_part_of_an_id_among_text():
    model = dcf.Popular().fit([("a", "2", 5), ("a", "2.0", 5), ("b", "x", 5)])
    assert list(model.recommend("b", deny=["2.0"])["item"]) == ["2"]


def test_ids_and_histories_in_the_forms_that_people_have(trained):
    model, ids = trained("slim"), [5, 6]
    frames = [make({"item": ids}) for make in (pd.DataFrame, pl.DataFrame, pa.table)]
    columns = [pd.Series(ids), pl.Series(ids), pa.array(ids), np.array([ids], "f4").T]
    for given in (*frames, *columns):
        assert sorted(model.recommend(1, allow=given, include_seen=True)["item"]) == ids
        assert model.recommend(history=given).equals(model.recommend(history=ids))
    rated = pd.DataFrame({"item": ids, "rating": [1, 5]})
    for given in (rated, rated.set_index("item").rating, [(5, 1), (6, 5)]):
        assert model.recommend(history=given).equals(model.recommend(history={5: 1, 6: 5}))
    assert model.recommend(pd.DataFrame({"user": [2, -1]}), top=1)["user"].tolist() == [2, -1]
    with pytest.raises(dcf.InputError, match="an id is a number or text"):
        model.recommend([(1, 2)])
    assert pickle.loads(pickle.dumps(model)).recommend(1).equals(model.recommend(1))


def test_ids_that_match_nothing_are_counted_and_reported(trained, frame, log):
    scores = trained("slim").evaluate(frame.assign(user=frame.user.map("{}.0".format)))
    assert scores["unknown_users"] == len(frame)
    assert "does not know" in log.text


@pytest.mark.parametrize("name", ["mf", "slim"])
def test_a_model_loaded_whole_outlives_its_store(name, trained, tmp_path):
    trained(name).save(tmp_path / "m")
    serving = dcf.load(tmp_path / "m", lazily=False)
    trained("popular").save(tmp_path / "m", overwrite=True)
    assert serving.recommend().equals(trained(name).recommend())
    assert serving.similar(5).equals(trained(name).similar(5))


def test_measures_equal_their_definitions(frame, tmp_path):
    extra = pd.DataFrame({"user": [1, 9999], "item": [9999, 5], "rating": [4.0, 2.0]})
    train, test = frame[2000:], pd.concat([frame[:2000], extra])
    model = dcf.IALS(max_iter=8).fit(train)
    everything = model.recommend(test["user"].unique(), top=1000)
    rows, listed = [], set()
    for user, held in test.groupby("user"):
        order = everything["item"][everything["user"] == user].tolist()
        gains = dict(zip(held["item"], held["rating"], strict=True))
        ranks = [rank for rank, item in enumerate(order[:5], 1) if item in gains]
        most, ideal = min(5, len(gains)), sorted(gains, key=gains.get, reverse=True)
        among = [item for item in order if item in gains] + [i for i in gains if i not in order]
        listed |= set(order[:5])

        def dcg(items, gains=gains):
            return sum(gains.get(i, 0) / max(1, np.log2(r)) for r, i in enumerate(items, 1))

        perfect = sum(1 / np.log2(rank + 2) for rank in range(most))
        rows.append(
            {
                "ndcg": sum(1 / np.log2(rank + 1) for rank in ranks) / perfect,
                "precision": len(ranks) / 5,
                "recall": len(ranks) / len(gains),
                "map": sum(hits / rank for hits, rank in enumerate(ranks, 1)) / most,
                "hit_rate": float(bool(ranks)),
                "lenskit_ndcg_at_n": dcg(order[:5]) / dcg(ideal[:5]),
                "lenskit_ndcg": dcg(among) / dcg(ideal),
            }
        )
    expected = {**pd.DataFrame(rows).mean(), "coverage": len(listed) / len(model.items)}
    scores = model.evaluate(test, top=5)
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert scores["popularity"]["ndcg"] == dcf.Popular().fit(train).evaluate(test, top=5)["ndcg"]
    assert model.evaluate(model.recommend(top=10)[["user", "item"]])["ndcg"] == 1


@pytest.mark.parametrize("name", ["gwnmf", "mf", "ials", "gslim", "slim"])
def test_a_new_user_gets_the_list_of_a_known_one_with_that_history(name, trained, frame):
    model, user = trained(name), frame["user"].mode()[0]
    history = frame[frame["user"] == user].set_index("item")["rating"]
    known = model.recommend(user, top=120, include_seen=True).set_index("item")["score"]
    new = model.recommend(history=history, top=120, include_seen=True).set_index("item")["score"]
    assert known.corr(new) > 0.95
    assert not model.recommend(history=history)["item"].isin(history.index).any()


def test_exported_vectors_give_the_prediction(trained, frame, tmp_path):
    model = trained("mf")
    users, items = exported(model, tmp_path)
    about = json.loads((tmp_path / "vectors.json").read_text())
    width = about["rating_width"]
    expected = np.clip(about["offset"] + items[:, :width] @ users[0, :width], *about["scale"])
    found = model.predict([(model.users[0], item) for item in model.items])["prediction"]
    assert found.to_numpy() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("name", "of"), [("ials", "items"), ("popular", "users")])
def test_similar_is_the_cosine(name, of, trained, frame, tmp_path):
    model = trained(name)
    rows = exported(model, tmp_path)[1] if name == "ials" else np.nan_to_num(dense(model, frame))
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    cosines = rows @ rows.T - 9 * np.eye(len(rows))
    found = model.similar(top=3, of=of)["score"].to_numpy()
    assert found == pytest.approx(-np.sort(-cosines)[:, :3].ravel(), abs=1e-5)


@pytest.mark.parametrize("name", ["gwnmf", "gwnmtf", "mf"])
def test_rating_models_rank_better_than_popularity(name, data):
    model = MODELS[name]().fit(data / "ml-100k/u1.base")
    scores = model.evaluate(data / "ml-100k/u1.test", top=10)
    assert scores["ndcg"] > 1.3 * scores["popularity"]["ndcg"]


def test_commands(trained, frame, command, tmp_path):
    trained("gslim").save(tmp_path / "m")
    (tmp_path / "titles.csv").write_text("item,title\n5,=five\n6,six\n")
    (tmp_path / "allow.txt").write_text("5\n6\n")
    how = "--history", "6=4", "--allow", "allow.txt", "--items", "titles.csv"
    listed = pd.read_csv(io.StringIO(command("recommend", "m", *how)))
    assert listed[["item", "title"]].to_numpy().tolist() == [[5, "'=five"]]
    command("recommend", "m", "-o", "top.parquet")
    assert pd.read_parquet(tmp_path / "top.parquet").equals(trained("gslim").recommend())
    assert "no item" in command("similar", "m", "--item", "absent", fails=True)
