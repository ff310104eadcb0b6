"""Running blocks on a Dask cluster, as one task per worker thread."""

import io
import logging
import os
import pickle
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import cloudpickle
import dask
import numpy as np
from distributed import Client, Future, KilledWorker, LocalCluster, wait
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr

from dcf import __version__
from dcf.engine.expression import Node, Remote
from dcf.engine.scratch import Folder, spill
from dcf.engine.task import run_task
from dcf.errors import ResourceError
from dcf.store.locations import write_text

LOOPBACK = "127.0.0.1"
ROSTER_SECONDS = 2  # how soon a worker that joins gets work
LARGEST_MESSAGE = 4 << 20  # the scheduler would hold a task's arrays for as long as the task
USABLE_SHARE = 0.75  # Dask pauses a worker at 80% of its limit


class _Packer(cloudpickle.Pickler):
    """Pickles an expression apart from its arrays and from its futures, which Dask has to see."""

    def __init__(self, file: io.BytesIO) -> None:
        self.buffers: list[pickle.PickleBuffer] = []
        super().__init__(file, protocol=5, buffer_callback=self.buffers.append)
        self.futures: dict[Future, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is Future:
            return self.futures.setdefault(value, len(self.futures))
        return None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise ResourceError(
            "workers keep dying on one task, most likely for lack of memory; "
            "set --memory to what each really has"
        ) from None
    except Exception as error:
        lost = isinstance(error, CancelledError | CommClosedError)
        if lost or type(error).__name__ == "ClosedClientError":
            raise ResourceError(
                "lost the connection to the scheduler; start it again, "
                "and add --resume to a training run"
            ) from None
        raise


def _release_stranded(dask_scheduler: Any) -> None:
    """Dask honours `allow_other_workers` only while some worker is alive.

    A task that found none waits for its own worker for ever, even after new ones have joined.
    """
    stranded = [task for task in dask_scheduler.unrunnable if task.loose_restrictions]
    moves = {task.key: "processing" for task in stranded if str(task.key).startswith("dcf-")}
    if moves and dask_scheduler.running:
        dask_scheduler.transitions(moves, stimulus_id=f"dcf-stranded-{time.time()}")


class Cluster:
    remote = True

    def __init__(self, client: Client, folders: list[str]) -> None:
        """`folders` are the work directory and other places that every worker must see."""
        self.client = client
        self._folders = folders
        self._checked: set[str] = set()
        self._slots: list[str] = []
        self._listed = 0.0
        if not client.nthreads():
            logging.getLogger("dcf").warning("waiting for a worker to join the cluster")
            client.wait_for_workers(1)
        self._refresh()

    @property
    def processes(self) -> int:
        return len(set(self._slots))

    @property
    def threads(self) -> int:
        return max(map(self._slots.count, self._slots))

    def limited(self, threads: int) -> "Cluster":
        return self  # a worker's threads are its owner's choice

    def resident_bytes(self) -> int:
        return 0  # what workers held for an earlier step has been released by now

    def memory_limit(self) -> int | None:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [worker["memory_limit"] for worker in workers if worker["memory_limit"]]
        return int(min(limits) * USABLE_SHARE) if limits else None

    def _refresh(self) -> None:
        threads = self.client.nthreads()
        if joined := sorted(set(threads) - self._checked):
            self._check(joined)
            self._checked.update(joined)
        self._slots = [w for w in sorted(threads) for _ in range(threads[w])] or self._slots
        self._listed = time.monotonic()

    def _check(self, workers: list[str]) -> None:
        def probe(version: str, markers: list[str]) -> str | None:
            # Nested, so that it is pickled whole and runs where dcf is missing.
            try:
                import dcf.store
            except ImportError as error:
                return f"cannot import dcf ({error}); install the same version there"
            if dcf.__version__ != version:
                return f"runs dcf {dcf.__version__} and the client {version}"
            for marker in markers:
                files, path = dcf.store.filesystem(marker)
                if not files.exists(path):
                    return (
                        f"cannot see {marker.rsplit('/', 2)[0]}; use a shared file system or an "
                        "object store for the data, the output and --work-dir (work_dir=)"
                    )
            return None

        folders = [Folder(url) for url in self._folders]
        markers = [f"{folder.url}/marker" for folder in folders]
        for marker in markers:
            write_text(marker, "")
        answers = self.client.run(probe, __version__, markers, workers=workers, on_error="return")
        faults = [
            f"worker {worker} {answer}"
            for worker, answer in answers.items()
            if answer and not isinstance(answer, CommClosedError)  # it left again
        ]
        if faults:
            raise ResourceError("\n".join(faults))

    def persist(self, node: Node, count: int) -> Remote:
        with _explained():
            if time.monotonic() - self._listed > ROSTER_SECONDS:
                self._refresh()
            groups = min(count, len(self._slots))
            edges = [count * group // groups for group in range(groups + 1)]
            runs = [range(first, stop) for first, stop in pairwise(edges)]
            # The same blocks go to the same worker each time, where their inputs already are.
            workers = [self._slots[g * len(self._slots) // groups] for g in range(groups)]
            folders = set(node.folders)
            tasks = zip(runs, workers, strict=True)
            futures = [(run, self._submit(node, run, worker, folders)) for run, worker in tasks]
        return Remote(futures, frozenset(folders))

    def _submit(self, node: Node, run: range, worker: str, folders: set[Folder]) -> Future:
        """Large arrays of this process go by a work file, whose folder is added to `folders`."""
        file = io.BytesIO()
        packer = _Packer(file)
        packer.dump((node.restrict(run, {}), run))
        arrays: Any = [np.asarray(buffer.raw()) for buffer in packer.buffers]
        if sum(map(len, arrays)) > LARGEST_MESSAGE:
            folders.add(folder := Folder(self._folders[0]))
            ((_, arrays),) = spill([(None, arrays)], folder.url)
        return self.client.submit(
            run_task,
            pickle.dumps((file.getvalue(), arrays)),
            *packer.futures,
            key=f"dcf-{uuid.uuid4().hex}",
            workers=[worker],
            allow_other_workers=True,
        )

    def fetch(self, node: Any) -> list[Any]:
        futures = [future for _, future in node.runs]
        with _explained():
            while not self._finished(futures):
                self.client.run_on_scheduler(_release_stranded)
            runs = self.client.gather(futures)
        return [value for values in runs for value in values]

    def _finished(self, futures: list[Future]) -> bool:
        try:
            with self.client.as_current():
                wait(futures, timeout=ROSTER_SECONDS)
        except TimeoutError:
            return False
        return True

    def gather(self, node: Node, count: int) -> list[Any]:
        return self.fetch(self.persist(node, count)) if count else []

    def compute_delayed(self, tasks: list[Any]) -> Any:
        with _explained():
            return self.client.compute(tasks, sync=True)


@contextmanager
def local_cluster(workers: int, threads: int) -> Iterator[Client]:
    """Worker processes on this machine, with every port on loopback."""
    environment = dict(os.environ)
    settings = {
        # Dask's default trims the heap after each free, which makes every large array slow.
        "distributed.nanny.pre-spawn-environ": {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1},
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.work-stealing": False,
    }
    logger = logging.getLogger("distributed")
    level = logger.level
    try:
        with (
            dask.config.set(settings),
            LocalCluster(
                n_workers=workers,
                threads_per_worker=threads,
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,  # the plan holds the budget; Dask would pause on mapped files
                # Ctrl-C reaches the whole process group, and it is the client's to handle.
                preload="import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)",
                silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client
    finally:
        logger.setLevel(level)
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONHASHSEED"):
            os.environ.pop(name, None)  # the nannies set these in this process
            if name in environment:
                os.environ[name] = environment[name]


@contextmanager
def connection(address: str) -> Iterator[Client]:
    """A client of a running scheduler. TLS comes from Dask's configuration."""
    if address.endswith(".json") and not os.path.exists(address):
        logging.getLogger("dcf").warning(f"waiting for a scheduler to write {address}")
    try:
        where = {"scheduler_file": address} if address.endswith(".json") else {"address": address}
        client = Client(**where, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ResourceError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    # Dask logs a traceback for each call that finds the scheduler gone, and dcf says that itself.
    with silence_logging_cmgr(logging.CRITICAL), client:
        yield client
