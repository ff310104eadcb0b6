"""One training run, from the user's arguments to a trained state."""

import logging
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

from dcf import graphs as graph_kinds
from dcf import store
from dcf.data import Matrix, Ratings
from dcf.engine import current, plan
from dcf.errors import InputError
from dcf.graphs import Graph
from dcf.solvers.checkpoints import Checkpoints
from dcf.solvers.loop import train
from dcf.solvers.problem import SIDES, Graphs, Problem, aligned
from dcf.solvers.state import State, kept

logger = logging.getLogger("dcf")

# Copies of the state that a sweep holds: the old, the new and the gathered table. A graph adds its
# own table and an intermediate product, and a search the factors of its rival trials.
SWEEP_COPIES, GRAPH_COPIES, SEARCH_COPIES = 3, 2, 2


@dataclass
class Fitted:
    ratings: Matrix  # the ids, and each user's history
    state: State
    settings: dict[str, Any]
    notes: dict[str, Any]
    url: str = ""  # of the store that it is read from
    cache: dict[str, Any] = field(default_factory=dict)  # whatever can be derived again

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cache": {}}


def graph_list(given: Any) -> list[Graph]:
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    graphs = [graph_kinds.parse(each) if isinstance(each, str) else each for each in listed]
    for graph in graphs:
        if not isinstance(graph, Graph):
            raise InputError(f"a graph comes from dcf.graphs, and is not a {type(graph).__name__}")
    return graphs


def weighted(model: Any, given: tuple[Any, Any]) -> tuple[Any, Graphs]:
    """Pair graphs with weights. One of weight 0 is dropped whole, so that even its ids stay out."""
    sides = []
    for side, graphs in zip(SIDES, map(graph_list, given), strict=True):
        if any(graph.side not in (None, side) for graph in graphs):
            raise InputError(f"a --{side}-graph has MovieLens attributes of the other side")
        weights = getattr(model, f"{side}_weight", None)
        if weights is not None:
            if len(weights) != len(graphs):
                raise InputError(
                    f"found {len(weights)} --{side}-weight for {len(graphs)} --{side}-graph; "
                    "give one for each, or none"
                )
            graphs = [graph for graph, weight in zip(graphs, weights, strict=True) if weight]
            model = replace(model, **{f"{side}_weight": [weight for weight in weights if weight]})
        sides.append(graphs)
    return model, (sides[0], sides[1])


def _inherit(model: Any, earlier: Any, graphs: Graphs) -> Any:
    """Fill open settings from an earlier model's, as far as they still apply."""
    if earlier.name != model.name:
        raise InputError(f"--warm-start is a {earlier.name} model, and this is {model.name}")
    settings = earlier.settings
    for side, side_graphs in zip(SIDES, graphs, strict=True):
        before = [graph["kind"] for graph in earlier.info()[f"{side}_graphs"]]
        now = [graph.describe()["kind"] for graph in side_graphs]
        weights = sorted(
            zip(before, settings.pop(f"{side}_weight", ()), strict=False), key=itemgetter(0)
        )
        if sorted(before) != sorted(now):
            logger.warning(f"--warm-start had the {side} graphs {before}, and this run has {now}")
        elif weights:  # by kind, and within a kind by order
            places = sorted(range(len(now)), key=now.__getitem__)
            settings[f"{side}_weight"] = [weights[places.index(n)][1] for n in range(len(now))]
    return _filled(model, {k: v for k, v in settings.items() if k not in ("max_iter", "tol")})


def _filled(model: Any, values: dict[str, Any]) -> Any:
    open_ones = [name for name, value in model.get_params().items() if value is None]
    return replace(model, **{name: values[name] for name in open_ones if name in values})


def _identity(model: Any, ratings: Matrix, graphs: Graphs, earlier: Any) -> dict[str, Any]:
    return {
        "model": model.name,
        **model.get_params(),
        "ratings": ratings.summary.digest,
        "graphs": [[graph.describe() for graph in side] for side in graphs],
        "warm start": earlier and [earlier.fitted_.ratings.summary.digest, earlier.info()["loss"]],
    }


def _describe(graphs: Graphs, matches: list[list[dict[str, int]]]) -> dict[str, Any]:
    described = {}
    for side, side_graphs, counts in zip(SIDES, graphs, matches, strict=True):
        pairs = list(zip(side_graphs, counts, strict=True))
        described[f"{side}_graphs"] = [{**graph.describe(), **match} for graph, match in pairs]
        for number, match in enumerate(counts, 1):
            if match:
                text = "%s graph %d: %s of its %s ids have ratings"
                logger.info(text, side, number, f"{match['matched']:,}", f"{match['ids']:,}")
    return described


def fit(
    model: Any,
    source: Any,
    given_graphs: tuple[Any, Any],
    *,
    validation: Any,
    earlier: Any,
    checkpoint: store.Location | None,
    checkpoint_every: float | None,
    resume: bool,
) -> Fitted:
    if resume and checkpoint is None:
        raise InputError("resume needs the checkpoint's location")
    model, graphs = weighted(model.checked(), given_graphs)
    ratings = Ratings.read(source).matrix
    held_out = None if validation is None else Ratings.read(validation).matrix
    given = model if earlier is None else _inherit(model, earlier, graphs)
    model = _filled(given, given.defaults(ratings, graphs))
    model.check(ratings, graphs)

    checkpoints = saved = None
    if checkpoint is not None:
        identity = _identity(given, ratings, graphs, earlier)
        checkpoints = Checkpoints(checkpoint, identity, checkpoint_every)
    ratings, matches = aligned(ratings, graphs)
    state_bytes, task_bytes = model.memory(ratings, graphs)
    may_search = any(getattr(given, name, 0) is None for name in ("l2", "bias_l2"))
    copies = SWEEP_COPIES + any(graphs) * GRAPH_COPIES + (may_search or any(graphs)) * SEARCH_COPIES
    if (executor := current().executor).remote:  # each of a worker's tasks gathers its own table
        copies += (executor.threads - 1) * (1 + any(graphs))
    with plan("training", state=copies * state_bytes, task=task_bytes):
        if checkpoints and resume:
            saved = checkpoints.load()
            done = len(saved[1].get("history", ())) if saved else 0
            logger.info(f"resuming after sweep {done}" if saved else "no checkpoint yet; starting")
        elif checkpoints and store.is_complete(checkpoints.url):
            logger.warning(f"replacing {checkpoints.url}, from which --resume would go on")
        problem = Problem.of(ratings, graphs, scaled=not getattr(model, "paper", False))
        if saved:
            state, notes = saved
            model = replace(model, **notes["chosen"])
        else:
            notes = _describe(graphs, matches)
            notes["chosen"], notes["validation"] = model.choose(problem, given)
            model = replace(model, **notes["chosen"])
            state = model.start(problem)
            if earlier is not None:
                state = model.warmed(problem, state, earlier)
        state = train(
            lambda state, number: model.sweep(problem, state, number),
            state,
            notes,
            max_iter=model.max_iter,
            tol=model.tol,
            validate=None if held_out is None else model.validator(problem, held_out),
            checkpoints=checkpoints,
        )
        state = kept(model.finish(problem, state))
    return Fitted(ratings, state, model.get_params(), notes)
