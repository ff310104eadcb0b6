"""The ids that a caller names, in whatever form, as positions on a model's axis."""

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcf import tables
from dcf.data import Axis
from dcf.data.ids import Ids, encode
from dcf.engine import Blocks, Each, current
from dcf.engine.expression import evaluate
from dcf.errors import InputError
from dcf.models.scoring import Fetch
from dcf.tables import names
from dcf.tables.arrays import from_numpy, from_strings

logger = logging.getLogger("dcf")
CACHE_SHARE = 0.2  # of the budget, for each of the shelves and the rows' blocks


def cached(blocks: Blocks, nbytes: int = 0) -> Fetch:
    """Blocks by number in this process, of which as many are kept as the budget allows."""
    most = CACHE_SHARE * current().memory * len(blocks) / max(nbytes, 1)
    return lru_cache(max(int(min(most, len(blocks))), 1))(
        lambda number: evaluate(blocks.node, [number])[0]
    )


class Directory:
    """The ids of an axis, for this process."""

    def __init__(self, axis: Axis, kind: tables.Kind) -> None:
        self.axis, self.kind = axis, kind
        self._find = self._local(axis.finder())

    def _local(self, each: Each) -> Any:
        assert each.then
        return each.then(cached(each.blocks, 40 * len(self.axis)))

    @cached_property
    def _labels(self) -> pa.Array:
        blocks = cached(self.axis.blocks.map(Ids.labels, self.axis.id_type))
        return pa.concat_arrays([blocks(number) for number in range(len(self.axis.blocks))])

    def label(self, positions: np.ndarray) -> pa.Array:
        return self._labels.take(from_numpy(positions))

    def find(self, given: Any) -> tuple[np.ndarray, pa.Array]:
        """The position of one id or of each of many, -1 if unknown, and the ids as labels."""
        if _is_table(given):
            given = read_ids(given, self.kind)
        if not isinstance(given, pa.ChunkedArray):
            given = pa.chunked_array([from_strings(list(map(_text, _listed(given))))])
        if "int" in self.axis.id_type and given.type == pa.string():
            # pandas writes 7 as 7.0 in a column that has had a gap.
            given = pc.replace_substring_regex(given, r"^(\d+)\.0+$", r"\1")
        ids, places = encode(given)
        return self._find(ids.keys)[places], self._typed(ids).take(from_numpy(places))

    def _typed(self, ids: Ids) -> pa.Array:
        """In the axis's own type, unless that would change an unknown id."""
        text = ids.labels("string")
        with suppress(pa.ArrowInvalid):
            if (typed := text.cast(self.axis.id_type)).cast(pa.string()).equals(text):
                return typed
        return text

    def mask(self, given: Any, option: str) -> np.ndarray:
        """Which positions a list of ids, or a file of them, names."""
        is_file = isinstance(given, str | os.PathLike)
        positions, _ = self.find(read_ids(given, "items") if is_file else given)
        if unknown := np.count_nonzero(positions < 0):
            logger.warning(f"{unknown:,} of the {len(positions):,} ids in {option} are unknown")
        mask = np.zeros(len(self.axis), bool)
        mask[positions[positions >= 0]] = True
        return mask

    def titles(self, source: Any) -> pa.Array | None:
        """The title at each position, from a table of ids and titles."""
        if source is None:
            return None
        scan = tables.scan(source, "titles")
        table = scan.table()
        positions, _ = self.find(table["row"])
        if not (known := np.flatnonzero(positions >= 0)).size:
            raise InputError(f"{scan.description}: none of its ids is among the model's items")
        lines = np.full(len(self.axis), len(table))
        lines[positions[known]] = known
        titles = pa.concat_arrays([*table["title"].chunks, pa.nulls(1, pa.string())])
        return titles.take(from_numpy(lines))


def _is_table(given: Any) -> bool:
    return hasattr(given, "columns")


def _listed(given: Any) -> list[Any]:
    """Python values, from one value or from any sequence or array of them."""
    if isinstance(given, np.ndarray) and given.shape[1:] == (1,):
        given = given.ravel()
    for method in ("to_pylist", "tolist"):
        given = getattr(given, method)() if hasattr(given, method) else given
    return list(given) if _is_many(given) else [given]


def _is_many(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes)


def _text(given: Any) -> str:
    if _is_many(given):
        raise InputError(f"an id is a number or text, not {given!r:.60}")
    if isinstance(given, float | np.floating) and given.is_integer():
        return str(int(given))
    return given.decode(errors="replace") if isinstance(given, bytes) else str(given)


def read_ids(source: Any, kind: tables.Kind) -> list[Any]:
    """The "users" or "items" that a file or a frame lists. There may be none."""
    try:
        return list(tables.scan(source, kind).table()["row"].to_pylist())
    except tables.EmptyInput:
        return []


def rated_items(history: Any) -> list[tuple[Any, Any]]:
    """Each item of a new user's history, with its rating or None."""
    if _is_table(history):
        table = pa.table(history)
        roles = (names.matches(table.column_names, role) for role in (names.ITEM, names.RATING))
        items, ratings = ([table[place].to_pylist() for place in found[:1]] for found in roles)
        if not items:
            raise InputError("a history given as a frame needs a column called item")
        return list(zip(*items, *(ratings or [[None] * len(table)]), strict=True))
    # A pandas Series is a column of items, unless its index has a name, as after `set_index`.
    if isinstance(history, Mapping) or getattr(getattr(history, "index", None), "name", None):
        return list(history.items())
    entries = _listed(history)
    if not all(len(entry) == 2 for entry in entries if isinstance(entry, list | tuple)):
        raise InputError("a history has items, or pairs of an item and a rating")
    return [(e[0], e[1]) if isinstance(e, list | tuple) else (e, None) for e in entries]
