"""The ids along one side of a matrix, in key order, cut into blocks of about equal work."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from dcf.data.ids import Ids, merge
from dcf.engine import Blocks, Each, Whole
from dcf.errors import InputError
from dcf.tables.arrays import from_numpy

ROW_WEIGHT = 8  # a row costs about as much time and memory as this many entries
SMALLEST_BLOCK = 1 << 18  # below this, calling a kernel costs more than running it
LARGEST_BLOCK = 1 << 21  # keeps a task within a small memory budget
USUAL_BLOCKS = 16
MOST_BLOCKS = 4096  # a shuffle has a piece for each pair of blocks
MOST_IDS = 2**31 - 1
MERGE_SIZE = 1 << 20
SAMPLE_STEP = 1 << 12

Counted = tuple[Ids, np.ndarray]  # ids, and the number of entries of each


def block_count(weight: int) -> int:
    """How many blocks hold this much work. It depends on the data alone, never on the cluster."""
    size = min(max(weight / USUAL_BLOCKS, SMALLEST_BLOCK), LARGEST_BLOCK)
    count = int(np.ceil(weight / size))
    if count <= USUAL_BLOCKS:
        return 1 << (count - 1).bit_length()
    return min(-(-count // 8) * 8, MOST_BLOCKS)


@dataclass(frozen=True, eq=False)
class Axis:
    blocks: Blocks  # of Ids
    starts: np.ndarray  # the position of each block's first id, then the number of ids
    first_keys: np.ndarray
    id_type: str  # the Arrow type in which ids go back to the user
    digest: int

    @classmethod
    def build(cls, runs: Blocks, id_type: str | None) -> "Axis":
        """Merge blocks of `Counted` ids, which may overlap in any way."""
        samples = np.sort(np.concatenate(runs.map(_sample).collect()))
        step = MERGE_SIZE // SAMPLE_STEP
        splitters = np.unique(samples[step::step])
        pieces = runs.map(_cut_by_key, splitters).shuffle(len(splitters) + 1)
        parts = pieces.once().map(_merge).keep()
        weights = np.cumsum([0, *parts.map(lambda part: _weights(part).sum()).collect()])
        count = block_count(int(weights[-1]))
        cuts = parts.map(_cut_by_weight, Blocks.of(weights[:-1].tolist()), count / weights[-1])
        # A row heavier than a whole block leaves the next blocks empty.
        blocks = cuts.shuffle(count).map(lambda runs: [merge(runs)[0]] if runs else []).flatten()
        sizes, first_keys, digests = zip(*blocks.map(_describe).collect(), strict=True)
        if sum(sizes) > MOST_IDS:
            raise InputError(f"found {sum(sizes):,} ids on one side; the limit is {MOST_IDS:,}")
        id_type = id_type or ("string" if first_keys[0] < 0 else "int64")
        digest = zlib.crc32(np.array(digests).data)
        return cls(blocks, np.cumsum([0, *sizes]), np.array(first_keys), id_type, digest)

    @classmethod
    def union(cls, members: Sequence[tuple["Axis", Blocks]]) -> "Axis":
        """An axis for the ids of several, given their counts: the first itself, if it serves."""
        runs = [axis.blocks.map(lambda *pair: pair, counts) for axis, counts in members]
        first = members[0][0]
        types = {axis.id_type for axis, _ in members}
        joint = cls.build(sum(runs[1:], runs[0]), first.id_type if len(types) == 1 else None)
        if len(joint) == len(first):
            similar = len(joint.blocks) <= 2 * len(first.blocks)
            return first if similar else replace(joint, id_type=first.id_type)
        return replace(joint, id_type=first.id_type) if "string" in first.id_type else joint

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def keys(self) -> Blocks:
        return self.blocks.pick(0)

    @property
    def heights(self) -> Blocks:
        return Blocks.of(np.diff(self.starts).tolist())

    @property
    def firsts(self) -> Blocks:
        """The position of each block's first id."""
        return Blocks.of(self.starts[:-1].tolist())

    @property
    def tallest(self) -> int:
        return int(np.diff(self.starts).max())

    def filled(self, width: int, value: float) -> Blocks:
        """A float32 row for each id, with one value throughout."""
        return self.heights.map(_filled, width, value)

    def whole(self, blocks: Blocks) -> Whole:
        """All of `blocks`, which have a row for each id, as an argument for `Blocks.map`."""
        return Whole(blocks, self.starts)

    def finder(self) -> Each:
        """An argument that gives a function from ascending keys to positions, -1 if absent."""
        return Each(self.keys, then=partial(_finder, self.first_keys, self.starts))

    def labeller(self) -> Each:
        """An argument that gives a function from positions to the user's ids."""
        return Each(self.blocks, then=partial(_labeller, self.id_type, self.starts))

    def positions_in(self, other: "Axis") -> Blocks:
        return self.keys.map(lambda keys, find: find(keys), other.finder())

    def held(self) -> "Axis":
        """The same axis, quick to read again and again."""
        size = 40 if self.first_keys[0] < 0 else 8
        return replace(self, blocks=self.blocks.hold(size * len(self)))

    def to_index(self, name: str) -> Any:
        """All ids in order, as a pandas Index."""
        import pandas as pd

        labels = pa.chunked_array([ids.labels(self.id_type) for ids in self.blocks])
        return pd.Index(labels.to_pandas(), name=name)

    def write(self, part: tuple[str, str]) -> dict[str, Any]:
        self.blocks.map(Ids.to_arrays).write(part)
        return {
            "starts": self.starts.tolist(),
            "first_keys": self.first_keys.tolist(),
            "id_type": self.id_type,
            "digest": self.digest,
        }

    @classmethod
    def read(cls, part: tuple[str, str], saved: dict[str, Any]) -> "Axis":
        starts, first_keys = np.array(saved["starts"]), np.array(saved["first_keys"])
        names = Blocks.of(
            [["keys", "offsets", "text"] if key < 0 else ["keys"] for key in first_keys]
        )
        blocks = Blocks.read(part, len(names), names).map(Ids.from_arrays)
        return cls(blocks, starts, first_keys, saved["id_type"], saved["digest"])


