"""The commands, as processes on real files."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import dcf


@pytest.fixture
def files(tmp_path, frame, world):
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    world.trust(2000).to_pandas().to_csv(tmp_path / "trust.txt", sep=" ", header=False, index=False)
    return tmp_path


def test_from_files_to_predictions(command, files, frame):
    assert json.loads(command("ingest", "ratings.csv", "-o", "r.zarr", "--json"))["ratings"] == len(
        frame
    )
    counts = json.loads(command("split", "r.zarr", "-o", "split", "--json"))
    command("ingest", "trust.txt", "--graph", "trust", "-o", "trust.zarr")
    command(
        "train",
        "split/train.zarr",
        "--user-graph",
        "trust:trust.zarr",
        "--workers",
        2,
        "-o",
        "m.zarr",
    )
    assert "gwnmf" in command("info", "m.zarr")
    scores = json.loads(command("evaluate", "m.zarr", "split/test.zarr", "--json"))
    assert scores["count"] == counts["test"]
    assert "bias baseline" in command("evaluate", "m.zarr", "split/test.zarr")
    command("predict", "m.zarr", "ratings.csv", "-o", "out.parquet")

    train, test = dcf.Ratings.read(frame).split()
    model = dcf.GWNMF().fit(train, user_graph=dcf.graphs.trust(files / "trust.txt"))
    assert scores["rmse"] == model.evaluate(test)["rmse"] < scores["baseline"]["rmse"]
    assert pd.read_parquet(files / "out.parquet").equals(model.predict(frame))
    assert not list(files.glob("*.work"))


def test_bad_input_is_named_and_leaves_the_old_model(command, files):
    command("train", "ratings.csv", "--model", "bias", "-o", "m.zarr")
    before = dcf.info(files / "m.zarr")
    (files / "bad.csv").write_text("user,item,rating\n1,1,4\n1,2,good\n")
    assert "--overwrite" in command("train", "ratings.csv", "-o", "m.zarr", fails=True)
    message = command("train", "bad.csv", "-o", "m.zarr", "--overwrite", fails=True)
    assert all(part in message for part in ("bad.csv", "line 3", "good"))
    assert "no setting --rank" in command(
        "train", "ratings.csv", "--model=bias", "--rank=3", "-o", "x", fails=True
    )
    assert dcf.info(files / "m.zarr") == before


def test_validation_is_read_like_the_ratings(command, files, frame):
    frame[["item", "user", "rating"]].to_csv(files / "swapped.csv", index=False, header=False)
    how = "--model=bias", "--columns=2,1,3", "--validation=swapped.csv"
    command("train", "swapped.csv", *how, "-o", "m.zarr")
    model = dcf.load(files / "m.zarr")
    assert model.history[-1]["validation"] == pytest.approx(model.evaluate(frame)["rmse"])
    assert "named by itself" in command("train", "m.zarr", "swapped.csv", "-o", "n", fails=True)
    assert "does not exist" in command(
        "ingest", "ratings.csv", "-o", "typo", "--append", fails=True
    )


def test_the_demo_beats_its_baseline(command):
    rows = [line.split() for line in command("demo").splitlines()]
    plain, baseline, trusted = [float(r[-1]) for r in rows if r[:1] in (["gwnmf,"], ["bias"])][:3]
    assert trusted < plain < baseline


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "dcf", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--rank" in done.stdout
    assert not any(f" {name}\n" in done.stderr for name in ("numpy", "numba", "dask", "pyarrow"))


def test_a_second_run_compiles_nothing(files):
    arguments = [sys.executable, "-m", "dcf", "train", "ratings.csv", "-o", "m", "--overwrite"]
    for _ in range(2):
        environment = {**os.environ, "NUMBA_DEBUG_CACHE": "1"}
        log = subprocess.run(
            arguments, cwd=files, env=environment, capture_output=True, text=True
        ).stdout
    assert "data loaded" in log
    assert "data saved" not in log


def test_full_epinions_with_its_trust_network(command, data):
    graph = f"trust:{data}/epinions/trust_data.txt"
    ratings = data / "epinions/ratings_data.txt"
    info = json.loads(command("train", ratings, "--user-graph", graph, "-o", "m", "--json"))
    assert (info["ratings"], info["items"], info["users"]) == (664_824, 139_738, 49_289)
    assert info["user_graphs"][0]["entries"] == 487_183
    assert info["validation"] < 1.06
