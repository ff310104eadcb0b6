"""The data of one training run, ready to be swept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dcf.data import Axis, Matrix
from dcf.data.matrix import building
from dcf.engine import Blocks
from dcf.errors import InputError
from dcf.graphs import Graph, Laplacian
from dcf.kernels.hashing import uniform_rows

Graphs = tuple[Sequence[Graph], Sequence[Graph]]  # of users, of items
SIDES = ("user", "item")


@dataclass(frozen=True, eq=False)
class Side:
    """The users or the items: the ratings with them as rows, and the graphs over them."""

    ratings: Matrix
    graphs: Sequence[Graph] = ()
    laplacians: Sequence[Laplacian] = ()

    @property
    def axis(self) -> Axis:
        return self.ratings.rows

    @property
    def stripes(self) -> Blocks:
        return self.ratings.by_row.blocks

    @cached_property
    def counts(self) -> Blocks:
        """The number of ratings of each row, in float32."""
        counts = self.ratings.by_row.counts().map(np.ndarray.astype, np.float32)
        return counts.keep().hold(4 * len(self.axis))

    def uniform(self, columns: int, seed: int) -> Blocks:
        """Random rows that depend on the seed and each id alone."""
        return self.axis.keys.map(_uniform, columns, seed)


def _uniform(keys: np.ndarray, columns: int, seed: int) -> np.ndarray:
    return uniform_rows(keys, columns, seed)


@dataclass(frozen=True, eq=False)
class Problem:
    users: Side
    items: Side
    scaled: bool = True  # whether graphs are scaled by degree

    @classmethod
    def of(cls, ratings: Matrix, graphs: Graphs = ((), ()), scaled: bool = True) -> "Problem":
        """Build the graphs' Laplacians. `ratings` must be `aligned` with them."""
        return cls(Side(ratings, graphs[0]), Side(ratings, graphs[1]), scaled).on(ratings)

    def on(self, ratings: Matrix) -> "Problem":
        """The same graphs with other ratings on the same axes."""
        ratings = ratings.held()
        return replace(
            self,
            users=self._bound(self.users, ratings),
            items=self._bound(self.items, ratings.transposed()),
        )

    def _bound(self, side: Side, ratings: Matrix) -> Side:
        laplacians = [
            side.laplacians[number]
            if side.laplacians and not graph.uses_ratings
            else Laplacian.of(graph.operator(ratings), ratings.rows, self.scaled)
            for number, graph in enumerate(side.graphs)
        ]
        return Side(ratings, side.graphs, laplacians)

    @property
    def ratings(self) -> Matrix:
        return self.users.ratings

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.users, self.items


def aligned(ratings: Matrix, graphs: Graphs) -> tuple[Matrix, list[list[dict[str, int]]]]:
    """The ratings on axes that have the graphs' ids too, and how many of those ids matched."""
    axes, matches = [ratings.rows, ratings.columns], [[{} for _ in side] for side in graphs]  # type: ignore[var-annotated]
    for number, name in enumerate(SIDES):
        owned = [(n, g.matrix) for n, g in enumerate(graphs[number]) if g.matrix is not None]
        if not owned:
            continue
        side = ratings.transposed() if number else ratings
        with building("aligning ids", len(side.rows) + sum(len(m.rows) for _, m in owned)):
            members = [(side.rows, side.by_row.counts())]
            for place, matrix in owned:
                found = matrix.rows.positions_in(side.rows).map(lambda at: (at >= 0).sum()).sum()
                if not found:
                    raise InputError(
                        f"none of the {len(matrix.rows):,} ids in {name} graph {place + 1} "
                        f"is among the {name}s of the ratings"
                    )
                matches[number][place] = {"ids": len(matrix.rows), "matched": int(found)}
                counts = matrix.by_row.counts()
                if matrix.rows.digest == matrix.columns.digest:  # a link counts at both its ends
                    counts = counts.map(np.add, matrix.by_column.counts())
                members.append((matrix.rows, counts))
            axes[number] = Axis.union(members)
    return ratings.on(*axes), matches
