"""`bench`."""

import json
from typing import Any

import click

from dcf.cli import options
from dcf.cli.printing import show, table
from dcf.errors import InputError, StoreError

# Heading, field, unit and format.
COLUMNS = [
    ("workers", "workers", 1, ".0f"),
    ("ratings", "ratings", 1, ",.0f"),
    ("s/sweep", "sweep_seconds", 1, ".3f"),
    ("M ratings/s", "ratings_per_second", 1e6, ".1f"),
    ("efficiency", "efficiency", 1, ".0%"),
    ("peak MB", "peak_bytes", 1e6, ",.0f"),
    ("tasks/sweep", "tasks_per_sweep", 1, ".1f"),
    ("MB moved/sweep", "bytes_per_sweep", 1e6, ",.2f"),
]


@click.group()
def bench() -> None:
    """Measure dcf on your machines."""


def _counts(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int]:
    words = text.split(",") if text else []
    return [click.IntRange(1)(word, parameter, context) for word in words]


@bench.command()
@click.argument("ratings", nargs=-1)
@options.output("DIR", "Gets scaling.json and scaling.svg.  [default: .]", required=False)
@click.option(
    "--size", type=click.IntRange(10_000), default=20_000_000, show_default=True,
    help="How many ratings to generate, if no RATINGS are given.",
)  # fmt: skip
@click.option(
    "--model", type=click.Choice(["gwnmf", "gwnmtf", "mf"]), default="mf", show_default=True
)
@click.option("--rank", default=32, show_default=True)
@click.option("--sweeps", type=click.IntRange(1), default=10, show_default=True, help="To time.")
@click.option(
    "--workers", metavar="N,N,...", callback=_counts, help="[default: 1, 2, 4 and so on, to all]"
)
@click.option("--threads", type=click.IntRange(1), default=1, help="Of each local worker.")
@click.option("--scheduler", metavar="ADDRESS", help="Use this cluster's workers.")
@click.option("--memory", metavar="SIZE", help="Peak memory of each worker.")
@click.option("--work-dir", metavar="URL", help="For the data meanwhile.  [default: DIR]")
@options.as_json
def scaling(
    ratings: tuple[str, ...],
    output: str | None,
    overwrite: bool,
    model: str,
    rank: int,
    sweeps: int,
    workers: list[int],
    work_dir: str | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Time sweeps on more workers (strong), on more data (data) and on more of both (weak)."""
    from dcf import store
    from dcf.experiments.plots import draw
    from dcf.experiments.scaling import Scaling, panels
    from dcf.models import MODELS
    from dcf.store.locations import exists, write_text

    folder = store.locate(output or ".")
    for url in (f"{folder}/scaling.json", f"{folder}/scaling.svg"):
        if exists(url) and not overwrite:
            raise StoreError(f"{url} exists; pass --overwrite to replace it")
    result = Scaling(
        model=MODELS[model]().set_params(rank=rank, l2=10, max_iter=sweeps).checked(),
        source=ratings or None,
        work_dir=store.locate(work_dir or folder),
        **how,
    ).run(workers)
    write_text(f"{folder}/scaling.json", json.dumps(result, indent=1))
    if as_json:
        show(result, as_json)
    else:
        table([["scaling", *(name for name, *_ in COLUMNS), ""], *map(_cells, result["rows"])])
    try:
        write_text(f"{folder}/scaling.svg", draw(panels(result)).decode())
    except InputError as error:  # no matplotlib, which is no reason to fail a long run
        click.echo(error, err=True)


def _cells(row: dict[str, Any]) -> list[str]:
    notes = ["factors on disk"] * row["on_disk"]
    if row["threads"] > row["cores"]:
        notes.append(f"workers outnumber cores: {row['threads']} threads on {row['cores']}")
    figures = (format(row[field] / unit, form) for _, field, unit, form in COLUMNS)
    return [row["scaling"], *figures, "; ".join(notes)]


COMMANDS = [bench]
