"""Predictions from inner products, for pairs given by position or by the user's ids."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcf import tables
from dcf.data import Axis, Ratings
from dcf.data.ingest import Entries, map_batches
from dcf.data.matrix import Triples
from dcf.engine import Blocks, Table
from dcf.kernels.products import pair_products
from dcf.kernels.vector import lanes_of
from dcf.tables.arrays import as_table

BATCH_ROWS = 1 << 18  # small, because out of core a batch gathers two vectors a row
ROW_BYTES = 200  # that a row of a batch takes, apart from those vectors


class Predictor(NamedTuple):
    """`prediction = clip(offset + user vector · item vector)`."""

    users: Axis
    items: Axis
    user_vectors: Blocks
    item_vectors: Blocks
    fallbacks: np.ndarray  # the vectors of an unknown user and of an unknown item
    offset: float
    scale: tuple[float, float]

    def __call__(self, pairs: Blocks) -> Blocks:
        """Predict blocks of `Triples`, in which position -1 is an unknown id."""
        sides = self.users.whole(self.user_vectors), self.items.whole(self.item_vectors)
        return pairs.map(_predict, *sides, self.fallbacks, self.offset, self.scale)

    def errors(self, triples: Blocks) -> Blocks:
        return self(triples).map(np.subtract, triples.pick(2))


def _predict(
    pairs: Triples,
    users: Table,
    items: Table,
    fallbacks: np.ndarray,
    offset: float,
    scale: tuple[float, float],
) -> np.ndarray:
    predictions = np.empty(len(pairs.rows), np.float32)
    for start in range(0, len(predictions), BATCH_ROWS):
        batch, located = slice(start, start + BATCH_ROWS), []
        for table, positions in ((users, pairs.rows[batch]), (items, pairs.columns[batch])):
            signed = positions.view(np.int32)
            (vectors,), places = table.lookup(signed.clip(min=0))
            located += [vectors, np.where(signed < 0, np.int32(-1), places.view(np.int32))]
        predictions[batch] = pair_products(*located, fallbacks, lanes_of(vectors))
    return (predictions + np.float32(offset)).clip(*scale)


def unknown(pairs: Triples) -> np.ndarray:
    """1 for an unknown user, plus 2 for an unknown item."""
    return (pairs.rows.view(np.int32) < 0) + 2 * (pairs.columns.view(np.int32) < 0).astype(np.int8)


def count_unknown(triples: Blocks) -> dict[str, int]:
    """The number of rows, and of those with an unknown id."""
    counts = triples.map(lambda block: np.bincount(unknown(block), minlength=4)).collect()
    known, users, items, both = sum(counts, np.zeros(4, int)).tolist()
    return {
        "count": known + users + items + both,
        "unknown": users + items + both,
        "unknown_users": users + both,
        "unknown_items": items + both,
    }


def opened(source: Any, kind: tables.Kind, **how: Any) -> Ratings | tables.Scan:
    """Test input. Files and frames are not ingested, so that each of their rows counts."""
    if isinstance(source, Ratings) or Ratings.names_store(source):
        return Ratings.read(source, **how)
    return tables.scan(source, kind, piece_rows=BATCH_ROWS, **how)


def rated_triples(source: Ratings | tables.Scan, users: Axis, items: Axis) -> Blocks:
    """Test ratings by position on a model's axes."""
    if isinstance(source, Ratings):
        return source.matrix.triples_on(users, items).keep()
    return map_batches(source, _located, users.finder(), items.finder())


def _located(batch: tables.Batch, find_user: Any, find_item: Any) -> Triples:
    return Entries.parse(batch).located(find_user, find_item)


class Pairs:
    """Pairs to predict, by position and with their ids as given."""

    def __init__(self, source: Ratings | tables.Scan, users: Axis, items: Axis) -> None:
        if isinstance(source, Ratings):
            matrix = source.matrix
            labels = matrix.triples_on(matrix.rows, matrix.columns).map(
                _labels, matrix.rows.labeller(), matrix.columns.labeller()
            )
            self.triples, self.ids = matrix.triples_on(users, items).keep(), labels
            return
        parsed = map_batches(source, _with_ids, users.finder(), items.finder())
        # Text comes back as numbers where the model's ids are numbers and every one here is, too.
        with_text = parsed.pick(2).sum() if len(parsed) else (0, 0)
        types = [
            declared or (pa.string() if text or "string" in axis.id_type else pa.int64())
            for declared, text, axis in zip(source.id_types, with_text, (users, items), strict=True)
        ]
        self.triples, self.ids = parsed.pick(0), parsed.pick(1).map(_typed, types)

    def tables(self, columns: dict[str, Blocks], flag_unknown: bool) -> Blocks:
        """Arrow tables of the ids and the given columns."""
        flags = self.triples.map(unknown) if flag_unknown else None
        return self.ids.map(_table, flags, tuple(columns), *columns.values()).keep()


def _labels(triples: Triples, label_user: Any, label_item: Any) -> list[pa.Array]:
    return [label_user(triples.rows), label_item(triples.columns)]


def _with_ids(batch: tables.Batch, find_user: Any, find_item: Any) -> tuple:
    entries = Entries.parse(batch)
    ids = [batch.table[name].combine_chunks() for name in ("row", "column")]
    with_text = len(entries.row_ids.text), len(entries.column_ids.text)
    return entries.located(find_user, find_item), ids, with_text


def _typed(ids: list[pa.Array], types: list[pa.DataType]) -> list[pa.Array]:
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    return [column.cast(kind) for column, kind in zip(ids, plain, strict=True)]


def _table(
    ids: list[pa.Array], flags: np.ndarray | None, names: tuple[str, ...], *columns: np.ndarray
) -> pa.Table:
    arrays = dict(zip(("user", "item", *names), [*ids, *columns], strict=True))
    if flags is not None:
        arrays |= {"unknown_user": flags % 2 == 1, "unknown_item": flags > 1}
    return as_table(arrays)


def deliver(results: Any, output: Any, overwrite: bool, lazily: bool = False) -> Any:
    """Blocks of Arrow tables as a pandas frame, a Dask frame or, for an `output`, a file.

    The output "-" is standard output. Writing returns the number of rows.
    """
    if output is not None:
        return tables.write(results, None if output == "-" else output, overwrite=overwrite)
    if lazily:
        import dask.dataframe as dd

        return dd.from_delayed(results.map(pa.Table.to_pandas).to_delayed())
    return pa.concat_tables(results).to_pandas()
