"""Where a command runs, and where it keeps its checkpoint and scratch files."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dcf import store
from dcf.engine import runtime
from dcf.engine.scratch import Folder, delete_scratch
from dcf.store.locations import is_local


def job_folder(output: str, work_dir: str | None) -> str:
    """Beside the output, or named after it, so that jobs can share a work directory."""
    url = store.locate(output)
    if work_dir is None:
        return f"{url}.work"
    return f"{store.locate(work_dir)}/{url.rpartition('/')[2]}-{zlib.crc32(url.encode()):08x}"


@contextmanager
def running(
    anchor: str, *, writes: bool, resume: bool = False, work_dir: str | None, **where: Any
) -> Iterator[str]:
    """Enter the runtime that the options name, and yield the job's folder.

    Args:
        anchor: the store that the command `writes`, or else one that it reads.
    """
    folder = job_folder(anchor, work_dir)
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
