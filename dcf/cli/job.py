"""A submitted job as anyone sees it: one small file beside its checkpoint."""

import os
import re
import socket
import time
import zlib
from dataclasses import dataclass
from typing import Any

import psutil

from dcf import store
from dcf.errors import InputError, StoreError
from dcf.store.locations import children, read_json, write_text

POLL_SECONDS = 0.5
SILENT_SECONDS = 60  # a job that has not reported for this long is lost
FOLDER_NAME = re.compile(r".*(\.work|-[0-9a-f]{8})")  # as `job_folder` makes them


def job_folder(output: str, work_dir: str | None) -> str:
    """Beside the output, or named after it, so that jobs can share a work directory."""
    url = store.locate(output)
    if work_dir is None:
        return f"{url}.work"
    return f"{store.locate(work_dir)}/{url.rpartition('/')[2]}-{zlib.crc32(url.encode()):08x}"


@dataclass(frozen=True)
class Job:
    """The latest job that writes one output."""

    folder: str

    @classmethod
    def at(cls, place: store.Location, work_dir: str | None = None) -> "Job":
        """The job that has `place` as its folder, or else as its output."""
        job = cls(store.locate(place))
        return job if job.reported() else cls(job_folder(job.folder, work_dir))

    @classmethod
    def find(cls, place: store.Location = ".", work_dir: str | None = None) -> list["Job"]:
        """The job at `place` if there is one, and otherwise all the jobs in that folder."""
        if (job := cls.at(place, work_dir)).reported():
            return [job]
        url = store.locate(place)
        names = sorted(filter(FOLDER_NAME.fullmatch, children(url)))
        return [job for name in names if (job := cls(f"{url}/{name}")).reported()]

    @property
    def report_url(self) -> str:
        return f"{self.folder}/job.json"

    def cancel_url(self, run: str) -> str:
        """Named after the run, so that a late request cannot stop the next job."""
        return f"{self.folder}/cancel-{run}"

    def reported(self) -> dict[str, Any]:
        """What the job last wrote, which is nothing if there is no job."""
        try:
            report = read_json(self.report_url)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return {}
        return report if isinstance(report, dict) and {"run", "state"} <= set(report) else {}

    def status(self) -> dict[str, Any]:
        """The `state` (running, done, failed, cancelled or lost), and `progress`, `result` or
        `error`.
        """
        report = self.reported()
        if not report:
            raise StoreError(f"there is no job in {self.folder}")
        # Read again, because a job that has just ended is gone too.
        if report["state"] == "running" and _is_gone(report) and self.reported() == report:
            cause = "the job died without a word; submit it again, with --resume if it trains"
            report.update(state="lost", error=cause)
        return {"job": self.folder, **report}

    def check_idle(self) -> None:
        """Refuse to share the output with a running job, unless this process is that job."""
        report = self.reported() and self.status()
        is_own = (report.get("host"), report.get("pid")) == (socket.gethostname(), os.getpid())
        if report.get("state") == "running" and not is_own:
            raise InputError(f"a job is writing that output; wait, or run dcf cancel {self.folder}")

    def wait(self) -> dict[str, Any]:
        """The status, once the job has ended."""
        while (status := self.status())["state"] == "running":
            time.sleep(POLL_SECONDS)
        return status

    def cancel(self) -> dict[str, Any]:
        """Stop the job, and give its last status. Its checkpoint stays."""
        status = self.status()
        if status["state"] not in ("running", "lost"):  # Dask may yet restart a lost one
            return status
        write_text(self.cancel_url(status["run"]), "")
        return self.wait()


def _is_gone(report: dict[str, Any]) -> bool:
    if time.time() - report["updated"] > SILENT_SECONDS:
        return True
    if report["scheduler"] or report["host"] != socket.gethostname():
        return False
    try:
        return bool(psutil.Process(report["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
