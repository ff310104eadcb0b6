"""The fits behind Tables 2 and 3 and Figures 1 and 2 of Gu, Zhou and Ding (2010)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from dcf import graphs
from dcf.data import Ratings
from dcf.experiments import fits
from dcf.experiments.activity import errors_by_activity
from dcf.experiments.fits import Fit, Result
from dcf.experiments.journal import Journal
from dcf.experiments.papers import Experiment, Scope, gwnmf_tables, published, succeeded
from dcf.experiments.sections import Section
from dcf.models import GWNMF, GWNMTF, MF, Bias

GRID = (0.1, 1.0, 10.0, 100.0)
# The trust walk's distribution sums to 1, so its Laplacian is too small for the paper's grid to
# move anything, and the more so the more users there are.
WIDE_GRID, FULL_WIDE_GRID = (1e7, 1e8, 1e9, 1e10), (1e9, 1e10, 1e11, 1e12)
REPEATS = 10
QUICK_SHARES, QUICK_RANKS = (80,), (10,)
# Of the ratings that are not trained on, this share chooses the weights and the rest test them.
VALIDATION_SHARE, VALIDATION_SALT = 0.25, 1000
# The paper's own rule does not give the size that it reports. This one does, within 2%.
FEWEST_OF_USER, FEWEST_OF_ITEM = 50, 60

Measure = Callable[[Ratings, Ratings, Ratings, Any], dict[str, Any]]


class Method(NamedTuple):
    name: str
    model: Any
    grid: Sequence[float | None] = (None,)  # of the graphs' weights, or else of the penalty
    user_graph: Sequence[graphs.Graph] = ()
    item_graph: Sequence[graphs.Graph] = ()

    def candidates(self, ranks: Sequence[int]) -> Iterator[tuple[int | None, float | None, Any]]:
        """Rank, weight and model. A model that is not the paper's chooses its own."""
        if not getattr(self.model, "paper", False):
            yield None, None, self.model
            return
        sides = {"user_weight": self.user_graph, "item_weight": self.item_graph}
        names = [name for name, side in sides.items() if side] or ["l2"]
        for rank, weight in product(ranks, self.grid):
            yield rank, weight, replace(self.model, rank=rank, **dict.fromkeys(names, weight))


def _shared_methods() -> list[Method]:
    neighbours = [graphs.ratings()]
    return [
        Method("PMF", MF(paper=True), GRID),
        Method("WNMF", GWNMF(paper=True)),
        Method("User neighbours", GWNMF(paper=True), GRID, neighbours),
        Method("Item neighbours", GWNMF(paper=True), GRID, (), neighbours),
        Method("Both neighbours (tri)", GWNMTF(paper=True), GRID, neighbours, neighbours),
    ]


def _trust_methods(trust: graphs.Graph, wide_grid: Sequence[float]) -> list[Method]:
    return [
        Method("Trust", GWNMF(paper=True), GRID, [trust]),
        Method("Trust, wide grid", GWNMF(paper=True), wide_grid, [trust]),
    ]


def table_2(files: list[str], scope: Scope, journal: Journal) -> tuple[list[Result], list[Section]]:
    users, items = [graphs.movielens(files[1])], [graphs.movielens(files[2])]
    methods = [
        *_shared_methods(),
        Method("Demographics", GWNMF(paper=True), GRID, users),
        Method("Genres", GWNMF(paper=True), GRID, (), items),
        Method("Both attributes (tri)", GWNMTF(paper=True), GRID, users, items),
        Method("Bias baseline", Bias()),
    ]
    ratings = Ratings.read(files[0])
    results = _run(ratings, methods, _errors, scope, journal, REPEATS)
    table = gwnmf_tables.table("Table 2: MovieLens 100K", ratings, results, published.TABLE_2)
    return results, [table, *gwnmf_tables.figures("Figure 1", "figure-1", results)]


