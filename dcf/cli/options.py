"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from dcf.settings import SETTINGS, option

Decorator = Callable[[Any], Any]


def bundle(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def output(metavar: str, text: str, required: bool = True) -> Decorator:
    return bundle(
        click.option("-o", "--output", metavar=metavar, required=required, help=text),
        click.option("--overwrite", is_flag=True, help="Replace an output that dcf wrote."),
    )


ratings = click.argument("ratings", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
columns = click.option(
    "--columns", metavar="USER,ITEM[,RATING[,TIME]]", help="By name, or by position from 1."
)
reading = bundle(
    columns, click.option("--missing", metavar="VALUE", help="A rating that means no rating.")
)
graphs = bundle(
    *(
        click.option(
            f"--{side}-graph",
            metavar="SPEC",
            multiple=True,
            help="ratings, ratings(k=50), trust:FILE, edges:FILE, features:FILE or movielens:FILE. "
            "Repeat to mix.",
        )
        for side in ("user", "item")
    )
)
# Commands take these as **where and pass them to `dcf.cli.workspace.running`.
where = bundle(
    click.option("--workers", type=int, help="Run on this many local processes, not on threads."),
    click.option("--threads", type=int, help="Threads of each process.  [default: the cores]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on an existing Dask cluster."),
    click.option("--memory", metavar="SIZE", help="Peak memory of each process, such as 4GB."),
    click.option("--work-dir", metavar="URL", help="For checkpoints and whatever does not fit."),
)


def _setting_option(name: str) -> Decorator:
    setting = SETTINGS[name]
    if setting.type is bool:
        return click.option(option(name), is_flag=True, default=None, help=setting.help)
    kind = click.Choice(setting.choices) if setting.choices else setting.type
    return click.option(option(name), type=kind, multiple=setting.repeats, help=setting.help)


model = bundle(
    click.option(
        "--model",
        "name",
        metavar="NAME",
        help="gwnmf (the default), gwnmtf, mf, bayes, ials, slim, gslim, bias or popular.",
    ),
    *map(_setting_option, SETTINGS),
)


def make_model(name: str, values: dict[str, Any]) -> Any:
    """The model that the `model` options describe. Their values are taken out of `values`."""
    from dcf.errors import InputError
    from dcf.models import MODELS

    if name not in MODELS:
        raise InputError(f"--model must be one of {', '.join(MODELS)}, not {name!r}")
    settings = {setting: values.pop(setting) for setting in SETTINGS}
    given = {setting: value for setting, value in settings.items() if value not in (None, ())}
    return MODELS[name]().set_params(**given).checked()
