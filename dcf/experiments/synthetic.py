"""Generated ratings and trust links of any size, piece by piece.

Every trait is a hash of an id, so a piece needs no table of all users and any worker can make it.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dcf import store, tables
from dcf.engine import Blocks
from dcf.kernels.hashing import uniform_rows
from dcf.tables.arrays import as_table

TASTES, COMMUNITIES = 4, 20
PIECE_ROWS = 1 << 21
F32 = np.float32


@dataclass(frozen=True)
class World:
    """Users in communities of like taste, who mostly trust their own community."""

    users: int
    items: int
    seed: int = 0
    skew: float = 2.0  # the busiest 1% of ids get `0.01 ** (1 / skew)` of the entries

    def _draw(self, random: np.random.Generator, size: int, count: int) -> np.ndarray:
        ranks = (random.random(count) ** self.skew * size).astype(np.int64)
        return ranks * 2_147_483_659 % size  # a prime, which scatters the busy ids

    def _traits(self, ids: np.ndarray, stream: int) -> np.ndarray:
        """A bias and the tastes, each with unit variance."""
        return (uniform_rows(ids, 1 + TASTES, 8 * self.seed + stream) - F32(0.5)) * F32(12**0.5)

    def ratings(self, count: int, piece: int = 0) -> pa.Table:
        """Ratings from 1 to 5, in random order. A few pairs repeat."""
        random = np.random.default_rng([self.seed, 0, piece])
        users, items = self._draw(random, self.users, count), self._draw(random, self.items, count)
        own = F32(0.8) * self._traits(users % COMMUNITIES, 0) + F32(0.6) * self._traits(users, 1)
        other = self._traits(items, 2)
        taste = np.einsum("ij,ij->i", own[:, 1:], other[:, 1:])
        noise = random.standard_normal(count, F32)
        score = 3.4 + 0.4 * (own[:, 0] + other[:, 0]) + 0.35 * taste + 0.6 * noise
        return as_table({"user": users, "item": items, "rating": np.rint(score).clip(1, 5)})

    def trust(self, count: int, piece: int = 0) -> pa.Table:
        """Links from random users to popular ones, nine in ten within a community."""
        random = np.random.default_rng([self.seed, 1, piece])
        source, target = (
            random.integers(0, self.users, count),
            self._draw(random, self.users, count),
        )
        alike = target - target % COMMUNITIES + source % COMMUNITIES
        is_alike = (random.random(count) < 0.9) & (alike < self.users)
        return as_table({"source": source, "target": np.where(is_alike, alike, target)})

    def write(self, kind: str, count: int, folder: store.Location) -> None:
        """Write `count` "ratings" or "trust" links as a folder of Parquet files."""
        sizes = [min(PIECE_ROWS, count - start) for start in range(0, count, PIECE_ROWS)]
        make, url = getattr(self, kind), store.locate(folder)

        def write_piece(piece: int) -> int:
            target = f"{url}/part-{piece:05d}.parquet"
            return tables.write([make(sizes[piece], piece)], target)

        Blocks.of(range(len(sizes))).map(write_piece).collect()
