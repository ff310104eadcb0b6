"""Sequences of blocks, and the operations on them that everything else is written in."""

import copy
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from dcf import store
from dcf.engine.expression import (
    Bundle,
    Call,
    Draining,
    Items,
    Mapper,
    Memo,
    Node,
    Remote,
    Shared,
    evaluate,
    resolve,
)
from dcf.engine.planning import current
from dcf.engine.scratch import Folder, spill
from dcf.store.locations import is_local


class Blocks:
    """A lazy sequence of values, one for each block of rows.

    `map` only records a step. Steps are fused into one task per worker thread and run when the
    result is persisted, summed or collected.
    """

    def __init__(self, node: Node, count: int) -> None:
        self.node = node
        self.count = count

    @classmethod
    def of(cls, items: Sequence[Any], folders: Iterable[Folder] = ()) -> "Blocks":
        return cls(Items(items, folders), len(items))

    @classmethod
    def read(cls, part: tuple[str, str], count: int, names: "Sequence[str] | Blocks") -> "Blocks":
        """The arrays called `names` of each block that `write` saved."""
        return cls.of(range(count)).map(_read, part, names)

    @classmethod
    def from_delayed(cls, generators: Sequence[Any]) -> "Blocks":
        """Flatten Dask delayed objects that give iterables, without collecting their values."""
        import dask

        folder = current().new_folder()
        tasks = [dask.delayed(_spill_all)(generator, folder.url) for generator in generators]
        spilled = current().executor.compute_delayed(tasks)
        return cls.of([item for pairs in spilled for _, item in pairs], [folder])

    def __len__(self) -> int:
        return self.count

    def __add__(self, other: "Blocks") -> "Blocks":
        """One sequence after the other."""
        first, second = self._items(), other._items()
        return Blocks.of([*first.items, *second.items], first.folders | second.folders)

    def __iter__(self) -> Iterator[Any]:
        """Bring the blocks to this process one at a time."""
        node = self._items()
        return (resolve(node.items[index]) for index in range(self.count))

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Blocks":
        """Call `function(block, *arguments)` on each block. It must not change its arguments.

        An argument that is `Blocks` gives its block of the same number; a `Whole` gives a `Table`;
        a `Total` gives its sum.
        """
        nodes = [a.node if isinstance(a, Blocks) else a for a in arguments]
        return Blocks(Call(function, [self.node, *nodes]), self.count)

    def pick(self, index: int | str) -> "Blocks":
        return self.map(operator.getitem, index)

    def collect(self) -> list[Any]:
        """All blocks, in this process. For small values."""
        return current().executor.gather(self.node, self.count)

    def sum(self) -> Any:
        """The blocks added in order, tuples element by element."""
        return add_up(self.collect())

    def persist(self) -> "Blocks":
        """Compute now, and keep the values in memory or on disk as the plan says."""
        engine = current()
        if engine.spills:
            return self.keep()
        return Blocks(engine.executor.persist(self.node, self.count), self.count)

    def persist_pairs(self) -> tuple["Blocks", "Blocks"]:
        """Persist blocks that are (large, small) pairs, and give each half apart."""
        engine = current()
        if engine.spills:
            folder = engine.new_folder()
            small, large = zip(*self.map(_spill_first, folder.url).collect(), strict=True)
            return Blocks.of(large, [folder]), Blocks.of(small)
        pairs = self.persist()
        return pairs.pick(0), pairs.pick(1)

    def keep(self) -> "Blocks":
        """Persist with no history, where the values outlive every worker."""
        if isinstance(self.node, Items):
            return self
        return self.map(_alone).flatten()

    def hold(self, nbytes: int, stored: bool = False) -> "Blocks":
        """Make blocks quick to read again and again: in memory, if the plan has room.

        Otherwise they are mapped from raw work files, which is far quicker than decoding. But if
        those would cross a network, `stored` blocks are better read again from their store.
        """
        engine, blocks = current(), self
        if isinstance(self.node, Items) and not self.node.folders:  # values in this process
            if not engine.executor.remote:
                return self
            folder = engine.new_folder()  # they go to the workers by file, not by the scheduler
            blocks = Blocks.of([item for _, item in _spill_all(self, folder.url)], [folder])
        if engine.reserve(nbytes):
            # A copy lets go of the mapped file and its descriptor.
            loaded = blocks.map(copy.deepcopy) if isinstance(blocks.node, Items) else blocks
            return Blocks(engine.executor.persist(loaded.node, self.count), self.count)
        if stored and not is_local(engine.work_dir):
            return blocks
        with engine.spilling():
            return blocks.keep()

    def once(self) -> "Blocks":
        """Take over kept blocks for one last pass, in which each is let go as it is read."""
        node = self._items()
        items, node.items = dict(enumerate(node.items)), []
        folders, node.folders = node.folders, frozenset()
        return Blocks(Draining(items, folders), self.count)

    def flatten(self) -> "Blocks":
        """Keep each value that each block yields as a block of its own."""
        pieces, folders = self.map(enumerate)._scatter()
        return Blocks.of([piece for _, piece in pieces], folders)

    def shuffle(self, count: int) -> "Blocks":
        """Regroup the (destination, value) pairs that each block yields into lists, in order."""
        pieces, folders = self._scatter()
        bundles = defaultdict(list)
        for destination, piece in pieces:
            bundles[destination].append(piece)
        return Blocks.of([Bundle(bundles[index]) for index in range(count)], folders)

    def write(self, part: tuple[str, str]) -> list[str]:
        """Save blocks that are mappings from names to arrays, and return those names."""
        store.write_group("/".join(part), {})
        return list(self.map(_write, part, Blocks.of(range(self.count))).collect()[0])

    def to_delayed(self) -> list[Any]:
        """A `dask.delayed` object for each block."""
        import dask

        return [
            dask.delayed(_OneBlock(self.node.restrict(range(i, i + 1), {}), i), pure=False)()
            for i in range(self.count)
        ]

    def _items(self) -> Items:
        node = self.keep().node
        assert isinstance(node, Items)
        return node

    def _scatter(self) -> tuple[list[tuple[int, Any]], list[Folder]]:
        engine = current()
        if engine.spills or engine.executor.remote:
            folders = [engine.new_folder()]
            lists = self.map(spill, folders[0].url).collect()
        else:
            folders, lists = [], self.map(list).collect()
        return [pair for pairs in lists for pair in pairs], folders


