"""Models that give each user and item a row of factors, and update one side at a time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dcf.data import Axis, Matrix, Ratings
from dcf.engine import Blocks, Table, Total, padded_width, plan
from dcf.errors import InputError
from dcf.kernels.products import weighted_sum
from dcf.models.base import GraphArgument, Model
from dcf.models.fitting import Fitted, weighted
from dcf.solvers.conjugate import LONG_ROW
from dcf.solvers.problem import Graphs, Problem, Side, aligned
from dcf.solvers.state import State, kept

NAMES = ("users", "items")
BLOCK_COPIES = 5  # of a block of factors that an update holds; a graph adds as many again
FOLD_IN_SWEEPS = 25


@dataclass(kw_only=True, eq=False, repr=False)
class FactorModel(Model):
    """The state has the blocks `users` and `items` and, once trained, each side's mean row."""

    def width(self) -> int:
        """The most columns that either side's rows have."""
        raise NotImplementedError

    def update(self, problem: Problem, state: State, name: str) -> Blocks:
        """Lazy (new rows, loss) pairs for the side `name`. The two sides' losses add up to the
        objective before the sweep: the users' has the squared error, and each has its penalties.
        """
        raise NotImplementedError

    def sweep(self, problem: Problem, state: State, number: int) -> tuple[State, Total]:
        state, losses = dict(state), []
        for name in NAMES:
            state[name], loss = self.update(problem, state, name).persist_pairs()
            losses.append(loss)
        return state, Total(*losses)

    def memory(self, ratings: Matrix, graphs: Graphs) -> tuple[int, int]:
        row = 4 * padded_width(self.width())
        tallest = max(ratings.rows.tallest, ratings.columns.tallest)
        orientations = [ratings.by_row, *filter(None, [vars(ratings).get("by_column")])]
        entries = max(max(stripes.sizes) for stripes in orientations)
        longest = min(max(stripes.longest for stripes in orientations), LONG_ROW)
        block = tallest * row * BLOCK_COPIES * (1 + any(graphs))
        state = (len(ratings.rows) + len(ratings.columns)) * row
        return state, block + 20 * entries * (1 + any(graphs)) + longest * row

    def finish(self, problem: Problem, state: State) -> State:
        """Rows that neither a rating nor a link says anything about become the mean row."""
        state = dict(state)
        for name, side in zip(NAMES, problem.sides, strict=True):
            total, rated, everyone = state[name].map(_rated_sum, side.counts).sum()
            mean = state[f"mean_{name}"] = (total / rated).astype(np.float32)[None]
            if not np.isfinite(mean).all():
                raise InputError("training diverged; raise --l2 or rescale the ratings")
            if rated < everyone:
                degrees = [laplacian.degrees for laplacian in side.laplacians]
                state[name] = state[name].map(_informed, mean, side.counts, *degrees)
        return state

    def warmed(self, problem: Problem, state: State, earlier: Model) -> State:
        before = earlier._fitted()
        for setting in ("rank", "item_rank", "paper"):
            if getattr(self, setting, None) != before.settings.get(setting):
                raise InputError(
                    f"--warm-start has {setting} {before.settings[setting]}, and this run "
                    f"{getattr(self, setting)}"
                )
        carried = _carried(before, problem)
        return {name: value if name == "offset" else carried[name] for name, value in state.items()}

    def fold_in(self, ratings: Any = None, *, user_graph: GraphArgument = None) -> Self:
        """A model that also knows new users, from their ratings, links or features.

        Only new users, and users in `ratings`, get new factors. Nothing else changes.

        Args:
            user_graph: the model's user graphs in order, each with the new users and the known
                users that they are linked or similar to.
        """
        before, settled = self._fitted(), self.resolved()
        merged = Ratings(before.ratings.untimed())
        added = None if ratings is None else Ratings.read(ratings)
        if added is not None:
            merged = merged.append(added)
        elif user_graph is None:
            raise InputError("fold_in needs ratings, a user graph or both")
        unused = ["item_weight", *(["user_weight"] if user_graph is None else [])]
        settled = settled.set_params(**{name: [] for name in unused if hasattr(settled, name)})
        settled, graphs = weighted(settled, (user_graph, None))
        settled.check(merged.matrix, graphs)
        matrix, _ = aligned(merged.matrix, graphs)
        state_bytes, task_bytes = settled.memory(matrix, graphs)
        with plan("folding in", state=6 * state_bytes, task=task_bytes):
            problem = Problem.of(matrix, graphs, scaled=not getattr(self, "paper", False))
            state = _carried(before, problem)
            moving = _absent(matrix.rows, before.ratings.rows)
            if added is not None:
                moving = moving.map(np.greater_equal, _absent(matrix.rows, added.matrix.rows))
            moving = moving.keep()
            for _ in range(FOLD_IN_SWEEPS):
                rows = settled.update(problem, state, "users").pick(0)
                state["users"] = moving.map(np.where, rows, state["users"]).keep()
            state = kept(state)
        folded = replace(self)
        folded.fitted_ = Fitted(
            matrix.on_scale_of(before.ratings), state, before.settings, before.notes
        )
        return folded

    def _factors(self, name: str, axis: Axis) -> Any:
        import dask.array as da

        state = self._fitted().state
        width = state[f"mean_{name}"].shape[1]
        blocks = zip(state[name].to_delayed(), axis.heights, strict=True)
        return da.concatenate([da.from_delayed(b, (h, width), np.float32) for b, h in blocks])

    @property
    def offset(self) -> float:
        """What a prediction adds to the factors' product: the mean rating, or a scale's shift."""
        return float(self._fitted().state.get("offset", [0])[0])

    @property
    def user_factors(self) -> Any:
        """A lazy Dask array with a row for each of `users`."""
        return self._factors("users", self._fitted().ratings.rows)

    @property
    def item_factors(self) -> Any:
        """A lazy Dask array with a row for each of `items`."""
        return self._factors("items", self._fitted().ratings.columns)


def sides_of(problem: Problem, name: str) -> tuple[Side, Side, str]:
    """The side called `name`, the opposite side, and that one's name."""
    if name == "users":
        return problem.users, problem.items, "items"
    return problem.items, problem.users, "users"


def _rated_sum(rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, int, int]:
    rated = (counts > 0).astype(np.float32)
    return weighted_sum(rows, rated), int(np.count_nonzero(rated)), len(rows)


def _informed(rows: np.ndarray, mean: np.ndarray, counts: np.ndarray, *degrees: Any) -> np.ndarray:
    return np.where(sum(degrees, counts[:, None]) > 0, rows, mean)


def _absent(axis: Axis, other: Axis) -> Blocks:
    return axis.positions_in(other).map(lambda positions: positions[:, None] < 0)


def _carried(before: Fitted, problem: Problem) -> State:
    """An earlier state on this problem's axes. New ids get the mean row."""
    state = {name: v for name, v in before.state.items() if not name.startswith("baseline")}
    state = {name: v for name, v in state.items() if name in NAMES or not isinstance(v, Blocks)}
    old_axes = before.ratings.rows, before.ratings.columns
    for name, side, old in zip(NAMES, problem.sides, old_axes, strict=True):
        rows = old.whole(before.state[name].keep())
        positions = side.axis.positions_in(old.held())
        state[name] = positions.map(_matched, rows, before.state[f"mean_{name}"]).keep()
    return state


def _matched(positions: np.ndarray, rows: Table, mean: np.ndarray) -> np.ndarray:
    return np.where(positions[:, None] < 0, mean, rows.take(positions.clip(min=0)))
