"""The first paper's tables and figures, from the results of its fits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Any

from dcf.data import Ratings
from dcf.experiments.activity import GROUPS
from dcf.experiments.fits import Result
from dcf.experiments.papers import having, published
from dcf.experiments.plots import Panel
from dcf.experiments.sections import Section, with_spread

PUBLISHED_CELLS = list(product(published.SHARES, published.RANKS))


def _values(results: list[Result], name: str) -> list[Any]:
    return list(dict.fromkeys(result[name] for result in results if result[name] is not None))


def _cells(results: list[Result]) -> list[tuple[int, int]]:
    return list(product(_values(results, "share"), _values(results, "rank")))


def _in_cell(results: list[Result], method: str, share: int, rank: int) -> list[Result]:
    """A method that chooses its own rank stands in every rank's cell."""
    return [r for r in having(results, method=method, share=share) if r["rank"] in (rank, None)]


def chosen(cell: list[Result]) -> list[Result]:
    """Each repeat's fit with the lowest error on its validation ratings."""
    repeats = (having(cell, repeat=repeat) for repeat in _values(cell, "repeat"))
    return [min(fits, key=lambda fit: fit["scores"]["validation"]) for fits in repeats]


def _by_weight(cell: list[Result], part: str) -> dict[Any, float]:
    errors = defaultdict(list)
    for fit in cell:
        errors[fit["weight"]].append(fit["scores"][part])
    return {weight: fmean(values) for weight, values in errors.items()}


def table(
    title: str, ratings: Ratings, results: list[Result], paper: Mapping[str, Sequence[float]]
) -> Section:
    cells = _cells(results)
    rows = [["Method", "MAE", *(f"{share}%, rank {rank}" for share, rank in cells)]]
    for method in dict.fromkeys([*paper, *_values(results, "method")]):
        fits = [_in_cell(results, method, *cell) for cell in cells]
        printed = dict(zip(PUBLISHED_CELLS, paper.get(method, ()), strict=False))
        lines = {
            "published": [f"{printed[cell]:.4f}" if cell in printed else "" for cell in cells],
            "all ratings": [f"{min(_by_weight(cell, 'all').values()):.4f}" for cell in fits],
            "held out": [with_spread([f["scores"]["test"] for f in chosen(cell)]) for cell in fits],
        }
        shown = [[name, *texts] for name, texts in lines.items() if any(texts)]
        rows += [["" if number else method, *line] for number, line in enumerate(shown)]
    users, items = ratings.shape
    note = (
        f"{len(ratings):,} ratings by {users:,} users of {items:,} items. Repeats: "
        f"{len(_values(results, 'repeat'))}. “All ratings” includes those trained on, at the "
        "weight that is best by that measure. “Held out” is on test ratings, at the weight that is "
        "best on separate validation ratings, ± the standard deviation over repeats."
    )
    return Section(title, note, rows)


def figures(title: str, name: str, results: list[Result]) -> list[Section]:
    """Error against weight, over all ratings as in the paper, and held out."""
    shares, sections = _values(results, "share"), []
    for part, words in (("all", "over all ratings"), ("test", "held out")):
        panels = []
        for rank, share in product(_values(results, "rank"), shares):
            curves = {
                method: _by_weight(having(results, method=method, share=share, rank=rank), part)
                for method in _values(results, "method")
                if method != "PMF"  # its penalty is no graph weight
            }
            lines = {m: (list(c), list(c.values())) for m, c in curves.items() if len(c) > 1}
            levels = {method: curve[None] for method, curve in curves.items() if None in curve}
            heading = f"{share}% training, rank {rank}"
            panels.append(Panel("graph weight", "MAE", lines, levels, heading, log_x=True))
        heading = f"{title}: error against weight, {words}"
        sections.append(Section(heading, panels=panels, columns=len(shares), name=f"{name}-{part}"))
    return sections


def by_activity(results: list[Result]) -> Section:
    rows = [["Training", "Method", *GROUPS]]
    for share, rank in _cells(results):
        for number, method in enumerate(_values(results, "method")):
            fits = [
                fit["scores"]["activity"] for fit in chosen(_in_cell(results, method, share, rank))
            ]
            if not number:
                rows.append(
                    [f"{share}%, rank {rank}", "Test ratings", *_means(fits, "count", ",.0f")]
                )
            rows.append(["", method, *_means(fits, "mae", ".3f")])
    note = "Held-out MAE, in columns by the user's number of training ratings."
    return Section("Full Epinions set: error by activity", note, rows)


def _means(repeats: list[dict[str, Any]], name: str, form: str) -> list[str]:
    groups = ([repeat[group][name] for repeat in repeats if group in repeat] for group in GROUPS)
    return [format(fmean(values), form) if values else "" for values in groups]