class Total(Shared):
    """The sum of the blocks of one or more sequences, taken inside the task that needs it."""

    def __init__(self, *terms: Blocks, then: Callable[[Any], Any] | None = None) -> None:
        if current().spills:  # otherwise every task would read every block again
            terms = tuple(Blocks.of(blocks.collect()) for blocks in terms)
        super().__init__(*(blocks.node for blocks in terms))
        self.terms = terms
        self.then = then

    def prepare(self, memo: Memo, mapper: Mapper) -> Any:
        parts = [(blocks.node, index) for blocks in self.terms for index in range(blocks.count)]
        total = add_up(
            mapper(lambda n: parts[n][0].block(parts[n][1], dict(memo)), range(len(parts)))
        )
        return self.then(total) if self.then else total

    def start(self) -> Callable[[], Any]:
        """Begin to compute the sum. Calling the result waits for it."""
        node = current().executor.persist(self, 1)
        if isinstance(node, Remote):
            executor = current().executor
            return lambda: executor.fetch(node)[0]
        return lambda: node.block(0, {})


def add_up(values: Iterable[Any]) -> Any:
    def add(left: Any, right: Any) -> Any:
        return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right

    return reduce(add, values)


class _OneBlock:
    def __init__(self, node: Node, index: int) -> None:
        self.node, self.index = node, index

    def __call__(self) -> Any:
        return evaluate(self.node, [self.index])[0]


def _alone(value: Any) -> list[Any]:
    return [value]


def _spill_all(values: Iterable[Any], folder: str) -> Any:
    return spill(enumerate(values), folder)


def _spill_first(pair: tuple[Any, Any], folder: str) -> Any:
    return spill([(pair[1], pair[0])], folder)[0]


def _read(index: int, part: tuple[str, str], names: Sequence[str]) -> list[np.ndarray]:
    return store.read_arrays(part[0], f"{part[1]}/{index}", names)


def _write(arrays: dict[str, np.ndarray], part: tuple[str, str], index: int) -> list[str]:
    store.write_arrays(part[0], f"{part[1]}/{index}", arrays)
    return list(arrays)
