"""Where a command runs, and where it keeps its checkpoint and scratch files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dcf import store
from dcf.cli.job import Job, job_folder
from dcf.engine import runtime
from dcf.engine.scratch import Folder, delete_scratch
from dcf.store.locations import is_local


@contextmanager
def running(
    anchor: str, *, writes: bool, resume: bool = False, work_dir: str | None, **where: Any
) -> Iterator[str]:
    """Enter the runtime that the options name, and yield the job's folder.

    Args:
        anchor: the store that the command `writes`, or else one that it reads.
    """
    folder = job_folder(anchor, work_dir)
    if writes:
        Job(folder).check_idle()
    # Scratch files go to the temporary directory if only this machine needs them and the job's
    # folder is far away or not the job's to write in.
    in_folder = work_dir or where["scheduler"] or (writes and is_local(folder))
    scratch = Folder(folder) if in_folder else None
    if writes and resume:
        delete_scratch(folder)  # what the broken run left
    shared = [store.locate(anchor).rpartition("/")[0]] if writes and work_dir else []
    try:
        with runtime(work_dir=scratch.url if scratch else None, shared=shared, **where):
            yield folder
        if writes:
            delete_scratch(folder)
    finally:
        if scratch:
            scratch.delete()
        if is_local(folder):
            with suppress(OSError):  # it holds a checkpoint, or another job's files
                store.filesystem(folder)[0].rmdir(folder)
