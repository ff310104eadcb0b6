"""`recommend`, `similar`, `explain`, `stereotypes` and `export`."""

from typing import Any

import click

from dcf.cli import options
from dcf.cli.models import load_for
from dcf.cli.printing import show
from dcf.errors import InputError

model = click.argument("model")
top = click.option("--top", default=10, show_default=True, metavar="N", help="Length of each list.")
listing = options.bundle(
    click.option("--items", metavar="FILE", help="Item ids and titles, to add a column of titles."),
    options.output("OUT", "A .csv or .parquet file.  [default: standard output]", required=False),
    options.where,
)


def _call(location: str, method: str, values: dict[str, Any], *arguments: Any, **how: Any) -> None:
    """Call a method that takes the `listing` options, where those options say."""
    from dcf.cli.workspace import running

    loaded = load_for(location, method)
    how |= {name: values.pop(name) for name in ("items", "overwrite")}
    output = values.pop("output") or "-"
    with running(location, writes=False, **values):
        getattr(loaded, method)(*arguments, output=output, **how)


def _rated(entry: str) -> tuple[str, float | None]:
    item, _, rating = entry.rpartition("=")
    try:
        return (item, float(rating)) if item else (entry, None)
    except ValueError:
        return entry, None


@click.command()
@model
@click.option("--user", metavar="ID", multiple=True, help="Repeat for more.  [default: all users]")
@click.option("--users", metavar="FILE", help="More users, one on each line.")
@click.option(
    "--history", metavar="ITEM[=RATING]", multiple=True, help="Repeat to describe a new user."
)
@top
@click.option("--allow", metavar="FILE", help="List only these items, one on each line.")
@click.option("--deny", metavar="FILE", help="Never list these items.")
@click.option("--include-seen", is_flag=True, help="Also list items that the user has rated.")
@listing
def recommend(
    model: str,
    user: tuple[str, ...],
    users: str | None,
    history: tuple[str, ...],
    top: int,
    allow: str | None,
    deny: str | None,
    include_seen: bool,
    **values: Any,
) -> None:
    """List the best unseen items for some users, or for all."""
    from dcf.models.directory import read_ids

    chosen: Any = [*user, *read_ids(users, "users")] if users else user or None
    how = {"allow": allow, "deny": deny, "include_seen": include_seen}
    _call(
        model, "recommend", values, chosen, top, history=dict(map(_rated, history)) or None, **how
    )


@click.command()
@model
@click.option("--item", metavar="ID", multiple=True, help="Repeat for more.  [default: all items]")
@click.option("--user", metavar="ID", multiple=True, help="Compare users instead.")
@click.option("--all-users", is_flag=True, help="List similar users for every user.")
@top
@listing
def similar(
    model: str,
    item: tuple[str, ...],
    user: tuple[str, ...],
    all_users: bool,
    top: int,
    **values: Any,
) -> None:
    """List the most similar items, or users."""
    if bool(item) + bool(user) + all_users > 1:
        raise InputError("give only one of --item, --user and --all-users")
    of = "users" if user or all_users else "items"
    _call(model, "similar", values, item or user or None, top, of=of)


@click.command()
@model
@click.option("--user", metavar="ID", required=True)
@click.option("--item", metavar="ID", required=True)
@listing
def explain(model: str, user: str, item: str, **values: Any) -> None:
    """Break a user's score for an item into terms that add up to it."""
    _call(model, "explain", values, user, item)


@click.command()
@model
@click.option("--members", is_flag=True, help="List each prototype's users, not its items.")
@top
@listing
def stereotypes(model: str, members: bool, top: int, **values: Any) -> None:
    """List the top items, or the members, of each prototype of a gslim model."""
    _call(model, "stereotypes", values, top, members=members)


@click.command()
@model
@options.output("DIR", "Gets users.parquet, items.parquet and vectors.json.")
@options.where
@options.as_json
def export(model: str, output: str, overwrite: bool, as_json: bool, **where: Any) -> None:
    """Write vectors whose inner product is the score, for a vector index."""
    from dcf.cli.workspace import running

    loaded = load_for(model, "export")
    with running(model, writes=False, **where):
        show(loaded.export(output, overwrite=overwrite), as_json)


COMMANDS = [recommend, similar, explain, stereotypes, export]
