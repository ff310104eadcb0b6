"""`demo`."""

from typing import Any

import click

from dcf.cli import options
from dcf.cli.printing import show_scores

USERS, ITEMS, RATINGS, LINKS = 4000, 800, 60_000, 40_000


@click.command()
@options.where
def demo(**where: Any) -> None:
    """Train on generated ratings and a trust graph, score the model and use it."""
    import dcf
    from dcf.experiments.synthetic import World

    click.echo("The first run compiles dcf's kernels, which takes a little while.", err=True)
    world = World(USERS, ITEMS)
    with dcf.runtime(**where):
        train, test = dcf.Ratings.read(world.ratings(RATINGS)).split()
        trust = dcf.graphs.trust(world.trust(LINKS))
        click.echo(f"Generated {train!r}, {len(test):,} more to test on, and {trust!r}.\n")
        show_scores("gwnmf, no graph", dcf.GWNMF().fit(train).evaluate(test))
        model = dcf.GWNMF().fit(train, user_graph=trust)
        click.echo()
        show_scores("gwnmf, trust", model.evaluate(test))
        click.echo("\nSome predictions:")
        model.predict([(0, item) for item in range(5)], output="-")
        click.echo("\nThe best unseen items for two users:")
        model.recommend([0, 1], top=3, output="-")


COMMANDS = [demo]
