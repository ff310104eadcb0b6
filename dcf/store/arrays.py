"""The arrays of one block, each a zarr array of one compressed, checksummed chunk.

zarr is imported on first use: a job that never touches a store need not wait for it.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from dcf.errors import StoreError
from dcf.store.locations import filesystem, is_local
from dcf.store.records import group_json


@cache
def _strict_store_type() -> type:
    from zarr.storage import WrapperStore

    class StrictStore(WrapperStore[Any]):
        """zarr reads a missing chunk as zeros, which would be a silent wrong result."""

        async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
            found = await super().get(key, prototype, byte_range)
            if found is None:
                raise FileNotFoundError(f"{key} is missing")
            return found

    return StrictStore


def _open_store(url: str) -> Any:
    from zarr.storage import FsspecStore, LocalStore

    if is_local(url):
        return LocalStore(url, read_only=True)
    return FsspecStore.from_url(url, read_only=True)


def write_arrays(url: str, group: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Encode in memory and write in one batch: on its own zarr makes 21 requests for an array."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    files, path = filesystem(f"{url}/{group}")
    objects = {f"{path}/zarr.json": group_json({}).encode()}
    for name, array in arrays.items():
        encoded: dict[str, Any] = {}
        zarr.create_array(
            encoded,
            data=array,
            chunks=tuple(max(size, 1) for size in array.shape),
            compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle"), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )
        objects |= {f"{path}/{name}/{key}": data.to_bytes() for key, data in encoded.items()}
    files.pipe(objects)


def read_arrays(url: str, group: str, names: Iterable[str]) -> list[np.ndarray]:
    import zarr

    store = _strict_store_type()(_open_store(url))
    arrays = []
    for name in names:
        try:
            array = zarr.open_array(store, path=f"{group}/{name}", mode="r", zarr_format=3)
            if array.size and array.shape != array.chunks:
                raise ValueError("its shape is not that of its chunk")
            arrays.append(np.asarray(array[...]))
        except Exception as error:  # damaged metadata makes zarr raise errors of every type
            if isinstance(error, MemoryError):
                raise
            raise StoreError(
                f"cannot read {url}/{group}/{name}: it is damaged, deleted or replaced ({error})"
            ) from None
    return arrays
