"""Graphs given as lists of links: undirected edges, and the directed trust network."""

from typing import Any

import numpy as np

from dcf.data import Axis, Matrix
from dcf.data.ratings import Columns
from dcf.engine import Blocks, Stripe, Table, Total
from dcf.errors import InputError
from dcf.graphs.base import DataGraph, Operator, product, reciprocal
from dcf.kernels.products import weighted_sum
from dcf.progress import stage

TELEPORT = 0.15
WALK_TOLERANCE = 1e-6  # on the total change of the distribution in a step
MOST_WALK_STEPS = 5000


def edges(source: Any, *, columns: Columns = None) -> "Edges":
    """An undirected graph from (id, id[, weight]) rows, a square matrix or a stored graph."""
    return Edges(source, "edges", columns=columns)


def trust(source: Any, *, columns: Columns = None, teleport: float = TELEPORT) -> "Trust":
    """A directed graph in which the first id of each row trusts the second."""
    if not 0 < teleport < 1:
        raise InputError(f"teleport must be between 0 and 1, not {teleport}")
    graph = Trust(source, "edges", columns=columns)
    graph.teleport = teleport
    return graph


class Edges(DataGraph):
    """`W = max(A, Aᵀ)`, so an edge may be listed in one direction or in both."""

    def operator(self, ratings: Matrix) -> Operator:
        return undirected(_links(self.matrix, ratings.rows))


class Trust(DataGraph):
    """`W = ½ (Π P + Pᵀ Π)` for a random walk P along the links, with stationary distribution Π.

    The walk jumps to a uniformly random user with probability `teleport`, and always from a user
    who trusts nobody. Without jumps Π would vanish outside a few closed groups. They add a term
    of rank two, which is never formed.
    """

    teleport = TELEPORT

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "teleport": self.teleport}

    def operator(self, ratings: Matrix) -> Operator:
        axis, follow = ratings.rows, np.float32(1 - self.teleport)
        links = _links(self.matrix, axis)
        out_degrees = product(links.by_row.blocks, axis.whole(axis.filled(1, 1)))
        # The chance to follow a link, per unit of its weight, and the chance to jump.
        per_weight = out_degrees.map(lambda degrees: follow * reciprocal(degrees)).keep()
        jumps = per_weight.map(lambda chance: np.where(chance > 0, 1 - follow, np.float32(1)))
        visits = _stationary(links, per_weight, jumps, self.teleport)
        flows = visits.map(lambda share, chance: share * chance / 2, per_weight).keep()
        leaps = visits.map(lambda share, chance: share * chance / (2 * len(axis)), jumps)
        leaps = leaps.keep().hold(4 * len(axis))
        stripes = links.by_row.blocks.map(
            _both_ways, links.by_column.blocks, flows, axis.whole(flows), len(axis)
        ).hold(16 * len(links))

        def multiply(rows: Blocks) -> Blocks:
            sums = Total(rows.map(_jump_sums, leaps))
            return product(stripes, axis.whole(rows)).map(_add_jumps, rows, leaps, sums)

        return multiply


def undirected(links: Matrix) -> Operator:
    axis = links.rows
    stripes = links.by_row.blocks.map(_larger, links.by_column.blocks, len(axis))
    stripes = stripes.hold(16 * len(links))
    return lambda rows: product(stripes, axis.whole(rows))


def _links(matrix: Matrix, axis: Axis) -> Matrix:
    """The links on the run's axis. Self-loops and zero weights say nothing about other rows."""

    def useful(stripe: Stripe, start: int) -> np.ndarray:
        return (stripe.columns != stripe.rows() + start) & (stripe.values > 0)

    links = matrix.on(axis, axis)
    links = links.where(links.by_row.blocks.map(useful, axis.firsts))
    if not len(links):
        raise InputError("the graph is empty: it has only self-loops or zero weights")
    return links


def _stationary(links: Matrix, per_weight: Blocks, jumps: Blocks, teleport: float) -> Blocks:
    """Power iteration from the uniform distribution."""
    axis, size = links.rows, len(links.rows)
    visits = axis.filled(1, 1).map(np.divide, np.float32(size))
    incoming = links.by_column.blocks

    def masses(share: np.ndarray, chance: np.ndarray) -> tuple[float, float]:
        return (share * chance).sum(dtype=float), share.sum(dtype=float)

    def arrive(followed: np.ndarray, before: np.ndarray, masses: tuple[float, float]) -> Any:
        after = (followed + np.float32(masses[0] / size)) / np.float32(masses[1])
        return after, np.abs(after - before).sum(dtype=float)

    # The change starts below 2, and each step takes at least the share `teleport` off it.
    steps = int(min(2 + np.log(WALK_TOLERANCE / 2) / np.log1p(-teleport), MOST_WALK_STEPS))
    with stage("trust walk", steps) as advance:
        previous = np.inf
        for _ in range(steps):
            followed = product(incoming, axis.whole(visits.map(np.multiply, per_weight)))
            arrived = followed.map(arrive, visits, Total(visits.map(masses, jumps))).keep()
            visits, change = arrived.pick(0), arrived.pick(1).sum()
            advance(change=change)
            # The change shrinks every step in exact arithmetic, so past that only rounding is left.
            if change < WALK_TOLERANCE or change >= previous:
                break
            previous = change
    return visits


def _larger(forward: Stripe, backward: Stripe, width: int) -> Stripe:
    return Stripe.from_scipy(forward.to_scipy(width).maximum(backward.to_scipy(width)))


def _both_ways(
    forward: Stripe, backward: Stripe, flows: np.ndarray, all_flows: Table, width: int
) -> Stripe:
    backward = backward._replace(values=backward.values * all_flows.take(backward.columns)[:, 0])
    return Stripe.from_scipy(forward.scaled(flows).to_scipy(width) + backward.to_scipy(width))


def _jump_sums(rows: np.ndarray, leaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return weighted_sum(rows, np.ones(len(rows), np.float32)), weighted_sum(rows, leaps.ravel())


def _add_jumps(
    followed: np.ndarray, rows: np.ndarray, leaps: np.ndarray, sums: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Add `leaps 1ᵀ + 1 leapsᵀ`, less its diagonal, times the rows."""
    plain, weighted = (total.astype(np.float32) for total in sums)
    return followed + leaps * (plain - 2 * rows) + weighted
