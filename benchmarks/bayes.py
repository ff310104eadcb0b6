"""`bayes` against myFM with the same side data: held-out RMSE, interval coverage and speed."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import dcf
from benchmarks import harness

SIDES = ("user", "item")


def graphs_for(name: str) -> dict[str, Any]:
    data = harness.public_data()
    if name.startswith("ml100k"):
        return {f"{s}_graph": dcf.graphs.movielens(data / f"ml-100k/u.{s}") for s in SIDES}
    if name.startswith("epinions"):
        return {"user_graph": dcf.graphs.trust(data / "epinions/trust_data.txt")}
    return {}


def side_tables(ids: pd.Index, graph: Any) -> list[Any]:
    """A graph's features, or its links in each direction, with a row for each id and one more."""
    table = graph.to_dask().compute().tocsr()
    ones, height = np.ones(table.shape[0]), len(ids) + 1
    places = ids.get_indexer(graph.ids), np.arange(len(ones))
    placing = scipy.sparse.csr_matrix((ones, places), (height, len(ones)))
    return [placing @ each for each in ([table, table.T] if graph.form == "edges" else [table])]


def unit_rows(table: Any) -> Any:
    squares = np.asarray(table.multiply(table).sum(axis=1)).ravel()
    return scipy.sparse.diags(squares.clip(1e-12) ** -0.5) @ table


def myfm(python: str, train: pd.DataFrame, test: pd.DataFrame, graphs: dict[str, Any]) -> Any:
    """Each side has its ids, who rated what and its graph. Its last row is for unknown ids."""
    arrays, ids, groups = {"train": train.rating.to_numpy(), "test": test.rating.to_numpy()}, {}, []
    for side in SIDES:
        graph = graphs.get(f"{side}_graph")
        ids[side] = pd.Index(np.union1d(train[side], train[side] if graph is None else graph.ids))
        for part, frame in (("train", train), ("test", test)):
            arrays[f"{part}_{side}"] = ids[side].get_indexer(frame[side]) % (len(ids[side]) + 1)
    places = arrays["train_user"], arrays["train_item"]
    shape = [len(ids[side]) + 1 for side in SIDES]
    rated = scipy.sparse.csr_matrix((np.ones(len(train)), places), shape)
    with tempfile.TemporaryDirectory() as folder:
        for side, own in zip(SIDES, (rated, rated.T), strict=True):
            graph = graphs.get(f"{side}_graph")
            tables = [scipy.sparse.identity(own.shape[0]), own]
            tables += [] if graph is None else side_tables(ids[side], graph)
            groups += [table.shape[1] for table in tables]
            joined = scipy.sparse.hstack([unit_rows(table) for table in tables], "csr")
            scipy.sparse.save_npz(f"{folder}/{side}.npz", joined)
        np.savez(f"{folder}/ratings.npz", groups=groups, **arrays)
        command = [python, Path(__file__).with_name("myfm_peer.py"), folder]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def seconds_to_reach(rmse: float, model: Any, *data: Any, **graphs: Any) -> tuple[int, float]:
    """The sweeps that a validated model took to reach `rmse`, and the time of a fit that long."""
    sweeps = next(n for n, row in enumerate(model.history, 1) if row["validation"] <= rmse)
    burn_in = model.settings["max_iter"] - model.settings["draws"]
    began = time.perf_counter()
    short = dcf.Bayes(max_iter=sweeps, draws=max(sweeps - burn_in, 1)).fit(data[0], **graphs)
    seconds = time.perf_counter() - began
    print(f"# {sweeps} sweeps give {short.evaluate(data[1])['rmse']:.4f}")
    return sweeps, seconds


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("names", nargs="+", help="ml100k, ml1m or epinions, with any suffix")
    parser.add_argument("--myfm", required=True, help="a Python that has myFM")
    parser.add_argument("--cache", type=Path, help="a folder that keeps myFM's RMSEs")
    parser.add_argument("--speed", action="store_true", help="time both, whatever is cached")
    arguments = parser.parse_args()
    speed = ["myFM s", "Sweeps", "dcf s", "Times as fast", "All sweeps s"] * arguments.speed
    harness.header("Split", "myFM", "bayes", "90% intervals cover", *speed)
    for name in arguments.names:
        train, test = (
            pd.read_csv(arguments.inputs / name / file, sep=" ", names=[*SIDES, "rating"])
            for file in ("train.txt", "test.txt")
        )
        graphs, cached = graphs_for(name), arguments.cache and arguments.cache / f"{name}.json"
        if cached and cached.exists() and not arguments.speed:
            peer = json.loads(cached.read_text())
        else:
            peer = myfm(arguments.myfm, train, test, graphs)
            if cached:
                cached.write_text(json.dumps(peer))
        model = dcf.Bayes().fit(train, validation=test if arguments.speed else None, **graphs)
        predicted = model.predict(test[list(SIDES)])
        errors = (predicted.prediction - test.rating).abs()
        rmse, cover = (
            np.sqrt(np.mean(errors**2)),
            errors < NormalDist().inv_cdf(0.95) * predicted["std"],
        )
        cells = [name, f"{peer['rmse']:.4f}", f"{rmse:.4f}", f"{cover.mean():.1%}"]
        if arguments.speed:
            sweeps, seconds = seconds_to_reach(peer["rmse"], model, train, test, **graphs)
            ratio = peer["seconds"] / seconds
            cells += [peer["seconds"], sweeps, seconds, ratio, model.history[-1]["seconds"]]
        harness.row(*cells)


if __name__ == "__main__":
    with dcf.quiet():
        main()
