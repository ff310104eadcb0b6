"""Starting a command as a job that outlives its caller."""

import json
import os
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import click

from dcf import store
from dcf.cli.job import Job, job_folder
from dcf.engine import runtime
from dcf.errors import InputError, ResourceError
from dcf.settings import option

Order = dict[str, Any]


def submit(command: str, *arguments: Any, **options: Any) -> Job:
    """Start a `dcf` command in the background, and return as soon as it runs.

    Arguments are those of the command line, and options may be keywords, as in
    `submit("train", "ratings.zarr", output="model.zarr", rank=32, scheduler="tls://head:8786")`.
    """
    order = _order(command, [*map(str, arguments), *_words(options)])
    job = Job(order["folder"])
    job.check_idle()
    if order["scheduler"]:
        _start_on_cluster(order)
    else:
        process = _spawn(order, stderr=subprocess.DEVNULL)
        threading.Thread(target=process.communicate, daemon=True).start()  # leaves no zombie
        _await_start(order, lambda: process.returncode is not None)
    return job


def _words(options: dict[str, Any]) -> Iterator[str]:
    for name, values in options.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if value is not None and value is not False:
                yield option(name) if value is True else f"{option(name)}={value}"


def _order(name: str, words: list[str]) -> Order:
    """Check a command line now, and complete it so that it means the same on another machine."""
    from dcf.cli import cli

    able = {
        command.name: command
        for command in cli.commands.values()
        if {"output", "scheduler"} <= {parameter.name for parameter in command.params}
    }
    if name not in able:
        raise InputError(f"a job is one of {', '.join(sorted(map(str, able)))}, not {name!r}")
    try:
        values = able[name].make_context(name, list(words)).params
    except click.UsageError as error:
        raise InputError(f"{name}: {error.format_message()}") from None
    if values["output"] in (None, "-"):
        raise InputError("a job has no terminal to print to; give it an --output")
    if values["scheduler"] and values["workers"] is not None:
        raise InputError("give --workers or --scheduler, not both")
    places = {key: store.locate(values[key]) for key in ("output", "work_dir") if values[key]}
    return {
        "run": uuid.uuid4().hex[:12],
        "shown": ["dcf", name, *words],
        "arguments": [name, *words, *_words({**places, "json": "as_json" in values})],
        "directory": os.getcwd(),
        "folder": job_folder(values["output"], values["work_dir"]),
        "scheduler": values["scheduler"],
        "resumes": "resume" in values,
    }


def _spawn(order: Order, stderr: int | None = None) -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "dcf.cli.driver"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        cwd=order["directory"] if os.path.isdir(order["directory"]) else None,
        start_new_session=True,
    )
    assert process.stdin is not None
    process.stdin.write(f"{json.dumps(order)}\n".encode())
    process.stdin.flush()
    return process


def _await_start(order: Order, has_ended: Callable[[], bool]) -> None:
    while True:
        ended = has_ended()
        if Job(order["folder"]).reported().get("run") == order["run"]:
            return
        if ended:
            raise ResourceError(f"the job did not start; check that it can write {order['folder']}")
        time.sleep(0.1)


def _start_on_cluster(order: Order) -> None:
    from distributed import fire_and_forget

    # Entering the runtime checks the workers, so that their faults show in this terminal.
    with runtime(scheduler=order["scheduler"], work_dir=order["folder"]) as engine:
        future = engine.executor.client.submit(_drive, order, key=f"job-{order['run']}")
        fire_and_forget(future)
        _await_start(order, future.done)


def _drive(order: Order) -> None:
    """The Dask task. The job is a process of its own, so its memory is not the worker's."""
    from distributed import get_worker, secede

    secede()  # gives the worker its thread back, which may be the only one
    address = get_worker().scheduler.address  # the caller's may have been a tunnel
    process = _spawn({**order, "arguments": [*order["arguments"], f"--scheduler={address}"]})
    with process:  # holds its input open, which is how it knows that this worker lives
        process.wait()
