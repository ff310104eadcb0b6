"""Broken runs end in the same model, after `--resume` if need be, or in a clear error."""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from distributed import Client

import dcf
from dcf import progress

SETTINGS = {"l2": 5, "solver": "mu", "max_iter": 150, "tol": 0}
OPTIONS = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
TRAIN = ["train", "r.zarr", "-o", "m.zarr", "--checkpoint-every=0", *OPTIONS]
LOOPBACK = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]


@pytest.fixture
def expected(frame, tmp_path, block_size):
    block_size(5000)
    ratings = dcf.Ratings.read(frame).save(tmp_path / "r.zarr")
    return dcf.GWNMF(**SETTINGS).fit(ratings).user_factors.compute()


@pytest.fixture
def start(tmp_path):
    """Start Python modules as processes that end with the test."""
    with ExitStack() as stack:

        def run(*arguments, **how):
            how = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **how}
            process = subprocess.Popen([sys.executable, "-m", *arguments], cwd=tmp_path, **how)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def checkpointed(tmp_path):
    record = tmp_path / "m.zarr.work/checkpoint/zarr.json"
    return record.exists() and json.loads(record.read_text())["attributes"]["dcf"]["generation"]


def factors(tmp_path):
    return dcf.load(tmp_path / "m.zarr").user_factors.compute()


def test_workers_die_and_join_and_then_the_scheduler_dies(expected, start, command, tmp_path):
    scheduler = start("dask", "scheduler", "--port=0", "--scheduler-file=s.json", *LOOPBACK)

    def worker():
        return start(
            "dask", "worker", "--scheduler-file=s.json", "--no-nanny", "--nthreads=1", *LOOPBACK
        )

    def upset(step):
        if step["stage"] == "train" and step["done"] == 20:
            doomed.kill()
        if step["stage"] == "train" and step["done"] == 60:  # now no worker is left
            last.kill()
            until(lambda: not client.nthreads())
            worker()
        if step["stage"] == "train" and step["done"] == 110:
            worker()
            client.wait_for_workers(2)
            time.sleep(2)  # dcf looks for new workers this often

    doomed, last = worker(), worker()
    with Client(scheduler_file=str(tmp_path / "s.json"), set_as_default=False) as client:
        client.wait_for_workers(2)
        with dcf.runtime(scheduler=client), progress.listening(upset):
            model = dcf.GWNMF(**SETTINGS).fit(tmp_path / "r.zarr")
        assert np.array_equal(model.user_factors.compute(), expected)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    environment = {**os.environ, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    run = start("dcf", *TRAIN, "--scheduler=s.json", stderr=subprocess.PIPE, env=environment)
    until(lambda: checkpointed(tmp_path))
    scheduler.kill()
    message = run.communicate(timeout=120)[1].decode()
    assert run.returncode
    assert "--resume" in message
    assert "Traceback" not in message, message
    command(*TRAIN[:4], *OPTIONS, "--resume")
    assert np.array_equal(factors(tmp_path), expected)


def test_the_client_is_killed_during_a_checkpoint(expected, start, command, tmp_path):
    folder = tmp_path / "m.zarr.work/checkpoint"
    run = start("dcf", *TRAIN)
    until(lambda: checkpointed(tmp_path) and len(list(folder.glob("data-*"))) == 2)
    run.kill()
    run.wait()
    assert "l2 was 5.0" in command(*TRAIN, "--resume", "--l2=6", fails=True)

    generation = checkpointed(tmp_path)
    chunk = folder / generation / "state/items/0/rows/c.0.0"
    hidden = chunk.rename(tmp_path / "hidden")
    assert "damaged" in command(*TRAIN, "--resume", fails=True)
    hidden.rename(chunk)

    command(*TRAIN[:4], *OPTIONS, "--resume", "--workers=1")
    assert np.array_equal(factors(tmp_path), expected)
    assert not folder.parent.exists()


def test_a_full_disk_leaves_the_old_model(expected, start, command, tmp_path):
    def fill():  # writes past this size fail as they do on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    command(*TRAIN[:4], *OPTIONS)
    run = start("dcf", *TRAIN[:4], *OPTIONS, "--overwrite", stderr=subprocess.PIPE, preexec_fn=fill)
    message = run.communicate()[1].decode()
    assert run.returncode
    assert "cannot write" in message
    assert "Traceback" not in message
    assert np.array_equal(factors(tmp_path), expected)
    assert len(list((tmp_path / "m.zarr").iterdir())) == 2


@pytest.mark.parametrize("side", ["by_row", "by_column"])
def test_a_deleted_chunk_of_ratings_is_never_read_as_zeros(expected, side, client, tmp_path):
    next((tmp_path / "r.zarr").glob(f"*/{side}/1/values/c.0")).unlink()
    for scheduler in (None, client):
        with (
            pytest.raises(dcf.StoreError, match=f"{side}/1/values"),
            dcf.runtime(scheduler=scheduler),
        ):
            dcf.GWNMF(**SETTINGS).fit(tmp_path / "r.zarr")
