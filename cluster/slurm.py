"""Run one dcf command on workers that Slurm starts, and give them back afterwards.

    python cluster/slurm.py --jobs 8 --cores 16 --memory 64GB -- train ratings.zarr -o model.zarr

Needs dask-jobqueue, and DASK_CONFIG naming a folder from certificates.sh that every node sees.
The account, queue and so on can also go in Dask's `jobqueue.slurm` settings.
"""

import argparse
import subprocess
import sys

from dask_jobqueue import SLURMCluster
from distributed.security import Security


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--jobs", type=int, required=True, help="each is one worker")
    parser.add_argument("--cores", type=int, required=True, help="of each worker")
    parser.add_argument("--memory", required=True, help="of each worker")
    parser.add_argument("--walltime", default="04:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--interface", help="the network between the nodes, such as ib0")
    parser.add_argument("command", nargs="+")
    options = vars(parser.parse_args())
    command, jobs = options.pop("command"), options.pop("jobs")

    with SLURMCluster(
        **options,
        processes=1,  # threads share one copy of the ratings and the factors that they fetch
        security=Security(require_encryption=True),  # other users can reach these ports
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    ) as cluster:
        cluster.scale(jobs=jobs)  # dcf starts with the first, and uses the others as they join
        dcf = [sys.executable, "-m", "dcf", *command, "--scheduler", cluster.scheduler_address]
        return subprocess.run(dcf).returncode


if __name__ == "__main__":
    sys.exit(main())
