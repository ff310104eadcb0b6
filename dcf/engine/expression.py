"""What a task evaluates: a tree of per-block functions, and the values that all blocks share."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from dcf.engine.scratch import Folder, Spilled

Memo = dict[Any, Any]
Mapper = Callable[[Callable[[int], Any], Iterable[int]], Iterable[Any]]


class Node:
    """Something that can be a task's argument without being a constant."""

    # What must be prepared before this node is evaluated, dependencies first.
    shared: tuple["Shared", ...] = ()
    # The scratch folders that this node reads, or may read again after a worker is lost.
    folders: frozenset[Folder] = frozenset()

    def _depend_on(self, arguments: Iterable[Any]) -> None:
        for node in arguments:
            if isinstance(node, Node):
                if needed := node.to_prepare():
                    self.shared = tuple(dict.fromkeys(self.shared + needed))
                if node.folders:
                    self.folders |= node.folders

    def to_prepare(self) -> tuple["Shared", ...]:
        return self.shared

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "folders"}

    def block(self, index: int, memo: Memo) -> Any:
        """This node's value for one block. `memo` makes common subexpressions cost once."""
        return memo[self]

    def restrict(self, indices: range, copies: Memo) -> "Node":
        """A copy that holds only what `indices` need, to send to a worker."""
        return self


class Shared(Node):
    """A value that is prepared once per task and given to each of its blocks."""

    def __init__(self, *sources: Node) -> None:
        self._depend_on(sources)

    def to_prepare(self) -> tuple["Shared", ...]:
        return *self.shared, self  # not stored: a cycle would keep old factors until a collection

    def prepare(self, memo: Memo, mapper: Mapper) -> Any:
        raise NotImplementedError


class Bundle(tuple[Any, ...]):
    """The pieces that a shuffle sent to one block."""


def resolve(item: Any) -> Any:
    if type(item) is Bundle:
        return [resolve(piece) for piece in item]
    return item.load() if type(item) is Spilled else item


class Items(Node):
    """Blocks that the client holds, as values or as pointers to spilled ones."""

    def __init__(self, items: Any, folders: Iterable[Folder]) -> None:
        self.items = items
        self.folders = frozenset(folders)

    def block(self, index: int, memo: Memo) -> Any:
        if self not in memo:
            memo[self] = resolve(self.items[index])
        return memo[self]

    def restrict(self, indices: range, copies: Memo) -> Node:
        if self not in copies:
            copies[self] = Items({index: self.items[index] for index in indices}, self.folders)
        return copies[self]


class Draining(Items):
    def block(self, index: int, memo: Memo) -> Any:
        value = super().block(index, memo)
        self.items[index] = None
        return value


class Remote(Node):
    """Blocks that workers hold. A future gives a run of blocks, and is a list inside a task."""

    def __init__(self, runs: list[tuple[range, Any]], folders: frozenset[Folder]) -> None:
        self.runs = runs
        self.folders = folders

    def block(self, index: int, memo: Memo) -> Any:
        return next(values[index - run.start] for run, values in self.runs if index in run)

    def restrict(self, indices: range, copies: Memo) -> Node:
        runs = [
            (run, future)
            for run, future in self.runs
            if run.start < indices.stop and indices.start < run.stop
        ]
        return Remote(runs, self.folders)


class Call(Node):
    """A function applied to each block of its arguments."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.function = function
        self.arguments = arguments
        self._depend_on(arguments)

    def block(self, index: int, memo: Memo) -> Any:
        if self not in memo:
            memo[self] = self.function(
                *[a.block(index, memo) if isinstance(a, Node) else a for a in self.arguments]
            )
        return memo[self]

    def restrict(self, indices: range, copies: Memo) -> Node:
        if self not in copies:
            arguments = [
                a.restrict(indices, copies) if isinstance(a, Node) else a for a in self.arguments
            ]
            copies[self] = Call(self.function, arguments)
        return copies[self]


def evaluate(node: Node, indices: Iterable[int], mapper: Mapper = map) -> list[Any]:
    """The values of some blocks. This is all that runs on a thread pool or on a worker."""
    with single_blas_thread():
        memo: Memo = {}
        for shared in node.to_prepare():
            memo[shared] = shared.prepare(memo, mapper)
        return list(mapper(lambda index: node.block(index, dict(memo)), indices))


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """The engine owns the cores. The limit is process-wide, so its last user lifts it."""
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            if (limit := _blas_limits.pop()) is not None:
                limit.restore_original_limits()
