"""`train`, `evaluate` and `predict`."""

import logging
from typing import Any

import click

from dcf.cli import options
from dcf.cli.printing import show, show_scores
from dcf.errors import InputError

logger = logging.getLogger("dcf")


def read_ratings(sources: tuple[str, ...], columns: str | None, missing: str | None) -> Any:
    """Ratings for a command, saying what was understood of files."""
    from dcf import Ratings

    data = Ratings.read(sources, columns=columns, missing=missing)
    if data.report and not data.url:
        logger.info(
            f"{data.report.description}\n{len(data):,} ratings by {data.shape[0]:,} users of "
            f"{data.shape[1]:,} items; {data.report.repeated:,} repeated pairs, "
            f"{data.report.skipped:,} rows with no rating"
        )
    return data


@click.command()
@options.ratings
@options.output("MODEL", "The model to write.")
@options.model
@options.graphs
@click.option("--validation", metavar="RATINGS", help="Score these after each sweep.")
@click.option("--warm-start", metavar="MODEL", help="Start from its factors and settings.")
@click.option("--resume", is_flag=True, help="Continue from the checkpoint of a broken run.")
@click.option("--checkpoint-every", type=float, metavar="SECONDS", help="[default: about 30]")
@options.reading
@options.where
@options.as_json
def train(
    ratings: tuple[str, ...],
    output: str,
    overwrite: bool,
    name: str | None,
    user_graph: tuple[str, ...],
    item_graph: tuple[str, ...],
    validation: str | None,
    warm_start: str | None,
    resume: bool,
    checkpoint_every: float | None,
    columns: str | None,
    missing: str | None,
    as_json: bool,
    **values: Any,
) -> None:
    """Train a model. Settings that are not given are chosen on a validation split."""
    from dcf import Ratings, load, store
    from dcf.cli.workspace import running

    earlier = load(warm_start) if warm_start else None
    model = options.make_model(name or (earlier.name if earlier else "gwnmf"), values)
    store.check_writable(output, "model", overwrite)
    with running(output, writes=True, resume=resume, **values) as folder:
        held_out: Any = validation
        if validation and not Ratings.names_store(validation):
            held_out = read_ratings((validation,), columns, missing)
        model.fit(
            read_ratings(ratings, columns, missing),
            user_graph=user_graph,
            item_graph=item_graph,
            validation=held_out,
            warm_start=earlier,
            checkpoint=f"{folder}/checkpoint",
            checkpoint_every=checkpoint_every,
            resume=resume,
        )
        model.save(output, overwrite=overwrite)
        store.discard(f"{folder}/checkpoint")
        show(model.info(), as_json)


def load_for(location: str, method: str) -> Any:
    from dcf import load
    from dcf.models import MODELS

    model = load(location)
    if not hasattr(model, method):
        able = " or ".join(name for name, kind in MODELS.items() if hasattr(kind, method))
        raise InputError(f"{method} needs a model trained with --model {able}, not {model.name}")
    return model


@click.command()
@click.argument("model")
@click.argument("test", nargs=-1, required=True)
@click.option("--top", type=int, metavar="N", help="Also score each user's top N unseen items.")
@options.reading
@options.where
@options.as_json
def evaluate(
    model: str,
    test: tuple[str, ...],
    top: int | None,
    columns: str | None,
    missing: str | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Score a model on test ratings, beside the bias or popularity baseline."""
    from dcf.cli.workspace import running

    loaded = load_for(model, "evaluate")
    with running(model, writes=False, **where):
        scores = loaded.evaluate(test, top=top, columns=columns, missing=missing)
    if as_json:
        show(scores, as_json)
    else:
        show_scores(loaded.name, scores)


@click.command()
@click.argument("model")
@click.argument("pairs", nargs=-1, required=True)
@options.output("OUT", "A .csv or .parquet file.  [default: standard output]", required=False)
@click.option("--flag-unknown", is_flag=True, help="Add columns that mark unknown ids.")
@options.columns
@options.where
def predict(
    model: str,
    pairs: tuple[str, ...],
    output: str | None,
    overwrite: bool,
    flag_unknown: bool,
    columns: str | None,
    **where: Any,
) -> None:
    """Predict a rating for each (user, item) row, in order."""
    from dcf.cli.workspace import running

    loaded = load_for(model, "predict")
    with running(model, writes=False, **where):
        how = {"columns": columns, "flag_unknown": flag_unknown, "overwrite": overwrite}
        loaded.predict(pairs, output=output or "-", **how)


COMMANDS = [train, evaluate, predict]
