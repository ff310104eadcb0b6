"""Paths and fsspec URLs, in a form that means the same on every machine of a cluster."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import fsspec

from dcf.errors import InputError, StoreError

Location = str | os.PathLike[str]


def locate(location: Location) -> str:
    """An absolute path or a URL. It gets logged and saved, so it may not hold a secret."""
    text = os.fspath(location).removeprefix("file://")
    if "://" not in text:
        return os.path.abspath(os.path.expanduser(text))
    parts = urlsplit(text)
    if ("@" in text.partition("://")[2] and ":" in parts.netloc) or parts.query:
        raise InputError(
            f"a {parts.scheme}:// URL may not carry credentials or a query; "
            "put them in the environment or in fsspec's configuration"
        )
    return text.rstrip("/")


def is_local(url: str) -> bool:
    return "://" not in url


def filesystem(url: str) -> tuple[Any, str]:
    """The file system and the path in it. Other processes write there, so listings go stale."""
    try:
        options = {"auto_mkdir": True} if is_local(url) else {"use_listings_cache": False}
        return fsspec.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        raise InputError(f"{url}: {error}") from None


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    """`filesystem`, naming the URL in failures: a remote one may say no more than "Forbidden"."""
    place = filesystem(url)
    try:
        yield place
    except Exception as error:  # each client library has error types of its own
        if is_local(url) or isinstance(error, FileNotFoundError | MemoryError):
            raise
        raise StoreError(f"cannot use {url}: {error}; check the address and the keys") from None


def exists(url: str) -> bool:
    with _reaching(url) as (files, path):
        return bool(files.exists(path))


def children(url: str) -> list[str]:
    with _reaching(url) as (files, path):
        names = files.ls(path, detail=False) if files.exists(path) else []
    return [name.rstrip("/").rpartition("/")[2] for name in names]


def remove(url: str) -> None:
    with _reaching(url) as (files, path), suppress(FileNotFoundError):
        files.rm(path, recursive=True)


def read_json(url: str) -> Any:
    with _reaching(url) as (files, path):
        data = files.cat_file(path)
    return json.loads(data)


def write_text(url: str, text: str) -> None:
    """Replace a small file in one step. Object stores do that by themselves."""
    with _reaching(url) as (files, path):
        if not is_local(url):
            files.pipe_file(path, text.encode())
            return
        partial = f"{path}.{uuid.uuid4().hex}.partial"
        try:
            files.pipe_file(partial, text.encode())
            os.replace(partial, path)
        finally:
            remove(partial)
