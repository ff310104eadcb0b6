"""The command line's `KIND[(option=value, ...)][:SOURCE]`."""

import re
from collections.abc import Callable
from typing import Any

from dcf.errors import InputError
from dcf.graphs.base import Graph
from dcf.graphs.links import edges, trust
from dcf.graphs.similarity import features, movielens, ratings

SPEC = re.compile(r"(?P<kind>\w+)(?:\((?P<options>[^)]*)\))?(?::(?P<source>.+))?", re.DOTALL)
OPTIONS: dict[str, Callable[[str], Any]] = {
    "k": int,
    "teleport": float,
    "missing": str,
    "columns": lambda text: text.split("/"),
}
KINDS: dict[str, tuple[Callable[..., Graph], tuple[str, ...]]] = {
    "ratings": (ratings, ("k",)),
    "features": (features, ("k", "columns", "missing")),
    "movielens": (movielens, ("k",)),
    "trust": (trust, ("columns", "teleport")),
    "edges": (edges, ("columns",)),
}


def parse(spec: str) -> Graph:
    """The graph that a specification such as `ratings(k=50)` or `trust:trust.txt` names."""
    match = SPEC.fullmatch(spec.strip())
    if not match or match["kind"] not in KINDS:
        raise InputError(
            f"a graph is KIND[(option=value, ...)][:SOURCE] with a KIND among {', '.join(KINDS)}, "
            "for example trust:links.txt"
        )
    kind, source = match["kind"], match["source"]
    make, allowed = KINDS[kind]
    if (source is None) != (kind == "ratings"):
        need = "takes no source" if source else f"needs a source, as in {kind}:FILE"
        raise InputError(f"the {kind} graph {need}")
    options = {}
    for option in filter(str.strip, (match["options"] or "").split(",")):
        name, _, value = (part.strip() for part in option.partition("="))
        if name not in allowed:
            raise InputError(
                f"the {kind} graph has no option {name!r}; it has {', '.join(allowed)}"
            )
        try:
            options[name] = OPTIONS[name](value)
        except ValueError:
            raise InputError(f"the {kind} graph's {name} must be a number, not {value!r}") from None
    return make(source, **options) if source else make(**options)