def table_3(files: list[str], scope: Scope, journal: Journal) -> tuple[list[Result], list[Section]]:
    frame = Ratings.read(files[0]).to_frame()
    of_user, of_item = (frame.groupby(side)[side].transform("size") for side in ("user", "item"))
    ratings = Ratings.read(frame[(of_user >= FEWEST_OF_USER) & (of_item >= FEWEST_OF_ITEM)])
    links = Ratings(graphs.trust(files[1]).matrix).to_frame()[["user", "item"]]
    trust = graphs.trust(links[links.isin(ratings.users.tolist()).all(axis=1)])
    methods = [
        *_shared_methods(),
        *_trust_methods(trust, WIDE_GRID),
        Method("Bias baseline", Bias()),
    ]
    results = _run(ratings, methods, _errors, scope, journal, REPEATS)
    table = gwnmf_tables.table("Table 3: Epinions subset", ratings, results, published.TABLE_3)
    return results, [table, *gwnmf_tables.figures("Figure 2", "figure-2", results)]


def full(files: list[str], scope: Scope, journal: Journal) -> tuple[list[Result], list[Section]]:
    ratings, trust = Ratings.read(files[0]), graphs.trust(files[1])
    methods = [
        *_shared_methods(),
        *_trust_methods(trust, FULL_WIDE_GRID),
        Method("gwnmf defaults", GWNMF()),
        Method("gwnmf defaults, trust", GWNMF(), user_graph=[trust]),
        Method("mf defaults", MF()),
        Method("mf defaults, trust", MF(), user_graph=[trust]),
        Method("Bias baseline", Bias()),
    ]
    results = _run(ratings, methods, _errors_with_activity, scope, journal, repeats=1)
    table = gwnmf_tables.table("Table 3 on the full Epinions set", ratings, results, {})
    return results, [table, gwnmf_tables.by_activity(results)]


def _run(
    ratings: Ratings,
    methods: list[Method],
    measure: Measure,
    scope: Scope,
    journal: Journal,
    repeats: int,
) -> list[Result]:
    """Repeat by repeat, so that a broken run holds complete tables of fewer repeats."""
    shares = scope.shares or (QUICK_SHARES if scope.quick else published.SHARES)
    ranks = scope.ranks or (QUICK_RANKS if scope.quick else published.RANKS)
    splits = list(product(range(scope.repeats or (1 if scope.quick else repeats)), shares))
    candidates = [(method, *each) for method in methods for each in method.candidates(ranks)]

    def each_fit() -> Iterator[Fit]:
        for repeat, share in splits:
            train, rest = ratings.split((100 - share) / 100, seed=repeat)
            test, validation = rest.split(VALIDATION_SHARE, seed=repeat + VALIDATION_SALT)
            scores = partial(measure, train, validation, test)
            for method, rank, weight, model in candidates:
                sides = method.user_graph, method.item_graph
                label = {
                    "method": method.name, "repeat": repeat, "share": share, "rank": rank,
                    "weight": weight, "ratings": ratings.matrix.summary.digest,
                    "graphs": [graph.describe() for side in sides for graph in side],
                }  # fmt: skip
                yield Fit(label, replace(model, seed=repeat), train, scores, *sides)

    return succeeded(fits.run(each_fit(), len(splits) * len(candidates), len(ratings), journal))


def _errors(train: Ratings, validation: Ratings, test: Ratings, model: Any) -> dict[str, Any]:
    parts = {"train": train, "validation": validation, "test": test}
    errors = {name: model.evaluate(part)["mae"] for name, part in parts.items()}
    total = sum(errors[name] * len(part) for name, part in parts.items())
    return {**errors, "all": total / sum(map(len, parts.values()))}


def _errors_with_activity(
    train: Ratings, validation: Ratings, test: Ratings, model: Any
) -> dict[str, Any]:
    return {**_errors(train, validation, test, model), "activity": errors_by_activity(model, test)}


EXPERIMENTS = {
    "table2": Experiment("ml-100k", table_2),
    "table3": Experiment("epinions", table_3),
    "full": Experiment("epinions", full, is_quick=False),
}