def _filled(height: int, width: int, value: float) -> np.ndarray:
    return np.full((height, width), value, np.float32)


def _sample(run: Counted) -> np.ndarray:
    return run[0].keys[SAMPLE_STEP // 2 :: SAMPLE_STEP].copy()


def _spans(cuts: np.ndarray, size: int) -> Iterator[tuple[int, np.ndarray]]:
    for number, (first, stop) in enumerate(pairwise([0, *cuts.tolist(), size])):
        if first < stop:
            yield number, np.arange(first, stop)


def _cut_by_key(run: Counted, splitters: np.ndarray) -> Iterator[tuple[int, Counted]]:
    ids, counts = run
    for part, span in _spans(np.searchsorted(ids.keys, splitters), len(counts)):
        yield part, (ids.take(span), counts[span])


def _merge(runs: list[Counted]) -> Counted | None:
    if not runs:
        return None
    ids, places = merge([ids for ids, _ in runs])
    return ids, np.bincount(places, np.concatenate([counts for _, counts in runs]))


def _weights(part: Counted | None) -> np.ndarray:
    return part[1] + ROW_WEIGHT if part else np.zeros(0)


def _cut_by_weight(part: Counted | None, before: float, scale: float) -> Iterator[tuple[int, Ids]]:
    if part:
        weights = _weights(part)
        blocks = ((before + np.cumsum(weights) - weights / 2) * scale).astype(np.int64)
        for _, span in _spans(np.flatnonzero(np.diff(blocks)) + 1, len(blocks)):
            yield int(blocks[span[0]]), part[0].take(span)


def _describe(ids: Ids) -> tuple[int, int, int]:
    return len(ids.keys), int(ids.keys[0]), zlib.crc32(ids.keys.data)


def _finder(first_keys: np.ndarray, starts: np.ndarray, block: Callable[[int], np.ndarray]) -> Any:
    def find(keys: np.ndarray) -> np.ndarray:
        positions = np.full(len(keys), -1, np.int32)
        for number, span in _spans(np.searchsorted(keys, first_keys[1:]), len(keys)):
            known, wanted = block(number), keys[span]
            places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
            positions[span] = np.where(known[places] == wanted, places + starts[number], -1)
        return positions

    return find


def _labeller(id_type: str, starts: np.ndarray, block: Callable[[int], Ids]) -> Any:
    def label(positions: np.ndarray) -> pa.Array:
        wanted, places = np.unique(positions, return_inverse=True)
        labels = [
            block(number).take(wanted[span] - starts[number]).labels(id_type)
            for number, span in _spans(np.searchsorted(wanted, starts[1:-1]), len(wanted))
        ]
        labels = labels or [pa.nulls(0, pa.type_for_alias(id_type))]
        return pa.concat_arrays(labels).take(from_numpy(places))

    return label
