"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click

RANKING_LABELS = {
    "ndcg": "nDCG@{}",
    "precision": "precision@{}",
    "recall": "recall@{}",
    "map": "MAP@{}",
    "hit_rate": "hit rate@{}",
    "coverage": "coverage@{}",
    "lenskit_ndcg_at_n": "LensKit 2 nDCG@{}",
    "lenskit_ndcg": "LensKit 2 nDCG of held-out items",
}


def text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {text(item)}" for key, item in value.items() if not _empty(item))
    if isinstance(value, list | tuple):
        return ("; " if value and isinstance(value[0], Mapping) else ", ").join(map(text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _empty(value: Any) -> bool:
    return value is None or value in ([], {}, "")


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """A line for each field that has a value."""
    if as_json:
        click.echo(json.dumps(result))
        return
    table([[key.replace("_", " "), text(v)] for key, v in result.items() if not _empty(v)])


def table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _show_errors(name: str, scores: Mapping[str, Any]) -> None:
    rows = [(name, scores), ("bias baseline", scores["baseline"])]
    table([["", "MAE", "RMSE"], *([n, f"{s['mae']:.4f}", f"{s['rmse']:.4f}"] for n, s in rows)])


def _show_counts(scores: Mapping[str, Any]) -> None:
    click.echo(
        f"{scores['count']:,} ratings; {scores['unknown_users']:,} by unknown users and "
        f"{scores['unknown_items']:,} of unknown items"
    )


def _show_ranking(name: str, scores: Mapping[str, Any]) -> None:
    rows = [
        [label.format(scores["top"]), f"{scores[key]:.4f}", f"{scores['popularity'][key]:.4f}"]
        for key, label in RANKING_LABELS.items()
    ]
    table([["", name, "popularity"], *rows])
    click.echo(f"{scores['users']:,} users; each one's list is drawn from all unseen items")


def show_scores(name: str, scores: Mapping[str, Any]) -> None:
    if "rmse" in scores:
        _show_errors(name, scores)
    if "rmse" in scores and "ndcg" in scores:
        click.echo()
    if "ndcg" in scores:
        _show_ranking(name, scores)
    _show_counts(scores)
