"""A block of consecutive rows of a sparse matrix."""

from typing import NamedTuple

import numpy as np


class Stripe(NamedTuple):
    """Compressed sparse rows. Row `r` owns entries `offsets[r]` up to `offsets[r + 1]`.

        . 5 . 3        offsets  0 2 2 3    int64
        . . . .        columns  1 3 0      uint32, ascending in a row
        0 . . .        values   5 3 0      float32; a stored zero is a rating

    A task cuts a stripe into tiles at the columns' block boundaries only when it has to.
    """

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    def counts(self) -> np.ndarray:
        """The number of entries in each row."""
        return np.diff(self.offsets)

    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.uint32), self.counts())

    def band(self, first: int, stop: int) -> "Stripe":
        """Rows `first` up to `stop`, sharing memory with this stripe."""
        begin, end = self.offsets[first], self.offsets[stop]
        offsets = self.offsets[first : stop + 1] - begin
        return Stripe(offsets, self.columns[begin:end], self.values[begin:end])

    def where(self, keep: np.ndarray) -> "Stripe":
        """The same rows with only the entries that the mask `keep` marks."""
        kept = np.flatnonzero(keep)
        return Stripe(np.searchsorted(kept, self.offsets), self.columns[kept], self.values[kept])
