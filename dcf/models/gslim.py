"""Users as sparse mixtures of prototypes (Larraín, Parra and Soto 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from dcf.data import Matrix
from dcf.data.ids import Ids
from dcf.engine import Blocks, Stripe
from dcf.engine.rows import no_entries
from dcf.models.base import OPEN, GraphArgument
from dcf.models.directory import cached
from dcf.models.ials import IALS
from dcf.models.likeness import unit_rows
from dcf.models.listing import Desk, Request
from dcf.models.prediction import deliver
from dcf.models.ranking import TOP, checked_top
from dcf.models.scoring import Query, Scorer, by_block
from dcf.solvers import dictionary, implicit
from dcf.solvers.problem import Graphs, Problem
from dcf.solvers.state import State
from dcf.tables.arrays import as_table, from_numpy

USERS_PER_PROTOTYPE = 40  # that the prototypes are learnt from
SAMPLE_ROWS = 512  # in one task


@dataclass(kw_only=True, eq=False, repr=False)
class GSLIM(IALS):
    """`IALS`, with each user's factors replaced by a mixture of at most `nonzeros` prototypes.

    The unit prototypes P minimise `‖U − P W‖² + l1 ‖W‖₁` over `W ≥ 0` (eq. 2), and each user's
    mixture comes from non-negative orthogonal matching pursuit (eq. 3). Unless `paper` is set, the
    prototypes are learnt from users scaled to unit length, so that light users count too.
    """

    name: ClassVar[str] = "gslim"

    l1: float = OPEN
    prototypes: int = OPEN
    nonzeros: int = OPEN

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        own = {"l1": 1.0, "nonzeros": 9} if self.paper else {"l1": 0.3, "nonzeros": 16}
        return {**super().defaults(ratings, graphs), "prototypes": 200, **own}

    def memory(self, ratings: Matrix, graphs: Graphs) -> tuple[int, int]:
        state, task = super().memory(ratings, graphs)
        codes = 40 * self.nonzeros * ratings.rows.tallest
        return state + 4 * self.nonzeros * len(ratings.rows), task + codes + 32 * self.prototypes**2

    def interim(self, problem: Problem, state: State) -> Scorer:
        """Settings are chosen for the factorization, which the mixtures then approximate."""
        shared = {name: getattr(self, name) for name in IALS().get_params()}
        return IALS(**shared).interim(problem, state)

    def finish(self, problem: Problem, state: State) -> State:
        state = super().finish(problem, _balanced(state))
        share = USERS_PER_PROTOTYPE * self.prototypes / len(problem.users.axis)
        sample = state["users"].map(_sampled, max(int(1 / share), 1)).flatten()
        sample = sample if self.paper else sample.map(unit_rows).keep()
        state["prototypes"] = dictionary.learn(sample, self.prototypes, self.l1, self.seed)
        return {**state, "codes": self._codes(state)}

    def _codes(self, state: State) -> Blocks:
        return state["users"].map(dictionary.encode, state["prototypes"], self.nonzeros).keep()

    def fold_in(self, ratings: Any = None, *, user_graph: GraphArgument = None) -> Self:
        folded = super().fold_in(ratings, user_graph=user_graph)
        with folded.planned("folding in"):
            folded.fitted_.state["codes"] = self.resolved()._codes(folded.fitted_.state)
        return folded

    def vectors(self) -> tuple[Blocks, Blocks, np.ndarray]:
        state = self._fitted().state
        return state["codes"].map(dictionary.decode, state["prototypes"]), *super().vectors()[1:]

    def newcomer(self, history: Stripe, desk: Desk) -> np.ndarray:
        prototypes, nonzeros = self._fitted().state["prototypes"], self.settings["nonzeros"]
        codes = dictionary.encode(super().newcomer(history, desk), prototypes, nonzeros)
        return dictionary.decode(codes, prototypes)

    def reasons(self, desk: Desk, user: int, query: Query, item: int) -> dict[str, Any]:
        state, starts = self._fitted().state, desk.search.row_starts
        ((block, _),) = by_block(starts, np.array([user]))
        codes = cached(state["codes"])(block).band(user - starts[block], user - starts[block] + 1)
        scores = state["prototypes"][codes.columns] @ desk.search.vectors(np.array([item]))[0]
        terms = {"prototype": codes.columns.astype(np.int64), "weight": codes.values}
        return {**terms, "score": scores, "contribution": codes.values * scores}

    def stereotypes(
        self,
        top: int = TOP,
        *,
        members: bool = False,
        items: Any = None,
        output: Any = None,
        overwrite: bool = False,
    ) -> Any:
        """A frame of each prototype's `top` items, and how many `members` it has.

        A user is a member of the prototype with the largest weight in the user's mixture. With
        `members`, the frame has a row for each user instead: prototype, user, weight and its share.
        """
        state, desk = self._fitted().state, self._desk()
        users, count = desk.scorer.rows, len(state["prototypes"])
        with self.planned("listing prototypes", state=40 * len(users)):
            tables = state["codes"].map(_members, users.blocks, users.id_type).keep()
            if members:
                return deliver(tables, output, overwrite)
            sizes = tables.map(_sizes, count).sum()
        request = Request(
            checked_top(top), ("prototype", "item"), titles=desk.columns.titles(items)
        )
        query = Query(state["prototypes"], no_entries(count))
        table = desk.answer(query, from_numpy(np.arange(count)), request)
        sizes = from_numpy(sizes).take(table["prototype"])
        return deliver([table.add_column(1, "members", sizes)], output, overwrite)


def _balanced(state: State) -> State:
    """The same product `U Vᵀ` with the least penalty, as at the minimum, which ALS nears slowly.

    The prototypes depend on how that product is split.
    """
    left, right = (
        np.linalg.cholesky(implicit.ridged(state[name].map(implicit.gram_of).sum(), 0))
        for name in ("users", "items")
    )
    turns, strengths, others = np.linalg.svd(left.T @ right)
    changes = {"users": np.linalg.solve(left.T, turns), "items": np.linalg.solve(right.T, others.T)}
    return {
        name: state[name].map(np.matmul, (change * np.sqrt(strengths)).astype(np.float32)).keep()
        for name, change in changes.items()
    }


def _sampled(rows: np.ndarray, stride: int) -> Iterator[np.ndarray]:
    rows = rows[::stride]
    return (rows[first : first + SAMPLE_ROWS].copy() for first in range(0, len(rows), SAMPLE_ROWS))


def _members(codes: Stripe, ids: Ids, id_type: str) -> pa.Table:
    rows, users = codes.rows(), np.flatnonzero(codes.counts())
    largest = np.lexsort((-codes.values, rows))[codes.offsets[users]]
    weights, totals = codes.values[largest], np.bincount(rows, codes.values, codes.height)[users]
    return as_table(
        {
            "prototype": codes.columns[largest].astype(np.int64),
            "user": ids.take(users).labels(id_type),
            "weight": weights,
            "share": (weights / totals).astype(np.float32),
        }
    )


def _sizes(members: pa.Table, count: int) -> np.ndarray:
    return np.bincount(members["prototype"].to_numpy(), minlength=count)
