"""Table 1 and Figures 1 and 2 of Larraín, Parra and Soto (2015)."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from statistics import fmean
from typing import Any

from dcf.data import Ratings
from dcf.experiments import fits
from dcf.experiments.datasets import DATASETS
from dcf.experiments.fits import Fit, Result
from dcf.experiments.journal import Journal
from dcf.experiments.papers import Experiment, Scope, having, published, succeeded
from dcf.experiments.plots import Panel
from dcf.experiments.sections import Section, with_spread
from dcf.models import MODELS

FOLDS, PER_USER, TOP = 5, 10, 10
MEASURES = {"nDCG": "lenskit_ndcg", "nDCG@10": "lenskit_ndcg_at_n"}
# The paper gives neither SLIM's penalties nor the grids of its figures.
SLIM_GRID = [{"l1": l1, "l2": l2} for l1, l2 in product((1.0, 30.0), (500.0, 3000.0, 20000.0))]
SPANS = {"rank": (10, 20, 30, 50), "prototypes": (50, 200, 943), "nonzeros": (2, 5, 10, 15)}
SYMBOLS = {"rank": "k1 (rank)", "prototypes": "k2 (prototypes)", "nonzeros": "γ (nonzeros)"}
# Each method's model, and the settings that all its fits share.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "gSLIM": ("gslim", {"paper": True}),
    "MF": ("ials", {"paper": True, "l2": 0.01}),
    "SLIM": ("slim", {"binary": False}),
    "Popularity": ("popular", {}),
}

Candidate = tuple[str, dict[str, Any]]


def run(
    dataset: str, figure: int, files: list[str], scope: Scope, journal: Journal
) -> tuple[list[Result], list[Section]]:
    ratings = Ratings.read(files[0])
    count = min(scope.repeats or (1 if scope.quick else FOLDS), FOLDS)
    folds = list(islice(ratings.folds(FOLDS, per_user=PER_USER), count))

    def fitted(part: str, pairs: list[Any], candidates: list[list[Candidate]]) -> list[Result]:
        def each_fit() -> Iterator[Fit]:
            for fold, (train, test) in enumerate(pairs):
                for method, settings in candidates[fold]:
                    label = {"method": method, "settings": settings, "fold": fold, "part": part}
                    label["ratings"] = ratings.matrix.summary.digest
                    name, fixed = METHODS[method]
                    yield Fit(label, MODELS[name](**fixed, **settings), train, partial(_ndcg, test))

        return succeeded(fits.run(each_fit(), sum(map(len, candidates)), len(ratings), journal))

    # SLIM's penalties are chosen inside each fold's training ratings, by the same protocol.
    inner = [next(train.folds(FOLDS, seed=1, per_user=PER_USER)) for train, _ in folds]
    trials = fitted("validation", inner, [[("SLIM", each) for each in SLIM_GRID]] * count)
    penalties = [
        max(having(trials, fold=fold), key=lambda fit: fit["scores"]["nDCG@10"])["settings"]
        for fold in range(count)
    ]
    rows = _rows(dataset)
    centre = rows[0][1]
    wanted = [(method, settings) for method, settings, _ in rows if method != "SLIM"]
    for name in SPANS:
        wanted += [("gSLIM", centre | {name: value}) for value in _span(name, centre)]
    wanted += [("MF", {"rank": rank}) for rank in _span("rank", centre)]
    wanted = [each for number, each in enumerate(wanted) if each not in wanted[:number]]
    results = fitted("test", folds, [[*wanted, ("SLIM", each)] for each in penalties])
    title = DATASETS[dataset].title
    return trials + results, [_table(title, rows, results), _figure(figure, title, centre, results)]


def _ndcg(test: Ratings, model: Any) -> dict[str, float]:
    scores = model.evaluate(test, top=TOP)
    return {name: scores[key] for name, key in MEASURES.items()}


def _span(name: str, centre: dict[str, Any]) -> list[int]:
    return sorted({*SPANS[name], centre[name]})


def _rows(dataset: str) -> list[tuple[str, dict[str, Any], tuple[float, ...]]]:
    """Method, settings and published scores. MF's rank is not given, so it is gSLIM's."""
    paper = published.TABLE_1[dataset]
    rows: list[tuple[str, dict[str, Any], tuple[float, ...]]] = [
        ("gSLIM", dict(zip(SPANS, key, strict=True)), scores)
        for key, scores in paper.items()
        if isinstance(key, tuple)
    ]
    mf = "MF", {"rank": rows[0][1]["rank"]}, paper["MF"]
    return [*rows, mf, ("SLIM", {}, paper["SLIM"]), ("Popularity", {}, ())]


def _scores(results: list[Result], method: str, settings: dict[str, Any], name: str) -> list[float]:
    fits = having(results, method=method)
    return [fit["scores"][name] for fit in fits if settings.items() <= fit["settings"].items()]


def _table(title: str, rows: list[Any], results: list[Result]) -> Section:
    texts = [["Method", *(f"{name}, {who}" for name in MEASURES for who in ("published", "dcf"))]]
    for method, settings, paper in rows:
        line = [f"{method} {', '.join(map(str, settings.values()))}".strip()]
        for number, name in enumerate(MEASURES):
            ours = with_spread(_scores(results, method, settings, name), digits=4)
            line += [f"{paper[number]:.4f}" if paper else "", ours]
        texts.append(line)
    slim = [fit["settings"] for fit in having(results, method="SLIM")]
    chosen = "; ".join(f"{each['l1']:g}, {each['l2']:g}" for each in slim)
    note = (
        f"Folds: {len(slim)} of {FOLDS}, ± the standard deviation over them. The numbers after "
        f"gSLIM are k1, k2 and γ. SLIM's l1 and l2, chosen within each fold: {chosen}."
    )
    return Section(f"Table 1: {title}", note, texts)


def _figure(number: int, title: str, centre: dict[str, Any], results: list[Result]) -> Section:
    panels = []
    for measure, name in product(MEASURES, SPANS):

        def mean(method: str, settings: dict[str, int], measure: str = measure) -> float:
            return fmean(_scores(results, method, settings, measure))

        values = _span(name, centre)
        lines = {"gSLIM": (values, [mean("gSLIM", centre | {name: v}) for v in values])}
        levels = {"SLIM": mean("SLIM", {})}
        if name == "rank":
            lines["MF"] = values, [mean("MF", {"rank": rank}) for rank in values]
        else:
            levels["MF"] = mean("MF", {"rank": centre["rank"]})
        panels.append(Panel(SYMBOLS[name], measure, lines, levels))
    others = ", ".join(f"{name} {value}" for name, value in centre.items())
    note = f"One setting varies at a time, from {others}."
    return Section(f"Figure {number}: {title}", note, panels=panels, name=f"gslim-figure-{number}")


EXPERIMENTS = {
    "ml-100k": Experiment("ml-100k", partial(run, "ml-100k", 1)),
    "ml-1m": Experiment("ml-1m", partial(run, "ml-1m", 2), is_quick=False),
}
