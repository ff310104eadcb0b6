"""`tune`, `reproduce` and `report`."""

from typing import Any

import click

from dcf.cli import options
from dcf.cli.models import read_ratings
from dcf.cli.printing import show, table, text
from dcf.errors import InputError
from dcf.settings import option

SHOWN_TRIALS = 20

resume = click.option("--resume", is_flag=True, help="Keep the fits that DIR already has.")


@click.command()
@options.ratings
@options.output("DIR", "Gets results.json, and each fit's scores as it ends.")
@click.option(
    "--grid",
    metavar="NAME=VALUES",
    multiple=True,
    required=True,
    help="A setting to search, as in rank=8,16,32 or, with --samples, l2=0.1..100. Repeat it.",
)
@click.option("--samples", type=int, help="Try this many random candidates, not all of them.")
@click.option(
    "--metric",
    help="rmse, mae, or a ranking measure such as ndcg or recall.  [default: rmse, else ndcg]",
)
@click.option("--top", default=10, show_default=True, help="List length for ranking measures.")
@click.option("--folds", type=int, help="Cross-validate, instead of one hold-out.")
@click.option("--test-size", type=float, help="The share to hold out.  [default: 0.2]")
@click.option("--per-user", type=int, help="Hold out this many ratings of each user instead.")
@click.option("--by-time", is_flag=True, help="Hold out the newest ratings.")
@resume
@options.model
@options.graphs
@options.reading
@options.where
@options.as_json
def tune(
    ratings: tuple[str, ...],
    output: str,
    grid: tuple[str, ...],
    name: str | None,
    columns: str | None,
    missing: str | None,
    as_json: bool,
    **values: Any,
) -> None:
    """Search for the best settings, on a hold-out or by cross-validation."""
    import dcf
    from dcf.cli.workspace import running
    from dcf.experiments.journal import check_writable

    axes = _axes(grid, values)
    model = options.make_model(name or "gwnmf", values)
    check_writable(output, "tuning", values["resume"], values["overwrite"])
    where = _take_where(values)
    with running(output, writes=True, resume=values["resume"], **where):
        data = read_ratings(ratings, columns, missing)
        results = dcf.tune(model, data, axes, seed=model.seed, output=output, **values).results
    if as_json:
        show(results, as_json)
    else:
        _show_trials(results)


def _take_where(values: dict[str, Any]) -> dict[str, Any]:
    return {k: values.pop(k) for k in ("workers", "threads", "scheduler", "memory", "work_dir")}


def _axes(grid: tuple[str, ...], values: dict[str, Any]) -> dict[str, str]:
    axes = {}
    for axis in grid:
        name, _, listed = axis.partition("=")
        name = name.strip().lstrip("-").replace("-", "_")
        if not listed:
            raise InputError(f"--grid is NAME=VALUES, as in rank=8,16, not {axis!r}")
        if name in axes or values.get(name) not in (None, ()):
            raise InputError(f"{option(name)} is given twice; list all its values in one --grid")
        axes[name] = listed
    return axes


def _show_trials(results: dict[str, Any]) -> None:
    trials, best = results["trials"], results["best"]["settings"]
    rows = [[*best, results["metric"], "", "seconds"]]
    for trial in trials[:SHOWN_TRIALS]:
        spread = "" if trial["spread"] is None else f"± {trial['spread']:.4f}"
        score = ["failed", ""] if trial["error"] else [f"{trial['score']:.4f}", spread]
        rows.append([*map(text, trial["settings"].values()), *score, f"{trial['seconds']:.2f}"])
    table(rows)
    if len(trials) > SHOWN_TRIALS:
        click.echo(f"and {len(trials) - SHOWN_TRIALS:,} more in results.json")
    for error in dict.fromkeys(trial["error"] for trial in trials if trial["error"]):
        click.echo(f"failed: {error}")
    flags = [
        option(name) if each is True else f"{option(name)} {each}"
        for name, value in best.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not False
    ]
    click.echo(f"best: {' '.join(flags)}")


@click.command()
@click.argument("paper", type=click.Choice(["gwnmf", "gslim"]))
@click.argument("data", nargs=-1)
@options.output("DIR", "Gets report.html, tables.md, the figures and results.json.")
@click.option("--quick", is_flag=True, help="One repeat of a small part, in about a minute.")
@click.option(
    "--only",
    metavar="EXPERIMENT",
    multiple=True,
    help="gwnmf: table2, table3 or full. gslim: ml-100k or ml-1m.  [default: all with data]",
)
@click.option("--repeats", type=int, help="Repeats, or gslim's folds.  [default: the paper's]")
@click.option("--share", "shares", type=int, multiple=True, help="gwnmf: a percentage to train on.")
@click.option("--rank", "ranks", type=int, multiple=True, help="gwnmf: a rank to fit.")
@resume
@options.where
@options.as_json
def reproduce(paper: str, data: tuple[str, ...], output: str, as_json: bool, **values: Any) -> None:
    """Run a paper's experiments. DATA is the data sets' folders or archives, as published."""
    import dcf
    from dcf.cli.workspace import running
    from dcf.experiments.journal import check_writable

    check_writable(output, "reproduction", values["resume"], values["overwrite"])
    where = _take_where(values)
    with running(output, writes=True, resume=values["resume"], **where):
        results = dcf.reproduce(paper, data, output=output, **values)
    if as_json:
        show(results, as_json)
        return
    for section in results["sections"]:
        if section["rows"]:
            click.echo(f"{section['title']}\n{click.wrap_text(section['note'], 100)}\n")
            table(section["rows"])
            click.echo()
    click.echo(f"See {output}/report.html")


@click.command()
@click.argument("source", metavar="MODEL|DIR|JSON")
@options.output("PAGE", "The .html file to write.")
@click.option("--test", metavar="RATINGS", multiple=True, help="Score the model on these.")
@click.option("--items", metavar="FILE", help="Ids and titles, for example recommendations.")
@options.reading
@options.where
def report(source: str, output: str, test: tuple[str, ...], **values: Any) -> None:
    """Write one HTML page about a model, or the results of tune, reproduce or bench."""
    import dcf
    from dcf.cli.workspace import running

    with running(source, writes=False, **_take_where(values)):
        dcf.report(source, output, test=test or None, **values)
    click.echo(output)


COMMANDS = [tune, reproduce, report]
