"""Running blocks on threads of this process."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import psutil

from dcf.engine.expression import Items, Node, evaluate

MACHINE_SHARE = 0.6


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="dcf")


def core_count() -> int:
    """The cores that this process may use, which in a container are fewer than the machine's."""
    from dask.system import CPU_COUNT

    return CPU_COUNT


def machine_memory() -> int:
    """The share of the machine's or the container's memory that dcf takes by default."""
    total = psutil.virtual_memory().total
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            with open(path) as file:
                total = min(total, int(file.read()))
        except (OSError, ValueError):
            continue
    return int(total * MACHINE_SHARE)


class Threads:
    remote = False
    processes = 1

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def limited(self, threads: int) -> "Threads":
        return Threads(threads)

    def resident_bytes(self) -> int:
        return int(psutil.Process().memory_info().rss)

    def _map(self, function: Any, indices: Any) -> Any:
        if self.threads == 1 or len(indices) == 1:
            return map(function, indices)
        return _pool(self.threads).map(function, indices)

    def gather(self, node: Node, count: int) -> list[Any]:
        return evaluate(node, range(count), self._map)

    def persist(self, node: Node, count: int) -> Node:
        return Items(self.gather(node, count), ())

    def fetch(self, node: Any) -> list[Any]:
        return list(node.items)

    def compute_delayed(self, tasks: list[Any]) -> Any:
        import dask

        return dask.compute(*tasks, scheduler="threads", num_workers=self.threads)
