"""Finding files behind paths, folders, globs and URLs, and opening them decompressed."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa
from fsspec.spec import AbstractBufferedFile

from dcf.errors import InputError

_SIGNATURES = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bzip2",
    rb"\xfd7zXZ": "xz",
    rb"PK\x03\x04": "zip",
    rb"PAR1[\x00-\x1f]": "Parquet",
}
_DECOMPRESSORS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_DAMAGE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_NOT_DATA = re.compile(r"(^|/)([._]|readme|license)", re.IGNORECASE)


def without_secrets(text: str) -> str:
    """Drop user names, passwords and signed queries from any URLs in `text`."""
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", re.sub(r"://[^/\s]*@", "://", text))


@dataclass(frozen=True)
class File:
    fs: fsspec.AbstractFileSystem
    path: str
    name: str  # for messages
    size: int
    partitions: tuple[tuple[str, str], ...] = ()  # from folders named key=value
    container: str | None = None  # a value of _SIGNATURES, or "npz"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.fs.open(self.path, "rb") as raw:
                # A remote file's own readline takes no limit.
                stream = io.BufferedReader(raw) if isinstance(raw, AbstractBufferedFile) else raw
                if self.container in _DECOMPRESSORS:
                    yield _DECOMPRESSORS[self.container](stream)
                elif self.container == "zip":
                    yield self._only_member(zipfile.ZipFile(stream))
                else:
                    yield stream
        except (*_DAMAGE, NotImplementedError, pa.ArrowInvalid) as error:
            cause = without_secrets(str(error)).partition("\n")[0]
            raise InputError(f"{self.name}: cannot be read: {cause}") from None

    def _only_member(self, archive: zipfile.ZipFile) -> IO[bytes]:
        names = [n for n in archive.namelist() if not n.endswith("/") and not _NOT_DATA.search(n)]
        if len(names) != 1:
            raise InputError(
                f"{self.name}: the archive holds {len(names)} files ({', '.join(names[:5])}); "
                f"name one, as in zip://MEMBER::{self.name}"
            )
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # encrypted, or an unknown method
            raise OSError(str(error)) from None

    def recognised(self) -> "File":
        """With `container` set from the content, since names are often wrong."""
        with self.open() as stream:
            start = stream.read(8)
            container = next((v for k, v in _SIGNATURES.items() if re.match(k, start)), None)
            if container == "zip":
                members = zipfile.ZipFile(stream).namelist()
                if "[Content_Types].xml" in members:
                    raise InputError(f"{self.name}: this is a workbook; save the sheet as CSV")
                if any(member.endswith(".npy") for member in members):
                    container = "npz"
        return replace(self, container=container)


def find(location: str | os.PathLike[str]) -> list[File]:
    url = os.fspath(location)
    name = without_secrets(url)
    try:
        fs, path = fsspec.url_to_fs(url, use_listings_cache=False) if "://" in url else _local(url)
        if fs.isfile(path):
            return [File(fs, path, name, fs.size(path)).recognised()]
        roots = [path] if fs.isdir(path) or not glob.has_magic(path) else sorted(fs.glob(path))
        found = {}
        for root in roots:
            if root != path and _NOT_DATA.search(root.rpartition("/")[2]):
                continue
            for member in sorted(fs.find(root)):
                inside = member.removeprefix(root)
                if inside.endswith("/zarr.json"):
                    raise InputError(f"{name}: holds a store, which must be named by itself")
                if not _NOT_DATA.search(inside):
                    keys = tuple(
                        (k, unquote(v)) for k, v in re.findall("([^/=]+)=([^/]*)/", inside)
                    )
                    shown = without_secrets(fs.unstrip_protocol(member)) if "://" in url else member
                    found[member] = File(fs, member, shown, fs.size(member), keys)
        if not found:
            cause = "holds no data files" if fs.exists(path) else "no such file"
            raise InputError(f"{name}: {cause}")
    except InputError:
        raise
    except (OSError, ImportError, ValueError) as error:
        raise InputError(f"{name}: cannot be opened: {without_secrets(str(error))}") from None
    return [file.recognised() for file in found.values()]


def _local(path: str) -> tuple[fsspec.AbstractFileSystem, str]:
    path = os.path.abspath(os.path.expanduser(path))
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise OSError("a pipe or a device cannot be read in pieces; save it to a file")
    return fsspec.filesystem("file"), path
