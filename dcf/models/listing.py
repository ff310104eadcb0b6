"""Ranked lists as tables of ids: for every row on the engine, or for a few in this process."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcf.data.ids import Ids
from dcf.engine import Blocks
from dcf.engine.rows import no_entries
from dcf.models.directory import Directory, cached
from dcf.models.scoring import Fetch, Lists, Query, Scorer, Search, bands
from dcf.tables.arrays import as_table, from_numpy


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


class Desk:
    """Answers for a few rows with no cluster, and keeps the blocks that it has read."""

    def __init__(self, scorer: Scorer, rows: Any = "users", columns: Any = "items") -> None:
        self.scorer = scorer
        self.rows, self.columns = Directory(scorer.rows, rows), Directory(scorer.columns, columns)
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
