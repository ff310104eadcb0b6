"""Values that wait on disk between tasks."""

import mmap
import pickle
import uuid
import weakref
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from dcf.errors import StoreError
from dcf.store import filesystem, remove
from dcf.store.locations import children, is_local
from dcf.store.records import write_failures

PREFIX = "dcf-scratch-"
ALIGNMENT = 64
MAP_FROM = 1 << 20  # a map holds a file descriptor, and a shuffle opens hundreds of small pieces


class Spilled(NamedTuple):
    """A value whose arrays lie in a file.

    The file holds only raw array bytes. The pickle that describes them travels with the task, so
    whoever can write to the work directory still cannot make a worker run code.
    """

    url: str
    offset: int
    sizes: tuple[int, ...]
    header: bytes

    def load(self) -> Any:
        starts = [0, *accumulate(map(_aligned, self.sizes))]
        try:
            data = self._read(starts[-1]) if starts[-1] else memoryview(bytearray())
        except (FileNotFoundError, ValueError):
            raise StoreError(f"the work file {self.url} was deleted or cut short") from None
        spans = zip(starts, self.sizes, strict=False)
        return pickle.loads(self.header, buffers=[data[at : at + size] for at, size in spans])

    def _read(self, length: int) -> memoryview:
        if is_local(self.url) and length >= MAP_FROM:
            skip = self.offset % mmap.ALLOCATIONGRANULARITY
            with self._open() as file:
                mapped = mmap.mmap(
                    file.fileno(), skip + length, offset=self.offset - skip, access=mmap.ACCESS_COPY
                )
            return memoryview(mapped)[skip:]
        data = np.empty(length, np.uint8).data
        with self._open() as file:
            file.seek(self.offset)
            if file.readinto(data) != length:
                raise ValueError
        return data

    def _open(self) -> Any:
        if is_local(self.url):
            return open(self.url, "rb", buffering=0)
        files, path = filesystem(self.url)
        return files.open(path, "rb", cache_type="none")


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def spill(labelled: Iterable[tuple[Any, Any]], folder: str) -> list[tuple[Any, Spilled]]:
    """Write the values of (label, value) pairs to one new file, one at a time."""
    url = f"{folder}/{uuid.uuid4().hex}"
    files, path = filesystem(url)
    spilled, offset = [], 0
    with write_failures(folder), files.open(path, "wb") as file:
        for label, value in labelled:
            buffers: list[pickle.PickleBuffer] = []
            header = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
            sizes = tuple(buffer.raw().nbytes for buffer in buffers)
            spilled.append((label, Spilled(url, offset, sizes, header)))
            for buffer, size in zip(buffers, sizes, strict=True):
                file.write(buffer.raw())
                file.write(bytes(_aligned(size) - size))
                offset += _aligned(size)
    return spilled


class Folder:
    """A scratch folder that is deleted once no blocks in this process refer to it."""

    def __init__(self, parent: str) -> None:
        self.url = f"{parent}/{PREFIX}{uuid.uuid4().hex}"
        self.delete = weakref.finalize(self, _delete, self.url)


def delete_scratch(parent: str) -> None:
    """Delete the scratch folders in `parent`, such as those of a process that was killed."""
    for name in children(parent):
        if name.startswith(PREFIX):
            _delete(f"{parent}/{name}")


def _delete(url: str) -> None:
    with suppress(Exception):  # at exit a remote file system may be closed already
        remove(url)
