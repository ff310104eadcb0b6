"""What every registered model promises."""

import shutil

import numpy as np
import pandas as pd
import pytest

import dcf
from dcf import progress
from dcf.engine import Blocks
from dcf.models import MODELS

every_model = pytest.mark.parametrize("name", MODELS)


def make(name, **settings):
    small = {"rank": 3} if name == "bayes" else {}
    return MODELS[name](max_iter=8, **small, **settings)


def graphs_for(name, world):
    if "user_weight" not in MODELS[name]().get_params():
        return {}
    trust = dcf.graphs.trust(world.trust(1500))
    return {"user_graph": [trust, "ratings(k=5)"], "item_graph": "ratings"}


def learnt(model):
    """Every array of the state, as bytes."""
    flat = {}
    for key, value in model.fitted_.state.items():
        blocks = list(value) if isinstance(value, Blocks) else [value]
        arrays = [a for block in blocks for a in (block if isinstance(block, tuple) else [block])]
        assert all(np.isfinite(array).all() for array in arrays)
        flat[key] = b"".join(array.tobytes() for array in arrays)
    return flat


@every_model
def test_same_bits_wherever_it_runs(name, frame, world, client, block_size, out_of_core):
    block_size(3000)
    # The search is slow in small blocks, and gwnmf and mf run the same one.
    given = {"l2": 6, "user_weight": [4, 4], "item_weight": 4} if name == "gwnmtf" else {}

    def train(**where):
        with dcf.runtime(**where):
            return learnt(make(name, **given).fit(frame, **graphs_for(name, world)))

    expected = train(threads=1)
    assert train(threads=2) == expected
    assert train(scheduler=client) == expected
    out_of_core()
    assert train(threads=2) == expected


@every_model
def test_input_order_does_not_matter_and_the_seed_repeats(name, frame):
    shuffled = frame.sample(frac=1, random_state=0)
    assert learnt(make(name).fit(shuffled)) == learnt(make(name).fit(frame))


@every_model
def test_a_saved_model_moves_and_holds_no_pickle(name, frame, tmp_path):
    ratings = dcf.Ratings.read(frame).save(tmp_path / "ratings.zarr")
    model = make(name).fit(ratings)
    model.save(tmp_path / "model.zarr")
    expected = learnt(model)
    shutil.rmtree(tmp_path / "ratings.zarr")
    moved = (tmp_path / "model.zarr").rename(tmp_path / "moved.zarr")
    loaded = dcf.load(moved)
    assert type(loaded) is type(model)
    assert learnt(loaded) == expected
    assert loaded.info() == model.info()
    names = {path.name for path in moved.rglob("*") if path.is_file()}
    assert names <= {"zarr.json", "c.0", "c.0.0", "c.0.0.0"}


@every_model
def test_resume_gives_the_bits_of_an_unbroken_run(name, frame, tmp_path):
    def interrupt(step):
        if step["stage"] == "train" and step["done"] == min(3, step["total"]):
            raise KeyboardInterrupt

    how = {"checkpoint": tmp_path / "checkpoint", "checkpoint_every": 0}
    with pytest.raises(KeyboardInterrupt), progress.listening(interrupt):
        make(name).fit(frame, **how)
    assert learnt(make(name).fit(frame, resume=True, **how)) == learnt(make(name).fit(frame))
    with pytest.raises(dcf.InputError, match="ratings changed"):
        make(name).fit(frame[1:], resume=True, **how)
    with pytest.raises(dcf.InputError, match="seed was 0 and is now 1"):
        make(name, seed=1).fit(frame, resume=True, **how)


@every_model
@pytest.mark.parametrize("rows", [[(1, 1, 3.0)], [(1, 1, 0.0), (1, 2, 0.0), (2, 1, 4.0)]])
def test_tiny_data_gives_a_finite_model(name, rows):
    assert learnt(make(name).fit(pd.DataFrame(rows, columns=["user", "item", "rating"])))


@every_model
def test_ids_come_back_as_given_and_lists_hold_only_unseen_items(name):
    items = ["007", "7", "034545104X", "NA", "é", "9223372036854775806", "9223372036854775807"]
    rows = [("all", item, 5.0) for item in items] + [("zero", item, 0.0) for item in items[3:]]
    model = make(name).fit([*rows, (196, "7", 2.0), ("196", "7", 5.0)])
    assert model.info()["ratings"] == len(rows) + 1
    assert model.recommend("all").empty
    assert sorted(model.recommend("zero")["item"]) == sorted(items[:3])
    assert model.recommend(196).equals(model.recommend("196"))
    stranger = model.recommend("nobody")
    assert (sorted(stranger["item"]), stranger.attrs["unknown"]) == (sorted(items), 1)
    assert np.isfinite(stranger["score"]).all()
    assert model.evaluate([("nobody", "7", 4.0), ("zero", "new", 4.0)])["count"] == 2


@every_model
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-10, 10), (1, 4e5)])
def test_any_scale_gives_finite_scores_and_predictions_on_it(name, low, high, frame):
    scaled = frame.assign(rating=low + (frame.rating - 1) * (high - low) / 4)
    model = make(name).fit(scaled)
    assert np.isfinite(model.recommend(top=3)["score"]).all()
    if hasattr(model, "predict"):
        predictions = model.predict(scaled).prediction
        assert predictions.between(low, high).all()
        assert predictions.corr(scaled.rating) > 0.5


@every_model
def test_no_penalty_and_a_rank_above_the_size_stay_finite(name):
    model = make(name)
    penalties = {"l1", "l2", "bias_l2"} & set(model.get_params())
    rows = [(1, 1, 5.0), (2, 1, 0.0), (2, 2, 0.0), (3, 2, 4.0), (3, 3, 1.0)]
    assert learnt(model.set_params(**dict.fromkeys(penalties, 0)).fit(rows))
    assert np.isfinite(model.recommend()["score"]).all()


@every_model
def test_bad_settings_are_named(name, frame):
    with pytest.raises(dcf.InputError, match="--seed must be a whole number"):
        make(name, seed=-1).fit(frame)
    with pytest.raises(dcf.InputError, match="call fit first"):
        make(name).info()
