"""Versioned zarr folders that are replaced atomically. docs/store.md describes the format."""

from dcf.store.arrays import read_arrays, write_arrays
from dcf.store.locations import Location, filesystem, locate, remove
from dcf.store.records import (
    Record,
    check_writable,
    discard,
    is_complete,
    is_store,
    read_record,
    write_group,
    writing,
)

__all__ = [
    "Location",
    "Record",
    "check_writable",
    "discard",
    "filesystem",
    "is_complete",
    "is_store",
    "locate",
    "read_arrays",
    "read_record",
    "remove",
    "write_arrays",
    "write_group",
    "writing",
]
