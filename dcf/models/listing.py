"""Ranked lists as tables of ids: for every row on the engine, or for a few in this process."""

import logging
import os
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcf import tables
from dcf.data import Axis
from dcf.data.ids import Ids, encode
from dcf.engine import Blocks, Each, current
from dcf.engine.expression import evaluate
from dcf.engine.rows import no_entries
from dcf.errors import InputError
from dcf.models.scoring import Fetch, Lists, Query, Scorer, Search, bands
from dcf.tables.arrays import as_table, from_numpy, from_strings

logger = logging.getLogger("dcf")
CACHE_SHARE = 0.2  # of the budget, for each of the shelves and the rows' blocks


class Request(NamedTuple):
    top: int
    names: tuple[str, str] = ("user", "item")
    allowed: np.ndarray | None = None  # a mask of the columns
    include_seen: bool = False
    titles: pa.Array | None = None  # of each column

    def lists(self, search: Search, query: Query) -> Lists:
        if self.include_seen:
            query = query._replace(seen=no_entries(query.seen.height))
        return search.best(query, self.top, self.allowed)

    def table(self, lists: Lists, row_ids: pa.Array, label: Any) -> pa.Table:
        rows, places = np.nonzero(lists.positions >= 0)
        columns = lists.positions[rows, places]
        arrays = {
            self.names[0]: row_ids.take(from_numpy(rows)),
            self.names[1]: label(columns),
            "rank": places + 1,
            "score": lists.scores[rows, places],
        }
        if self.titles is not None:
            arrays["title"] = self.titles.take(from_numpy(columns))
        return as_table(arrays)


def for_all(scorer: Scorer, request: Request) -> Blocks:
    """Tables with the list of every row. Call it inside the scorer's plan."""
    scorer = scorer.held()
    queries, rows = scorer.features.map(Query, scorer.seen), scorer.rows
    ids = rows.blocks.map(Ids.labels, rows.id_type)
    search = scorer.arguments()[1:]
    return queries.map(_list_block, ids, request, scorer.columns.labeller(), *search).flatten()


def _list_block(
    block: Query, ids: pa.Array, request: Request, label: Any, shelves: Fetch, _: Any, *rest: Any
) -> Iterator[pa.Table]:
    search = Search(lambda _: block, shelves, np.array([0, len(ids)]), *rest)
    for band in bands(len(ids), request.top):
        query = search.query(np.arange(band.start, band.stop))
        yield request.table(request.lists(search, query), ids[band], label)


def cached(blocks: Blocks, nbytes: int = 0) -> Fetch:
    """Blocks by number in this process, of which as many are kept as the budget allows."""
    most = CACHE_SHARE * current().memory * len(blocks) / max(nbytes, 1)
    return lru_cache(max(int(min(most, len(blocks))), 1))(
        lambda number: evaluate(blocks.node, [number])[0]
    )


class Directory:
    """The ids of an axis, for this process."""

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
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
        if not isinstance(given, pa.ChunkedArray):
            many = isinstance(given, Iterable) and not isinstance(given, str)
            given = pa.chunked_array([from_strings(list(map(_text, given if many else [given])))])
        ids, places = encode(given)
        positions, kind = self._find(ids.keys), self.axis.id_type
        if "string" not in kind and (positions < 0).any():
            kind = "string" if len(ids.text) else "int64"
        return positions[places], ids.labels(kind).take(from_numpy(places))

    def mask(self, given: Any, option: str) -> np.ndarray:
        """Which positions a list of ids, or a file of them, names."""
        is_file = isinstance(given, str | os.PathLike)
        positions, _ = self.find(read_ids(given, "items") if is_file else given)
        if unknown := np.count_nonzero(positions < 0):
            logger.info(f"{unknown:,} of the {len(positions):,} ids in {option} are unknown")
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


def _text(given: Any) -> str:
    return str(int(given) if isinstance(given, float) and given.is_integer() else given)


def read_ids(location: Any, kind: tables.Kind) -> list[Any]:
    """The "users" or "items" that a file lists. A list that a job wrote may well be empty."""
    try:
        return list(tables.scan(location, kind).table()["row"].to_pylist())
    except tables.EmptyInput:
        return []


class Desk:
    """Answers for a few rows with no cluster, and keeps the blocks that it has read."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.rows, self.columns = Directory(scorer.rows), Directory(scorer.columns)
        queries, shelves, *rest = scorer.arguments()
        row_bytes = scorer.row_bytes * len(scorer.rows) + 8 * sum(scorer.sizes)
        self.search = Search(
            cached(queries.blocks, row_bytes), cached(shelves.blocks, scorer.shelf_bytes), *rest
        )

    def answer(self, query: Query, ids: pa.Array, request: Request) -> pa.Table:
        return request.table(request.lists(self.search, query), ids, self.columns.label)

    def answers(self, positions: np.ndarray, ids: pa.Array, request: Request) -> Iterator[pa.Table]:
        for band in bands(len(positions), request.top):
            yield self.answer(self.search.query(positions[band]), ids[band], request)
