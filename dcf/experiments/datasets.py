"""Finding the public data sets of the two papers, as their publishers ship them."""

from collections.abc import Sequence
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import fsspec

from dcf import store
from dcf.errors import InputError
from dcf.store.locations import children


class Dataset(NamedTuple):
    title: str
    files: tuple[str, ...]  # the ratings first
    source: str


MOVIELENS = "https://grouplens.org/datasets/movielens"
DATASETS = {
    "ml-100k": Dataset("MovieLens 100K", ("u.data", "u.user", "u.item"), f"{MOVIELENS}/100k/"),
    "ml-1m": Dataset("MovieLens 1M", ("ratings.dat",), f"{MOVIELENS}/1m/"),
    "epinions": Dataset(
        "Epinions",
        ("ratings_data.txt", "trust_data.txt"),
        "http://www.trustlet.org/epinions.html",
    ),
}


def where_to_get(name: str) -> str:
    title, files, source = DATASETS[name]
    return f"{title} ({', '.join(files)}) is at {source}"


def find(locations: Sequence[store.Location]) -> dict[str, list[str]]:
    """The files of each data set that is complete among some files, archives and folders."""
    urls: dict[str, str] = {}
    for location in locations:
        url = store.locate(location)
        files, path = store.filesystem(url)
        if not files.exists(path):
            raise InputError(f"{url} does not exist")
        for name, found in _contents(url, depth=1):
            urls.setdefault(name.removesuffix(".bz2"), found)
    return {
        name: [urls[file] for file in dataset.files]
        for name, dataset in DATASETS.items()
        if all(file in urls for file in dataset.files)
    }


def _contents(url: str, depth: int) -> list[tuple[str, str]]:
    """Names and URLs. Below a folder, only what is named after a data set is opened."""
    files, path = store.filesystem(url)
    if files.isdir(path):
        names = sorted(children(url))
        nested = [n for n in names if depth and n.removesuffix(".zip") in DATASETS]
        inside = [entry for name in nested for entry in _contents(f"{url}/{name}", depth - 1)]
        return [*((name, f"{url}/{name}") for name in names), *inside]
    if not url.endswith(".zip"):
        return [(url.rpartition("/")[2], url)]
    try:
        with fsspec.open(url) as file, ZipFile(file) as archive:
            members = archive.namelist()
    except BadZipFile:
        raise InputError(f"{url} is not a whole zip archive; download it again") from None
    return [(member.rpartition("/")[2], f"zip://{member}::{url}") for member in members]
