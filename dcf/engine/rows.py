"""Selecting and joining the rows of blocks, whether those are arrays or stripes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dcf.engine.stripe import Stripe


def no_entries(height: int) -> Stripe:
    return Stripe(np.zeros(height + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.float32))


def batches(sizes: np.ndarray, total: int) -> Iterator[slice]:
    """Runs of rows whose sizes add up to about `total`."""
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // total)) + 1
    return (slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(sizes)]))


def stacked(parts: Sequence[Any]) -> Any:
    """Arrays or stripes, one below the other."""
    if not isinstance(parts[0], Stripe):
        return np.concatenate(parts)
    offsets = np.cumsum(np.concatenate([[0], *(part.counts() for part in parts)]))
    return Stripe(offsets, *(np.concatenate([part[n] for part in parts]) for n in (1, 2)))


def taken(block: Any, rows: np.ndarray) -> Any:
    """Some rows of an array or a stripe."""
    if not isinstance(block, Stripe):
        return block[rows]
    if len(rows) and (np.diff(rows) == 1).all():
        return block.band(rows[0], rows[-1] + 1)
    counts = block.offsets[rows + 1] - block.offsets[rows]
    offsets = np.append(0, np.cumsum(counts))
    entries = np.arange(offsets[-1]) + np.repeat(block.offsets[rows] - offsets[:-1], counts)
    return Stripe(offsets, block.columns[entries], block.values[entries])
