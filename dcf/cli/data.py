"""`ingest`, `info` and `split`."""

from typing import Any

import click

from dcf.cli import options
from dcf.cli.printing import show
from dcf.errors import InputError


@click.command()
@options.ratings
@options.output("STORE", "The store to write.")
@options.reading
@click.option("--append", is_flag=True, help="Add to the ratings in the store.")
@click.option(
    "--graph",
    type=click.Choice(["trust", "edges", "features", "movielens"]),
    help="The input is this kind of graph, to name as a SOURCE later.",
)
@options.where
@options.as_json
def ingest(
    ratings: tuple[str, ...],
    output: str,
    overwrite: bool,
    columns: str | None,
    missing: str | None,
    append: bool,
    graph: str | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Read files, folders, globs or URLs into a store."""
    from dcf import Ratings, store
    from dcf.cli.workspace import running
    from dcf.graphs.base import DataGraph

    if append and (graph or overwrite):
        raise InputError("--append goes with neither --graph nor --overwrite")
    store.check_writable(output, "graph" if graph else "ratings", overwrite or append)
    if append:
        store.read_record(output, "ratings")  # a mistyped name must not start a new store
    how: dict[str, Any] = {"columns": columns, "missing": missing}
    with running(output, writes=True, **where):
        data: Any
        if graph:
            data = DataGraph(ratings, "edges" if graph == "trust" else graph, **how)  # type: ignore[arg-type]
        elif append:
            data = Ratings.read(output).append(ratings, **how)
        else:
            data = Ratings.read(ratings, **how)
        data.save(output, overwrite=overwrite or append)
        show(data.info(), as_json)


@click.command()
@click.argument("location", metavar="STORE|MODEL")
@options.as_json
def info(location: str, as_json: bool) -> None:
    """Describe a store or a model."""
    import dcf

    show(dcf.info(location), as_json)


@click.command()
@options.ratings
@options.output("DIR", "Gets the stores train.zarr and test.zarr.")
@click.option("--test-size", default=0.2, show_default=True, help="The share to hold out.")
@click.option("--per-user", type=int, help="Hold out this many ratings of each user instead.")
@click.option("--by-time", is_flag=True, help="Hold out the newest ratings.")
@click.option("--folds", type=int, help="Write DIR/fold1, DIR/fold2, ... for cross-validation.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@options.reading
@options.where
@options.as_json
def split(
    ratings: tuple[str, ...],
    output: str,
    overwrite: bool,
    test_size: float,
    per_user: int | None,
    by_time: bool,
    folds: int | None,
    seed: int,
    columns: str | None,
    missing: str | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Divide ratings into training and test stores."""
    from dcf import Ratings, store
    from dcf.cli.workspace import running

    if folds is not None and (by_time or folds < 2):
        raise InputError("--folds must be at least 2, and excludes --by-time")
    prefixes = [f"fold{number + 1}/" for number in range(folds)] if folds else [""]
    names = [f"{prefix}{part}" for prefix in prefixes for part in ("train", "test")]
    for name in names:
        store.check_writable(f"{output}/{name}.zarr", "ratings", overwrite)
    if folds and store.is_complete(store.locate(f"{output}/fold{folds + 1}/test.zarr")):
        raise InputError(f"{output} has more folds, which would overlap; choose another output")
    with running(output, writes=True, **where):
        data = Ratings.read(ratings, columns=columns, missing=missing)
        if folds:
            pairs: Any = data.folds(folds, seed=seed, per_user=per_user)
        else:
            pairs = [data.split(test_size, seed=seed, per_user=per_user, by_time=by_time)]
        parts = zip(names, (part for pair in pairs for part in pair), strict=True)
        counts = {n: len(part.save(f"{output}/{n}.zarr", overwrite=overwrite)) for n, part in parts}
    show(counts, as_json)


COMMANDS = [ingest, info, split]
