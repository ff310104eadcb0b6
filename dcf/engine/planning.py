"""Where work runs, and how it is planned to fit the memory budget."""

import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from dcf.engine.expression import single_blas_thread
from dcf.engine.scratch import Folder
from dcf.engine.threads import Threads, core_count, machine_memory
from dcf.errors import InputError, ResourceError
from dcf.store import Location, locate

MB = 10**6
# Python, the libraries, compiled kernels and the allocator's slack, before any data.
PROCESS_BYTES = 350 * MB
SLACK_BYTES = 80 * MB  # on top of what a process holds already, if that is more
# Below this a task would walk the factors' blocks too many times to be of use.
SMALLEST_TABLE = 32 * MB


@dataclass
class Engine:
    executor: Any
    memory: int  # peak resident bytes of each process
    work_dir: str
    spills: bool = False  # whether persisted blocks go to disk
    table_bytes: int = sys.maxsize  # the most that a task may gather of an opposite factor
    room: int = sys.maxsize  # bytes of each process that nothing has claimed

    def new_folder(self) -> Folder:
        return Folder(self.work_dir)

    def reserve(self, nbytes: int) -> bool:
        """Claim memory for blocks that are spread over all processes, if there is any left."""
        share = nbytes // self.executor.processes
        if share > self.room:
            return False
        self.room -= share
        return True

    def spilling(self) -> Any:
        return _using(replace(self, spills=True))


_active: ContextVar[Engine | None] = ContextVar("dcf_engine", default=None)
_of_client: "weakref.WeakKeyDictionary[Any, Engine]" = weakref.WeakKeyDictionary()


@contextmanager
def _using(engine: Engine) -> Iterator[Engine]:
    token = _active.set(engine)
    try:
        yield engine
    finally:
        _active.reset(token)


def _active_client() -> Any:
    """The user's Dask client, if there is one and this is not already one of its tasks."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None


def _on_cluster(client: Any, memory: int | None, work_dir: str, shared: list[str]) -> Engine:
    from dcf.engine.cluster import Cluster

    cluster = Cluster(client, [work_dir, *shared])
    memory = memory or cluster.memory_limit() or machine_memory() // cluster.processes
    return Engine(cluster, memory, work_dir)


def current() -> Engine:
    """The engine of the enclosing `runtime`, else of the active Dask client, else threads."""
    if (engine := _active.get()) is not None:
        return engine
    if (client := _active_client()) is None:
        return Engine(Threads(core_count()), machine_memory(), tempfile.gettempdir())
    if client not in _of_client:
        _of_client[client] = _on_cluster(weakref.proxy(client), None, tempfile.gettempdir(), [])
    return _of_client[client]


def parse_size(size: int | str) -> int:
    from dask.utils import parse_bytes

    try:
        return parse_bytes(size)
    except (ValueError, OverflowError):
        raise InputError(f"--memory must be a size such as 4GB, not {size!r}") from None


@contextmanager
def runtime(
    *,
    workers: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    memory: int | str | None = None,
    work_dir: Location | None = None,
    shared: Iterable[str] = (),
) -> Iterator[Engine]:
    """Choose where the dcf calls inside a `with` block run.

    Args:
        workers: start a `LocalCluster` with this many processes.
        threads: threads of each process; by default the cores are shared out.
        scheduler: the address, scheduler file or `Client` of an existing cluster. With neither
            this nor `workers`, the active client is used if there is one, and otherwise threads.
        memory: the peak resident memory of each process, such as "4GB".
        work_dir: a folder or URL for what does not fit. Every worker must see it.
        shared: further folders to check that workers can see.
    """
    if workers is not None and scheduler is not None:
        raise InputError("give --workers or --scheduler, not both")
    for name, count in (("workers", workers), ("threads", threads)):
        if count is not None and count < 1:
            raise InputError(f"--{name} must be at least 1, not {count}")
    budget = None if memory is None else max(parse_size(memory), 1)
    folder = tempfile.gettempdir() if work_dir is None else locate(work_dir)
    with ExitStack() as stack:
        if workers is not None:
            from dcf.engine.cluster import local_cluster

            threads = threads or max(core_count() // workers, 1)
            client = stack.enter_context(local_cluster(workers, threads))
        elif isinstance(scheduler, str):
            from dcf.engine.cluster import connection

            client = stack.enter_context(connection(scheduler))
        else:
            client = scheduler or _active_client()
        if client is None:
            engine = Engine(Threads(threads or core_count()), budget or machine_memory(), folder)
        else:
            engine = _on_cluster(client, budget, folder, list(shared))
        yield stack.enter_context(_using(engine))


def inline(memory: int, work_dir: str) -> Any:
    """Run on the calling thread alone, as a whole fit inside a task must."""
    return _using(Engine(Threads(1), memory, work_dir))


@contextmanager
def plan(job: str, *, state: int, task: int) -> Iterator[Engine]:
    """Fit a job to the budget before it starts, or refuse it.

    Args:
        job: what to call it in the refusal.
        state: bytes that the job would keep in each process. If they do not fit they go to disk.
        task: bytes that one thread needs to work on one block, which must fit.
    """
    engine = current()
    executor = engine.executor
    per_thread = task + SMALLEST_TABLE
    fitting = (engine.memory - PROCESS_BYTES) // per_thread
    if 0 < fitting < executor.threads:
        executor = executor.limited(fitting)
    if fitting < executor.threads:
        needed = PROCESS_BYTES + per_thread * (executor.threads if executor.remote else 1)
        raise ResourceError(
            f"{job} needs --memory {-(-needed // (10 * MB)) * 10}MB or more for each process, "
            f"and the budget is {engine.memory // MB}MB"
        )
    used = max(PROCESS_BYTES, executor.resident_bytes() + SLACK_BYTES)
    room = engine.memory - used - task * executor.threads
    unclaimed = min(room, engine.room)  # an enclosing plan's state may not exist yet
    if state <= unclaimed:
        planned = Engine(executor, engine.memory, engine.work_dir, room=unclaimed - state)
    else:
        # Half, because a tile's rows are gathered while the tile before it is still alive.
        table = max(room // executor.threads // 2, SMALLEST_TABLE // 2)
        planned = Engine(executor, engine.memory, engine.work_dir, True, table, room=0)
    with _using(planned), single_blas_thread():
        yield planned
