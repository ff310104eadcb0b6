"""A block of items, laid out for scoring against users' vectors or against their histories."""

from typing import NamedTuple

import numpy as np

from dcf.engine import Stripe, padded
from dcf.engine.rows import taken
from dcf.kernels.ranking import PANEL, offer_products, offer_sums, pair_sums
from dcf.kernels.sorting import group, put

Heaps = tuple[np.ndarray, np.ndarray]
PAIR_FLOATS = 1 << 20  # gathered at once
ROUNDING = np.float32(1.001)  # so that a bound holds for rounded scores too


class VectorShelf(NamedTuple):
    """`score = user vector · item vector`."""

    start: int  # the position of the first item
    panels: np.ndarray
    bounds: np.ndarray  # the largest `_sizes` in each panel
    faint: np.ndarray  # the columns in which items are small
    items: np.ndarray  # the position in each slot
    slots: np.ndarray  # the slot of each item
    filled: np.ndarray  # a bit for each slot

    @classmethod
    def of(cls, vectors: np.ndarray, start: int) -> "VectorShelf":
        height, width = vectors.shape
        weights = np.abs(vectors).sum(axis=0)
        faint = weights < weights.mean() / 2
        sizes = _sizes(vectors, faint)
        order = np.argsort(-sizes[:, 0])
        bounds = ROUNDING * np.maximum.reduceat(sizes[order], np.arange(0, height, PANEL))
        slots = np.empty(height, np.int32)
        slots[order] = np.arange(height)
        order = np.pad(order, (0, -height % PANEL))
        panels = vectors.take(order, axis=0).reshape(-1, PANEL, width).transpose(0, 2, 1)
        items, filled = (order + start).astype(np.int32), _bits(np.arange(len(order)) < height)
        return cls(start, padded(panels.reshape(-1, PANEL)), bounds, faint, items, slots, filled)

    def offer(
        self, vectors: np.ndarray, seen: Stripe, allowed: np.ndarray | None, heaps: Heaps
    ) -> None:
        bits = self.filled if allowed is None else self.filled & _bits(allowed[self.items])
        items = self.panels, self.bounds, self.items, bits
        offer_products(vectors, _sizes(vectors, self.faint), *items, *seen[:2], *heaps)

    def vectors(self, items: np.ndarray) -> np.ndarray:
        panel, lane = np.divmod(self.slots[items - self.start], PANEL)
        return self.panels.reshape(len(self.bounds), -1, PANEL)[panel, :, lane]

    def scores(self, vectors: np.ndarray, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        step = PAIR_FLOATS // vectors.shape[1]
        batches = [slice(first, first + step) for first in range(0, len(rows), step)]
        return np.concatenate(
            [np.einsum("ij,ij->i", vectors[rows[b]], self.vectors(items[b])) for b in batches]
        )


def _sizes(vectors: np.ndarray, faint: np.ndarray) -> np.ndarray:
    """Each vector's length, and its lengths in the `faint` columns and in the others.

    Users may be long in columns where most items are near zero, as in those for popularity. Taking
    these apart bounds a score far more tightly.
    """
    parts = np.array([np.ones_like(faint), faint, ~faint], float)
    return np.sqrt(np.square(vectors, dtype=float) @ parts.T).astype(np.float32)


def _bits(mask: np.ndarray) -> np.ndarray:
    return np.packbits(mask, bitorder="little").view("<u8")


class WeightShelf(NamedTuple):
    """`score = the item's prior + history · the item's weights`."""

    start: int
    weights: Stripe  # a row for each thing that a history may have, and a column for each item
    priors: np.ndarray
    order: np.ndarray  # the items that count even if no weight leads to them, by falling prior

    @classmethod
    def of(
        cls, weights: Stripe, start: int, width: int, priors: np.ndarray | None = None
    ) -> "WeightShelf":
        """From a row of weights for each item. With no `priors`, items need a term to count."""
        places, offsets = group(weights.columns, width)
        turned = Stripe(offsets, put(weights.rows(), places), put(weights.values, places))
        if priors is None:
            return cls(start, turned, np.zeros(weights.height, np.float32), np.zeros(0, np.uint32))
        return cls(start, turned, priors, np.argsort(-priors, kind="stable").astype(np.uint32))

    def offer(
        self, histories: Stripe, seen: Stripe, allowed: np.ndarray | None, heaps: Heaps
    ) -> None:
        mask = np.ones(len(self.priors), bool) if allowed is None else allowed[self.start :]
        items = self.weights, self.start, self.priors, self.order, mask
        offer_sums(histories, *items, *seen[:2], *heaps)

    def scores(self, histories: Stripe, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return pair_sums(histories, self.weights, self.priors, rows, items - self.start)

    def weights_of(self, item: int, sources: np.ndarray) -> np.ndarray:
        rows = taken(self.weights, sources.astype(np.int64))
        found, weights = rows.columns == item - self.start, np.zeros(len(sources), np.float32)
        weights[rows.rows()[found]] = rows.values[found]
        return weights
