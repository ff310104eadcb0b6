"""Running many fits: small ones side by side, each whole in one task, and large ones in turn."""

import contextvars
import io
import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle

from dcf import progress
from dcf.data import Ratings
from dcf.engine import Blocks, Engine, current, inline
from dcf.engine.planning import PROCESS_BYTES, SLACK_BYTES, SMALLEST_TABLE
from dcf.engine.scratch import Folder, Spilled, spill
from dcf.errors import InputError
from dcf.experiments.journal import Journal, plain
from dcf.graphs import Graph
from dcf.models import Model

# Up to here a sweep is too short to share out well, and whole fits are the better tasks.
SMALL_RATINGS = 3_000_000
ENTRY_BYTES = 160  # for each rating or link: the split, its aligned copy and the sorting between
STATE_COPIES = 14  # twice what a fit plans for at most, since graphs may add ids

Result = dict[str, Any]


class Fit(NamedTuple):
    label: dict[str, Any]  # JSON that tells this fit from the others of its run
    model: Model
    train: Ratings
    measure: Callable[[Any], dict[str, Any]]  # from the trained model to its scores
    user_graph: Sequence[Graph] = ()
    item_graph: Sequence[Graph] = ()


def run(fits: Iterable[Fit], count: int, ratings: int, journal: Journal) -> list[Result]:
    """Each fit's label with its `scores`, or with an `error` if the model refused its settings.

    Args:
        fits: `count` of them, drawn only as they are needed, so that few splits exist at a time.
        ratings: how many the data set has.
    """
    engine, is_small = current(), ratings <= SMALL_RATINGS
    results: dict[int, Result] = {}
    running: dict[Future[Result], tuple[int, Fit, int]] = {}
    lanes = _Lanes(engine)
    with progress.stage("fit", count) as advance, _without_repeats(), lanes:

        def record(number: int, fit: Fit, result: Result) -> None:
            if "error" not in result:
                journal.add(fit.label, result)
            results[number] = result
            advance()

        def make_room(width: int) -> None:
            """Wait until one more fit would suit both `width` and each fit that is under way."""
            while running and len(running) >= min(width, *(w for *_, w in running.values())):
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    record(*running.pop(future)[:2], future.result())

        # Small data is split in this thread, because the workers are busy with whole fits.
        with inline(engine.memory, engine.work_dir) if is_small else nullcontext():
            for number, fit in enumerate(fits):
                if saved := journal.get(fit.label):
                    results[number] = saved
                    advance()
                    continue
                width, memory = lanes.room_for(fit) if is_small and count > 1 else (0, 0)
                make_room(width)
                if width:
                    running[lanes.start(fit, memory)] = number, fit, width
                else:
                    record(number, fit, lanes.alone(fit))
        make_room(0)
    return [results[number] for number in range(len(results))]


@contextmanager
def _without_repeats() -> Iterator[None]:
    """Every fit has the same to say about its data, and once is enough."""
    logger, said = logging.getLogger("dcf"), set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def _train(fit: Fit) -> Result:
    began = time.monotonic()
    try:
        model = replace(fit.model)
        model.fit(fit.train, user_graph=fit.user_graph, item_graph=fit.item_graph)
        outcome = {"scores": fit.measure(model), "sweeps": len(model.history)}
    except InputError as error:
        outcome = {"error": str(error)}
    return dict(plain({**fit.label, **outcome, "seconds": time.monotonic() - began}))


def _train_inline(fit: Fit, memory: int, work_dir: str, listener: progress.Listener) -> Result:
    began = time.thread_time()
    with inline(memory, work_dir), progress.listening(listener):
        return {**_train(fit), "cpu_seconds": time.thread_time() - began}


def _train_packed(payload: bytes, memory: int, work_dir: str) -> Result:
    return _train_inline(pickle.loads(payload), memory, work_dir, lambda step: None)


class _Lanes:
    """A thread for each thread of the engine. It runs a fit, or waits for a worker to run it."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.executor = engine, engine.executor
        self._outside = contextvars.copy_context()
        self._pool = ThreadPoolExecutor(self.executor.processes * self.executor.threads)
        self._stopped = threading.Event()
        self._files: WeakKeyDictionary[Blocks, tuple[Folder, list[Spilled]]] = WeakKeyDictionary()
        self._used = max(PROCESS_BYTES, self.executor.resident_bytes() + SLACK_BYTES)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: Any) -> None:
        self._stopped.set()
        self._pool.shutdown(wait=not self.executor.remote, cancel_futures=True)

    def room_for(self, fit: Fit) -> tuple[int, int]:
        """How many fits like this may run at once, or 0, and the budget of each."""
        matrix, graphs = fit.train.matrix, (fit.user_graph, fit.item_graph)
        model = fit.model.checked()
        given = {name: value for name, value in model.get_params().items() if value is not None}
        usual = {k: v for k, v in model.defaults(matrix, graphs).items() if k in model.get_params()}
        state, task = replace(model, **usual | given).memory(matrix, graphs)
        links = sum(len(g.matrix) for side in graphs for g in side if g.matrix is not None)
        need = ENTRY_BYTES * (len(matrix) + links) + STATE_COPIES * state + task + SMALLEST_TABLE
        threads = min(self.executor.threads, (self.engine.memory - self._used) // need)
        # A worker's threads cannot be held back, and using one thread of several is no gain.
        if threads < self.executor.threads and (self.executor.remote or threads < 2):
            return 0, 0
        return self.executor.processes * threads, self.engine.memory - (threads - 1) * need

    def alone(self, fit: Fit) -> Result:
        """Run a fit on the whole engine."""

        def train() -> Result:
            with progress.quiet():
                return _train(fit)

        return self._outside.run(train)

    def start(self, fit: Fit, memory: int) -> Future[Result]:
        where = memory, self.engine.work_dir
        if not self.executor.remote:
            return self._pool.submit(_train_inline, fit, *where, self._check_stopped)
        import dask

        file = io.BytesIO()
        _Packer(file, self._spilled).dump(fit)
        task = dask.delayed(_train_packed, pure=False)(file.getvalue(), *where)
        return self._pool.submit(lambda: self.executor.compute_delayed([task])[0])

    def _check_stopped(self, step: Any) -> None:
        if self._stopped.is_set():
            raise KeyboardInterrupt

    def _spilled(self, blocks: Blocks) -> list[Spilled]:
        """Blocks go to the work directory once, however many fits read them."""
        if blocks not in self._files:
            folder = self.engine.new_folder()
            self._files[blocks] = folder, [item for _, item in spill(enumerate(blocks), folder.url)]
        return self._files[blocks][1]


class _Packer(cloudpickle.Pickler):
    """Pickles a fit so that unpickling it reads all its blocks into memory."""

    def __init__(self, file: io.BytesIO, spilled: Callable[[Blocks], list[Spilled]]) -> None:
        super().__init__(file)
        self.spilled = spilled

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Blocks):
            return _loaded, (self.spilled(value),)
        return super().reducer_override(value)


def _loaded(items: list[Spilled]) -> Blocks:
    return Blocks.of([item.load() for item in items])
