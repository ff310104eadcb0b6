"""What dcf checks of its workers, and where those that it starts listen."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from ipaddress import ip_address

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import dcf
from dcf.engine import Blocks

LOOPBACK = "127.0.0.1:0"
WORKER = f"""
import asyncio, sys
from distributed import Worker

async def main():
    async with Worker(sys.argv[1], host="127.0.0.1", dashboard_address="{LOOPBACK}") as worker:
        await worker.finished()

asyncio.run(main())
"""


@contextmanager
def one_worker(prelude="", wrapper=()):
    """A scheduler, and a worker in a process that first runs `prelude`."""
    options = {"host": "127.0.0.1", "dashboard_address": LOOPBACK}
    with (
        LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        command = [*wrapper, sys.executable, "-c", prelude + WORKER, cluster.scheduler_address]
        worker = subprocess.Popen(command)
        try:
            client.wait_for_workers(1, timeout=60)
            yield client
            assert not cluster.scheduler.n_tasks
        finally:
            worker.kill()
            worker.wait()


@pytest.mark.parametrize(
    ("prelude", "message"),
    [
        ("import sys; sys.modules['dcf'] = None", "cannot import dcf"),
        ("import dcf; dcf.__version__ = '0.0.1'", f"dcf 0.0.1 and the client {dcf.__version__}"),
    ],
    ids=["no dcf", "another version"],
)
def test_a_worker_with_the_wrong_software_is_reported(prelude, message, frame):
    with (
        one_worker(prelude) as client,
        pytest.raises(dcf.ResourceError, match=f"worker tcp://.*{message}"),
        dcf.runtime(scheduler=client),
    ):
        dcf.Bias().fit(frame)


def test_a_worker_that_cannot_see_the_path_is_reported(tmp_path, frame):
    hide = f'mount -t tmpfs none {tmp_path} && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("cannot give a process a mount namespace")
    with (
        one_worker(wrapper=wrapper) as client,
        pytest.raises(dcf.ResourceError, match=f"cannot see {tmp_path}"),
        dcf.runtime(scheduler=client, work_dir=tmp_path),
    ):
        dcf.Bias().fit(frame)


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_blocks_of_the_client_go_by_work_files(client, tmp_path):
    blocks = [np.arange(2_000_000) + number for number in range(2)]
    with dcf.runtime(scheduler=client, work_dir=tmp_path):
        assert Blocks.of(blocks).map(np.sum).collect() == [block.sum() for block in blocks]
    assert not list(tmp_path.iterdir())


def test_a_local_cluster_listens_on_loopback_only(client):
    """`client` is the cluster that --workers starts. Its scheduler and nannies live here."""
    for pid in [os.getpid(), *client.run(os.getpid).values()]:
        sockets = psutil.Process(pid).net_connections()
        hosts = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
        assert hosts
        assert all(ip_address(host).is_loopback for host in hosts), hosts
