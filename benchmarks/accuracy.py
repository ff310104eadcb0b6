"""Held-out error with only the model and graphs named, and what choosing the settings costs."""

import time
from pathlib import Path
from typing import Any

import dcf
from benchmarks import harness

MODELS = dcf.GWNMF, dcf.GWNMTF, dcf.MF
PUBLISHED_MAE = {5: 0.6344, 10: 0.5827, 20: 0.5083}  # Gu, Zhou and Ding, Table 2, WNMF at 80%
RATING_SETS = {
    "epinions/ratings_data.txt": {},
    "ml-100k/u.data": {},
    "ml-1m/ratings.dat": {},
    "ml-latest-small/ratings.csv": {},
    "filmtrust/ratings.txt": {},
    "lastfm-2k/user_artists.dat": {},
    "book-crossing/ratings-part.csv": {"missing": 0},
    "matrixmarket/ml.mtx": {},
    "recbole-ml-100k/ml-100k.inter": {},
}


def side_graphs(data: Path) -> dict[str, dict[str, Any]]:
    return {
        "ml100k": {
            "user_graph": dcf.graphs.movielens(data / "ml-100k/u.user"),
            "item_graph": dcf.graphs.movielens(data / "ml-100k/u.item"),
        },
        "ml1m": {
            "user_graph": dcf.graphs.movielens(data / "ml-1m/users.dat"),
            "item_graph": dcf.graphs.movielens(data / "ml-1m/movies.dat"),
        },
        "epinions": {"user_graph": dcf.graphs.trust(data / "epinions/trust_data.txt")},
    }


def seconds(model: dcf.Model, ratings: dcf.Ratings, graphs: dict[str, Any]) -> float:
    began = time.perf_counter()
    model.fit(ratings, **graphs)
    return time.perf_counter() - began


def defaults(inputs: Path) -> None:
    harness.header(
        "Data", "Model", "Baseline", "No graph", "Graphs", "Seconds", "Choosing, in fits"
    )
    for name, graphs in side_graphs(harness.public_data()).items():
        train, test = dcf.Ratings.read(inputs / name / "train.txt"), inputs / name / "test.txt"
        for kind in MODELS:
            plain, model = kind().fit(train).evaluate(test), kind()
            whole = min(seconds(model, train, graphs) for _ in range(2))
            one_fit = seconds(model.resolved(), train, graphs)
            errors = plain["baseline"]["rmse"], plain["rmse"], model.evaluate(test)["rmse"]
            harness.row(name, kind.name, *(f"{e:.4f}" for e in errors), whole, whole / one_fit - 1)


def paper(inputs: Path) -> None:
    harness.header("WNMF rank", "Published MAE", "All ratings", "Held out")
    train, test = inputs / "ml100k/train.txt", inputs / "ml100k/test.txt"
    for rank, published in PUBLISHED_MAE.items():
        model = dcf.GWNMF(paper=True, rank=rank).fit(train)
        harness.row(rank, published, *(model.evaluate(on)["mae"] for on in ([train, test], test)))


def baseline(inputs: Path) -> None:
    harness.header("RMSE ÷ the baseline's", *(kind.name for kind in MODELS))
    for name, how in RATING_SETS.items():
        train, test = dcf.Ratings.read(harness.public_data() / name, **how).split()
        scores = [kind().fit(train).evaluate(test) for kind in MODELS]
        harness.row(name, *(each["rmse"] / each["baseline"]["rmse"] for each in scores))


def main() -> None:
    cases = {case.__name__: case for case in (defaults, paper, baseline)}
    parser = harness.parser(__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    arguments = parser.parse_args()
    with dcf.quiet():
        for name in arguments.cases:
            cases[name](arguments.inputs)


if __name__ == "__main__":
    main()
