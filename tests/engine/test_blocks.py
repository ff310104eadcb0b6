import gc
import logging
import os
import weakref

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import dcf
from dcf import progress
from dcf.engine import Blocks, Stripe, Total, Whole, plan
from dcf.solvers import loop


@pytest.fixture(params=["threads", "cluster", "disk"])
def anywhere(request, tmp_path, out_of_core):
    scheduler = request.getfixturevalue("client") if request.param == "cluster" else None
    if request.param == "disk":
        out_of_core()
    with dcf.runtime(scheduler=scheduler, work_dir=tmp_path), plan("a test", state=1, task=1):
        yield


def test_map_total_shuffle_and_flatten(anywhere, tmp_path):
    blocks = Blocks.of([np.arange(3) + 10 * n for n in range(5)]).map(np.multiply, 2).persist()
    total = Total(blocks.map(np.sum))
    assert total.start()() == 630
    assert blocks.map(np.subtract, total).collect()[4].tolist() == [-550, -548, -546]
    by_parity = blocks.map(lambda block: [(x // 2 % 2, x) for x in block.tolist()]).shuffle(3)
    assert list(by_parity)[1:] == [[2, 22, 42, 62, 82], []]
    assert len(blocks.map(list).flatten()) == 15
    del blocks, total, by_parity
    gc.collect()
    assert not list(tmp_path.iterdir())


@given(
    counts=st.lists(st.integers(0, 9), min_size=1, max_size=8),
    capacity=st.integers(1, 12),
    whole_rows=st.booleans(),
)
def test_tiles_give_each_entry_its_row_once_and_in_order(counts, capacity, whole_rows):
    offsets, rows = np.cumsum([0, *counts]), np.arange(20, dtype=np.float32)[:, None]
    columns = np.random.default_rng(0).integers(0, 20, offsets[-1]).astype(np.uint32)
    whole = Whole(Blocks.of(np.split(rows, [7, 8])), np.array([0, 7, 8, 20]))
    whole.limit = 4 * capacity

    def walk(stripe, table):
        found, visits = [[] for _ in counts], np.zeros(len(counts))
        for span, tile, gathered in table.tiles(stripe, whole_rows):
            assert len(gathered) <= (max(capacity, *counts) if whole_rows else capacity)
            visits[span] += 1
            for row, column in zip(tile.rows(), tile.columns, strict=True):
                found[span.start + row].append(gathered[column, 0])
        assert (visits == 1).all() or not whole_rows
        return found

    (found,) = Blocks.of([Stripe(offsets, columns, columns)]).map(walk, whole).collect()
    assert found == [part.tolist() for part in np.split(columns, offsets[1:-1])]


def test_old_blocks_are_freed_without_a_garbage_collection():
    blocks = Blocks.of([1]).map(np.ones).persist()
    alive = weakref.ref(next(iter(blocks)))
    gc.disable()
    try:
        blocks = blocks.map(lambda *_: 0, Whole(blocks, np.array([0, 1])), Total(blocks)).persist()
        assert alive() is None
    finally:
        gc.enable()


def test_a_job_that_cannot_fit_is_refused_with_a_size_that_works(frame):
    with (
        pytest.raises(dcf.ResourceError, match="needs --memory") as refusal,
        dcf.runtime(memory="100MB"),
    ):
        dcf.Ratings.read(frame)
    with dcf.runtime(memory=str(refusal.value).split()[3]):
        assert len(dcf.Ratings.read(frame)) == len(frame)


def test_a_long_run_keeps_tasks_and_disk_flat(frame, client, block_size, tmp_path, monkeypatch):
    block_size(5000)
    monkeypatch.setattr(loop, "HISTORY_SWEEPS", 10)
    sizes = []

    def watch(step):
        if step["stage"] == "train":
            sizes.append((len(client.cluster.scheduler.tasks), len(os.listdir(tmp_path))))

    with dcf.runtime(scheduler=client, work_dir=tmp_path), progress.listening(watch):
        dcf.GWNMF(l2=5, solver="mu", max_iter=100, tol=0).fit(frame)
    assert (np.max(sizes[70:], axis=0) <= 1.3 * np.max(sizes[10:40], axis=0)).all()


def test_tasks_get_one_blas_thread_and_the_users_settings_come_back(frame):
    def blas_threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}

    def settings():
        loggers = [logging.getLogger(name) for name in ("", "dcf", "distributed")]
        levels = [(logger.level, list(logger.handlers)) for logger in loggers]
        return dict(os.environ), dask.config.get("scheduler", None), levels, blas_threads()

    import distributed  # noqa: F401  (its import sets up its own logger)

    with threadpool_limits(2):
        before = settings()
        assert Blocks.of([0, 1]).map(blas_threads).collect() == [{1}, {1}]
        with dcf.runtime(workers=1):
            dcf.Bias().fit(frame)
        assert settings() == before
