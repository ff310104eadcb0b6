import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from dcf.data import axis
from dcf.engine import planning
from dcf.engine.cluster import local_cluster
from dcf.experiments.synthetic import World

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("DCF_DATA"):
        pytest.skip("DCF_DATA is not set")
    return Path(os.environ["DCF_DATA"])


@pytest.fixture(scope="session")
def world():
    return World(users=300, items=120)


@pytest.fixture(scope="session")
def frame(world):
    """Generated ratings with no repeated pair."""
    return world.ratings(9000).to_pandas().drop_duplicates(["user", "item"], ignore_index=True)


@pytest.fixture
def block_size(monkeypatch):
    """Call it with a weight to have small data cut into many blocks."""
    return lambda weight: monkeypatch.setattr(axis, "SMALLEST_BLOCK", weight)


@pytest.fixture(scope="session")
def client():
    """A real cluster of two worker processes, for `dcf.runtime(scheduler=client)`."""
    with local_cluster(workers=2, threads=1) as client:
        yield client


@pytest.fixture
def log(caplog):
    """dcf's warnings. A running cluster would silence the handler that pytest shares with Dask."""
    caplog.set_level("WARNING", "dcf")
    return caplog


@pytest.fixture
def out_of_core(monkeypatch):
    """Call it to make every plan spill, and gather at most `table_bytes` of a factor at once."""

    def force(table_bytes=4096):
        monkeypatch.setattr(planning, "SLACK_BYTES", 10**15)
        monkeypatch.setattr(planning, "SMALLEST_TABLE", 2 * table_bytes)

    return force


@pytest.fixture
def command(tmp_path):
    """Run `dcf` as a process in `tmp_path`. With `fails`, expect a message and no traceback."""

    def run(*arguments, fails=False):
        done = subprocess.run(
            [sys.executable, "-m", "dcf", *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode != 0) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return run
