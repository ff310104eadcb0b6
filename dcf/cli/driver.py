"""The process that runs a submitted command, reports on it and stops it when asked.

Its order comes on standard input and never from the job's folder, so whoever can write there still
cannot make it run anything.
"""

import io
import json
import logging
import os
import shlex
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import redirect_stdout, suppress
from typing import Any

import click

from dcf import progress, store
from dcf.cli import cli
from dcf.cli.job import Job
from dcf.errors import DcfError
from dcf.store.locations import exists, write_text
from dcf.tables.files import without_secrets

REPORT_SECONDS = 1.0
LOG_LINES = 20


class Driver(logging.Handler):
    def __init__(self, order: dict[str, Any], attempt: int) -> None:
        super().__init__()
        self.job = Job(order["folder"])
        self.cancel_url = self.job.cancel_url(order["run"])
        self.cancelled, self.ended = threading.Event(), threading.Event()
        self.report: dict[str, Any] = {
            "state": "running",
            "command": shlex.join(map(without_secrets, order["shown"])),
            "run": order["run"],
            "attempt": attempt,
            "scheduler": order["scheduler"],
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "started": time.time(),
            "progress": None,
            "log": [],
        }

    def emit(self, record: logging.LogRecord) -> None:
        lines = without_secrets(record.getMessage()).splitlines()
        self.report["log"] = [*self.report["log"], *lines][-LOG_LINES:]

    def run(self, arguments: list[str]) -> None:
        self._write()
        signal.signal(signal.SIGINT, self._stop_if_cancelled)
        watcher = threading.Thread(target=self._watch, daemon=True)
        watcher.start()
        outcome = self._outcome(arguments)
        watcher.join()
        self.report.update(outcome)
        self._write()
        store.remove(self.cancel_url)

    def _outcome(self, arguments: list[str]) -> dict[str, Any]:
        try:
            try:
                with progress.listening(self._step), redirect_stdout(io.StringIO()) as printed:
                    cli(arguments, prog_name="dcf", standalone_mode=False)
            finally:
                self.ended.set()
            text = printed.getvalue()
            return {"state": "done", "result": json.loads(text) if "--json" in arguments else text}
        except BaseException as error:
            if self.cancelled.is_set():
                return {"state": "cancelled"}
            expected = isinstance(error, DcfError | OSError | click.ClickException)
            cause = str(error) if expected else traceback.format_exc()
            return {"state": "failed", "error": without_secrets(cause)}

    def _step(self, step: dict[str, Any]) -> None:
        self.report["progress"] = step
        self._stop_if_cancelled()  # again, because a finalizer swallows a signal's exception

    def _stop_if_cancelled(self, *_: Any) -> None:
        if self.cancelled.is_set() and not self.ended.is_set():
            raise KeyboardInterrupt

    def _watch(self) -> None:
        while not self.ended.wait(REPORT_SECONDS):
            with suppress(Exception):  # storage may come back; if not, the job shows as lost
                if not self.cancelled.is_set() and exists(self.cancel_url):
                    self.cancelled.set()
                    os.kill(os.getpid(), signal.SIGINT)
                self._write()

    def _write(self) -> None:
        report = {**self.report, "updated": time.time()}
        write_text(self.job.report_url, json.dumps(report, indent=1))


def _end_with_worker() -> None:
    """Dask starts the job again elsewhere when its worker dies, and there must not be two."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    order = json.loads(sys.stdin.readline())
    if order["scheduler"]:
        threading.Thread(target=_end_with_worker, daemon=True).start()
    before = Job(order["folder"]).reported()
    again = before.get("run") == order["run"]
    if again and before["state"] != "running":
        return
    driver = Driver(order, before["attempt"] + 1 if again else 1)
    logger = logging.getLogger("dcf")
    logger.addHandler(driver)
    logger.setLevel(logging.INFO)
    driver.run(order["arguments"] + ["--resume"] * (again and order["resumes"]))


if __name__ == "__main__":
    main()
