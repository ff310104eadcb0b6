"""Bayesian matrix factorization with side data, by Gibbs sampling."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NoReturn

import numpy as np

from dcf.data import Matrix
from dcf.engine import Blocks, Total, padded_width
from dcf.errors import InputError
from dcf.graphs.base import DataGraph
from dcf.graphs.similarity import RatingCosine
from dcf.models.base import OPEN, Model
from dcf.models.factors import NAMES, sides_of
from dcf.models.mf import with_unit
from dcf.models.prediction import Predictor
from dcf.models.rating import RatingModel
from dcf.solvers import averaging, gibbs
from dcf.solvers.averaging import Average
from dcf.solvers.gibbs import Chain
from dcf.solvers.problem import Graphs, Problem
from dcf.solvers.state import State

F32 = np.float32
RANK = 31  # with the bias, a row is two vectors of 16
DRAWS, BURN_IN = 130, 20
# The coefficients start at zero. Precisions drawn before they have grown would keep them there.
SETTLING_SWEEPS = 6
WORKING_COPIES = 3  # of the state, for the rows and coefficients of a half-sweep's solver
FEATURE_BYTES = 6  # an entry's part, in each copy of the state, of the side data kept by column


@dataclass(kw_only=True, eq=False, repr=False)
class Bayes(RatingModel):
    """`x ~ N(mean + b_u + b_i + u·v, noise of the user)`, with rows `[u, b_u] ~ N(F B, Λ⁻¹)`.

    F is a side's data: who rated what, and its graphs. The coefficients B, the precisions and the
    noise are sampled too. Predictions average the last `draws` of `max_iter` sweeps.
    """

    name: ClassVar[str] = "bayes"

    rank: int = OPEN
    draws: int = OPEN
    max_iter: int = OPEN

    def defaults(self, ratings: Matrix, graphs: Graphs) -> dict[str, Any]:
        sweeps = self.max_iter or (self.draws or DRAWS) + BURN_IN
        draws = sweeps - min(BURN_IN, sweeps // 3)
        return {"rank": RANK, "draws": draws, "max_iter": sweeps, "tol": 0.0}

    def check(self, ratings: Matrix, graphs: Graphs) -> None:
        if self.draws > self.max_iter:
            raise InputError(f"--draws {self.draws} needs a --max-iter of at least as many sweeps")
        if self.tol:
            raise InputError("bayes samples and does not converge; set --draws in place of --tol")
        for graph in (*graphs[0], *graphs[1]):
            if not isinstance(graph, DataGraph | RatingCosine):
                raise InputError(
                    f"bayes needs a graph's links or features, and {type(graph).__name__} has none"
                )

    def width(self) -> int:
        return 2 * (self.rank + 1)

    def memory(self, ratings: Matrix, graphs: Graphs) -> tuple[int, int]:
        state, task = super().memory(ratings, graphs)
        tables = [graph.matrix for side in graphs for graph in side if graph.matrix is not None]
        features = 2 * sum(len(table.columns) for table in tables)
        state += features * 4 * padded_width(self.rank + 1)
        entries = len(ratings) + sum(map(len, tables))
        return WORKING_COPIES * state + FEATURE_BYTES * entries, 3 * task // 2

    def start(self, problem: Problem) -> State:
        state: State = {"offset": np.array([problem.ratings.summary.mean]), "noise": np.ones(1)}
        random = np.random.default_rng(self.seed)
        for name, side in zip(NAMES, problem.sides, strict=True):
            state |= _stored(name, gibbs.start(side, self.rank + 1, random))
            state[name] = side.axis.filled(self.width(), 0).persist()
            state[f"squares_{name}"] = side.axis.filled(1, 0).persist()
        return state | {"noises": state["squares_users"]}

    def sweep(self, problem: Problem, state: State, number: int) -> tuple[State, Total]:
        summary = problem.ratings.summary
        deviation = summary.spread
        random = np.random.default_rng([self.seed, number, 1])
        state, noise = dict(state), float(state["noise"][0])
        for name in reversed(NAMES):
            side, other, other_name = sides_of(problem, name)
            chain, errors, squares = gibbs.draw(
                side, _chain(state, name), other, _chain(state, other_name), noise,
                (summary.mean, deviation), random,
            )  # fmt: skip
            if number >= SETTLING_SWEEPS:
                chain = chain._replace(precisions=gibbs.draw_precisions(side, squares, random))
            state |= _stored(name, chain)
        state["reliability_users"], noise = gibbs.draw_noise(problem.users, errors, noise, random)
        state["noise"] = np.array([noise])
        loss = Blocks.of([errors.map(np.sum).sum() * deviation**2])
        return state | self._averaged(problem, state, number, deviation), Total(loss)

    def _averaged(self, problem: Problem, state: State, number: int, deviation: float) -> State:
        # During the burn-in, the average is just the latest draw.
        share = 1 / max(number + 1 - (self.max_iter - self.draws), 1)
        users, items = averaging.added(
            [Average(state[name], state[f"squares_{name}"]) for name in NAMES],
            [state[f"rows_{name}"].map(partial(_vectors, name), deviation) for name in NAMES],
            [side.counts for side in problem.sides],
            share,
            self.width(),
        )
        common = F32(deviation**2 / state["noise"][0])
        noises = state["reliability_users"].map(partial(np.divide, common))
        return {
            "users": users.vectors,
            "items": items.vectors,
            "squares_users": users.squares,
            "squares_items": items.squares,
            "noises": noises.map(averaging.mix, state["noises"], share).persist(),
        }

    def finish(self, problem: Problem, state: State) -> State:
        """Keep the average, and a variance for each row such that a pair's is the sum of two."""
        final = super().finish(problem, {name: state[name] for name in (*NAMES, "offset")})
        unknown = []
        for name in NAMES:
            side, other, other_name = sides_of(problem, name)
            gram = averaging.gram(final[other_name], other.counts)
            explained = final[name].map(averaging.mean_squares, gram)
            squares = state[f"squares_{name}"]
            # Both sides' spreads have the mean over all pairs in them, so each gives up half of it.
            shared = averaging.mean(squares.map(np.subtract, explained), side.counts)
            total = squares.map(np.subtract, F32(shared / 2))
            if name == "users":
                total = total.map(np.add, state["noises"])
            final[f"variance_{name}"] = total.map(np.subtract, explained)
            average = total.map(np.sum, None, float).sum() / len(side.axis)
            unknown.append(average - averaging.mean_squares(final[f"mean_{name}"], gram).item())
        return final | {"variance_unknown": np.array(unknown, F32)}

    def prediction_columns(self, predictor: Predictor, triples: Blocks) -> dict[str, Blocks]:
        """`std` is the standard deviation of the rating: its noise and the posterior's spread."""
        state = self._fitted().state
        users, items = (state[f"variance_{name}"].map(partial(with_unit, name)) for name in NAMES)
        unknown = np.where(np.eye(2, dtype=bool), state["variance_unknown"], F32(1))
        variances = Predictor(
            predictor.users, predictor.items, users, items, unknown, 0, (0, np.inf)
        )
        return {"prediction": predictor(triples), "std": variances(triples).map(np.sqrt)}

    def warmed(self, problem: Problem, state: State, earlier: Model) -> NoReturn:
        raise InputError("bayes has no warm start: a saved model holds an average and no draw")

    def fold_in(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("bayes cannot fold in users: train it again on all ratings, or use mf")


def _stored(name: str, chain: Chain) -> State:
    return {f"{part}_{name}": value for part, value in chain._asdict().items()}


def _chain(state: State, name: str) -> Chain:
    return Chain(*(state[f"{part}_{name}"] for part in Chain._fields))


def _vectors(name: str, rows: np.ndarray, deviation: float) -> np.ndarray:
    """A draw as vectors whose product is on the scale of the ratings."""
    return with_unit(name, rows) * F32(np.sqrt(deviation))
