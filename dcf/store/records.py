"""The record at the root of a store, which names its one complete generation of arrays.

A writer fills a new generation, then replaces the record, then deletes the old generation. A reader
therefore finds either the old content or the new, and nothing is ever renamed but the record.
"""

import json
import os
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dcf.errors import StoreError
from dcf.store.locations import (
    Location,
    children,
    exists,
    locate,
    read_json,
    remove,
    write_text,
)

FORMAT_VERSION = 1
GENERATION = re.compile(r"data-[0-9a-f]{12}")


@dataclass
class Record:
    url: str
    kind: str
    generation: str
    content: dict[str, Any]

    def part(self, name: str) -> tuple[str, str]:
        """Where a group of arrays lies: the store and the path in it."""
        return self.url, f"{self.generation}/{name}"


def _checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def group_json(attributes: dict[str, Any]) -> str:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return json.dumps(group, indent=1, allow_nan=False)


def write_group(url: str, attributes: dict[str, Any]) -> None:
    write_text(f"{url}/zarr.json", group_json(attributes))


@contextmanager
def write_failures(url: str) -> Iterator[None]:
    """Say where a write failed: the system's "No space left on device" does not."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write {url}: {error.strerror or error}") from None


def _write_record(url: str, kind: str, generation: str | None, content: dict[str, Any]) -> None:
    header = {"format": FORMAT_VERSION, "kind": kind, "generation": generation}
    write_group(url, {"dcf": {**header, "checksum": _checksum(content), "content": content}})


def _header(url: str) -> dict[str, Any] | None:
    """What dcf wrote at the root, or None where dcf wrote nothing that can be read."""
    try:
        return dict(read_json(f"{url}/zarr.json")["attributes"]["dcf"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def is_store(source: object) -> bool:
    """Whether `source` names a zarr folder, and not input to be parsed."""
    if not isinstance(source, str | os.PathLike):
        return False
    if os.fspath(source).startswith(("http://", "https://")) or "::" in os.fspath(source):
        return False
    url = locate(source)
    return url.endswith(".zarr") or exists(f"{url}/zarr.json")


def is_complete(url: str) -> bool:
    """Whether a run has finished writing there. A damaged record counts, to be reported."""
    header = _header(url)
    return "zarr.json" in children(url) if header is None else bool(header.get("generation"))


def read_record(location: Location, *kinds: str) -> Record:
    """Open a complete store that holds one of `kinds`, or anything if none is named."""
    url = locate(location)
    header = _header(url)
    if header is None:
        cause = "was not written by dcf, or is damaged" if children(url) else "does not exist"
        raise StoreError(f"{url} {cause}")
    if header.get("format") != FORMAT_VERSION:
        raise StoreError(
            f"{url} has format {header.get('format')} and this dcf reads format "
            f"{FORMAT_VERSION}; upgrade dcf"
        )
    if header.get("checksum") != _checksum(header.get("content")) or "kind" not in header:
        raise StoreError(f"{url} is damaged: zarr.json does not match its checksum")
    if not header.get("generation"):
        raise StoreError(f"{url} is incomplete: the run that writes it has not finished")
    if kinds and header["kind"] not in kinds:
        raise StoreError(f"{url} is a {header['kind']} store; expected {' or '.join(kinds)}")
    return Record(url, header["kind"], header["generation"], header["content"])


def check_writable(location: Location, kind: str, overwrite: bool) -> None:
    """Refuse to replace anything but dcf's own output of the same kind, and that only if asked."""
    url = locate(location)
    header = _header(url)
    if header is None:
        if children(url):
            raise StoreError(f"{url} exists and dcf did not write it; choose another output")
    elif header.get("generation"):
        if header.get("kind") != kind:
            raise StoreError(f"{url} is a {header.get('kind')} store; choose another output")
        if not overwrite:
            raise StoreError(f"{url} exists; pass --overwrite (overwrite=True) to replace it")


def _prune(url: str, keep: str | None) -> None:
    """Delete generations only: whatever else users put in the folder is theirs."""
    for name in children(url):
        if GENERATION.fullmatch(name) and name != keep:
            remove(f"{url}/{name}")


def discard(url: str) -> None:
    """Delete what dcf wrote at `url`."""
    if _header(url) is not None:
        _write_record(url, "discarded", None, {})
        _prune(url, None)
        remove(f"{url}/zarr.json")
        if not children(url):
            remove(url)


@contextmanager
def writing(location: Location, kind: str, overwrite: bool) -> Iterator[Record]:
    """Yield a record to fill. It becomes the store's content if the block ends without error."""
    url = locate(location)
    check_writable(url, kind, overwrite)
    before = (_header(url) or {}).get("generation")
    record = Record(url, kind, f"data-{uuid.uuid4().hex[:12]}", {})
    try:
        with write_failures(url):
            if before is None:
                _write_record(url, kind, None, {})  # claims the folder for a rerun to clean
            write_group(f"{url}/{record.generation}", {})
            yield record
            if (_header(url) or {}).get("generation") != before:
                raise StoreError(f"another run wrote {url} meanwhile; its output was kept")
            _write_record(url, kind, record.generation, record.content)
    finally:
        committed = (_header(url) or {}).get("generation")
        if committed != record.generation:
            remove(f"{url}/{record.generation}")
            if committed is None and children(url) == ["zarr.json"]:
                remove(url)
    _prune(url, record.generation)
