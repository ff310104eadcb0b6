"""A block of consecutive rows of a sparse matrix."""

from typing import Any, NamedTuple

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

    @classmethod
    def from_scipy(cls, csr: Any) -> "Stripe":
        return cls(csr.indptr.astype(np.int64), csr.indices.astype(np.uint32), csr.data)

    @classmethod
    def identity(cls, height: int, start: int) -> "Stripe":
        """The rows of an identity matrix from `start` on."""
        columns = np.arange(start, start + height, dtype=np.uint32)
        return cls(np.arange(height + 1), columns, np.ones(height, np.float32))

    def to_scipy(self, width: int) -> Any:
        from scipy.sparse import csr_array

        # With both in 32 bits SciPy shares the columns, and does not widen them.
        offsets = self.offsets.astype(np.int32) if self.offsets[-1] < 2**31 else self.offsets
        return csr_array((self.values, self.columns.view(np.int32), offsets), (self.height, width))

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    def counts(self) -> np.ndarray:
        """The number of entries in each row."""
        return np.diff(self.offsets)

    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.uint32), self.counts())

    def squares(self) -> np.ndarray:
        """Each row's sum of squares, in float64."""
        return np.bincount(self.rows(), np.square(self.values, dtype=float), self.height)

    def as_ones(self) -> "Stripe":
        return self._replace(values=np.ones(len(self.values), np.float32))

    def scaled(self, factors: np.ndarray) -> "Stripe":
        """Each row times its own factor."""
        return self._replace(values=self.values * np.repeat(factors, self.counts()))

    def band(self, first: int, stop: int) -> "Stripe":
        """Rows `first` up to `stop`, sharing memory with this stripe."""
        begin, end = self.offsets[first], self.offsets[stop]
        offsets = self.offsets[first : stop + 1] - begin
        return Stripe(offsets, self.columns[begin:end], self.values[begin:end])

    def where(self, keep: np.ndarray) -> "Stripe":
        """The same rows with only the entries that the mask `keep` marks."""
        kept = np.flatnonzero(keep)
        return Stripe(np.searchsorted(kept, self.offsets), self.columns[kept], self.values[kept])
