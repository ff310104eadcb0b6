"""How a sweep scales with the workers and with the data."""

import logging
import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from dcf import __version__, progress, store
from dcf.data import Ratings
from dcf.engine import current, runtime
from dcf.engine.scratch import Folder
from dcf.engine.threads import core_count
from dcf.errors import InputError
from dcf.experiments.plots import Panel
from dcf.experiments.synthetic import World

logger = logging.getLogger("dcf")

RATINGS_PER_USER, RATINGS_PER_ITEM = 200, 2000
DATA_SHARES = (0.25, 0.5, 1.0)
WARM_SWEEPS = 2


class _Metered:
    """Stands for a client that has only its first workers, and counts what is sent to them."""

    def __init__(self, client: Any, count: int) -> None:
        self.client = client
        self.threads = dict(sorted(client.nthreads().items())[:count])
        if len(self.threads) < count:
            raise InputError(f"the cluster has {len(self.threads)} workers, not {count}")
        self.tasks = self.sent = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.client, name)

    def nthreads(self) -> dict[str, int]:
        return self.threads

    def submit(self, function: Any, payload: bytes, *inputs: Any, **options: Any) -> Any:
        self.tasks += 1
        self.sent += len(payload)
        options.update(allow_other_workers=False)
        return self.client.submit(function, payload, *inputs, **options)

    def ask(self, function: Any, *arguments: Any) -> list[Any]:
        return list(self.client.run(function, *arguments, workers=list(self.threads)).values())

    def counters(self) -> tuple[int, int]:
        """Tasks so far, and the bytes of those and of all that the workers sent."""
        sent = self.ask(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return self.tasks, self.sent + sum(sent)


def _peak_bytes(seconds: float, dask_worker: Any) -> int:
    """The most of the samples, two a second, that Dask took of this worker's resident memory."""
    monitor = dask_worker.monitor
    monitor.update()
    times, sizes = monitor.quantities["time"], monitor.quantities["memory"]
    return int(max(size for at, size in zip(times, sizes, strict=True) if times[-1] - at < seconds))


def _host() -> tuple[str, int]:
    return platform.node(), core_count()


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """Strong, weak and data-size scaling of one model's sweeps.

    Attributes:
        model: with `max_iter` as the number of sweeps to time, and no setting left to a search.
        source: anything that `Ratings.read` takes, or None for `size` generated ratings.
        work_dir: where the ratings of each size are stored meanwhile. Workers must see it.
        threads: of each local worker.
    """

    model: Any
    source: Any
    size: int
    work_dir: str
    scheduler: str | None = None
    threads: int = 1
    memory: str | None = None

    def run(self, counts: Sequence[int] = ()) -> dict[str, Any]:
        """Measure on each number of workers: by default powers of two, up to all there are."""
        counts = sorted(set(counts or self._usual_counts()))
        most = counts[-1]
        series = {
            "strong": [(count, 1.0) for count in counts],
            "weak": [(count, count / most) for count in counts],
            "data": [(most, share) for share in DATA_SHARES],
        }
        points = sorted({point for listed in series.values() for point in listed})
        folder = Folder(self.work_dir)
        try:
            with self._on(most), progress.quiet():
                for share in sorted({share for _, share in points}):
                    self._ratings(share, folder.url).save(f"{folder.url}/{share}.zarr")
            measured = {(n, s): self._measure(n, f"{folder.url}/{s}.zarr") for n, s in points}
        finally:
            folder.delete()
        return {
            "kind": "benchmark",
            "benchmark": "scaling",
            "dcf": __version__,
            "model": repr(self.model),
            "data": "generated" if self.source is None else "given",
            "rows": [
                {
                    "scaling": name,
                    **measured[at],
                    "efficiency": _ratio(measured[at], measured[first]),
                }
                for name, (first, *others) in series.items()
                for at in (first, *others)
            ],
        }

    def _usual_counts(self) -> list[int]:
        most = max(core_count() // self.threads, 1)
        if self.scheduler:
            with runtime(scheduler=self.scheduler, work_dir=self.work_dir) as engine:
                most = engine.executor.processes
        return [*(1 << power for power in range(most.bit_length())), most]

    @contextmanager
    def _on(self, count: int) -> Iterator[_Metered]:
        from dcf.engine.cluster import connection, local_cluster

        start = connection(self.scheduler) if self.scheduler else local_cluster(count, self.threads)
        with start as client:
            metered = _Metered(client, count)
            with runtime(scheduler=metered, memory=self.memory, work_dir=self.work_dir):
                yield metered

    def _ratings(self, share: float, folder: str) -> Ratings:
        if self.source is not None:
            ratings = Ratings.read(self.source)
            return ratings if share == 1 else ratings.split(1 - share)[0]
        count = max(round(self.size * share), 1)
        world = World(-(-count // RATINGS_PER_USER), -(-count // RATINGS_PER_ITEM))
        world.write("ratings", count, f"{folder}/{share}")
        ratings = Ratings.read(f"{folder}/{share}")
        store.remove(f"{folder}/{share}")
        return ratings

    def _measure(self, count: int, url: str) -> dict[str, Any]:
        """Two fits that differ by the timed sweeps, so that loading cancels out of the counts."""
        ratings, sweeps, spilled = Ratings.read(url), self.model.max_iter, []
        logger.info(f"{len(ratings):,} ratings on {count} worker{'s' * (count > 1)}")
        with (
            self._on(count) as cluster,
            progress.listening(lambda step: spilled.append(current().spills)),
        ):
            began, readings = time.monotonic(), [cluster.counters()]
            for total in (WARM_SWEEPS, WARM_SWEEPS + sweeps):
                history = replace(self.model, max_iter=total, tol=0).fit(ratings).history
                readings.append(cluster.counters())
            peak = max(cluster.ask(_peak_bytes, time.monotonic() - began))
            cores = sum(dict(cluster.ask(_host)).values())
        tasks, moved = ((c - b - (b - a)) / sweeps for a, b, c in zip(*readings, strict=True))
        ends = [row["seconds"] for row in history]
        seconds = median(ends[n] - ends[n - 1] for n in range(WARM_SWEEPS, len(ends)))
        return {
            "workers": count,
            "threads": sum(cluster.threads.values()),
            "cores": cores,
            "ratings": len(ratings),
            "users": ratings.shape[0],
            "items": ratings.shape[1],
            "sweep_seconds": seconds,
            "ratings_per_second": len(ratings) / seconds,
            "peak_bytes": peak,
            "tasks_per_sweep": tasks,
            "bytes_per_sweep": round(moved),
            "on_disk": spilled[-1],
        }


def _ratio(row: dict[str, Any], first: dict[str, Any]) -> float:
    """Ratings per second and thread, against those of the first row of a series."""
    mine, theirs = (each["ratings_per_second"] / each["threads"] for each in (row, first))
    return float(mine / theirs)


def panels(result: dict[str, Any]) -> list[Panel]:
    """The three series, each beside what perfect scaling would give."""
    made = []
    for name in ("strong", "weak", "data"):
        rows = [row for row in result["rows"] if row["scaling"] == name]
        x = [row["ratings"] / 1e6 if name == "data" else row["workers"] for row in rows]
        rates = [row["ratings_per_second"] / 1e6 for row in rows]
        ideal = [rate / row["efficiency"] for rate, row in zip(rates, rows, strict=True)]
        label = "million ratings" if name == "data" else "workers"
        lines = {"measured": (x, rates), "ideal": (x, ideal)}
        made.append(Panel(label, "million ratings a second", lines, title=f"{name} scaling"))
    return made
