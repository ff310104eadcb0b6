"""How good ranked lists are, by held-out ratings. docs/top-n.md defines each measure."""

from functools import lru_cache, reduce
from typing import Any

import numpy as np

from dcf.data import Matrix
from dcf.engine import Blocks, Stripe, Table
from dcf.models.scoring import Scorer, Search, bands

ENTRY_BYTES = 100  # for each test rating of a block
MEASURES = ("ndcg", "precision", "recall", "map", "hit_rate", "lenskit_ndcg_at_n", "lenskit_ndcg")


def per_user(scorer: Scorer, test: Matrix, top: int) -> Blocks:
    """For each block of `test`: a row of `MEASURES` for each user who has ratings in it, and a bit
    for each item that was recommended."""
    users = test.rows.positions_in(scorer.rows)
    items = test.columns.whole(test.columns.positions_in(scorer.columns))
    return test.by_row.blocks.map(_measure_block, users, items, top, *scorer.arguments())


def measure(scorer: Scorer, test: Matrix, top: int) -> dict[str, Any]:
    """The mean of each measure over the test's users, known or not, and the coverage."""
    with scorer.planned("evaluating", 0, task=ENTRY_BYTES * max(test.by_row.sizes)):
        parts = per_user(scorer.held(), test, top).map(_summed).collect()
    totals, counts, bits = zip(*parts, strict=True)
    covered = int(np.bitwise_count(reduce(np.bitwise_or, bits)).sum())
    means = dict(zip(MEASURES, (np.sum(totals, axis=0) / sum(counts)).tolist(), strict=True))
    return {**means, "coverage": covered / len(scorer.columns), "users": sum(counts)}


def _summed(block: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, int, np.ndarray]:
    return block[0].sum(axis=0), len(block[0]), block[1]


def _measure_block(
    test: Stripe, users: np.ndarray, items: Table, top: int, queries: Any, *rest: Any
) -> tuple[np.ndarray, np.ndarray]:
    search, tested = Search(lru_cache(1)(queries), *rest), np.flatnonzero(test.counts())
    offsets = np.append(0, test.offsets[tested + 1])
    test, users = Stripe(offsets, items.take(test.columns), test.values), users[tested]
    values = np.empty((len(users), len(MEASURES)))
    covered = np.zeros(search.column_starts[-1], bool)
    for band in bands(len(users), top):
        query, held_out = search.query(users[band]), test.band(band.start, band.stop)
        lists = search.best(query, top).positions
        scores = search.scores(query, held_out.rows(), held_out.columns)
        values[band] = _measures(lists, held_out, scores, top)
        covered[lists[lists >= 0]] = True
    return values, np.packbits(covered)


def _measures(lists: np.ndarray, test: Stripe, scores: np.ndarray, top: int) -> np.ndarray:
    """`test` has no empty row, and column -1 for unknown items. `scores` are of its entries."""
    rows, counts = test.rows().astype(np.int64), test.counts()
    gains = test.values.clip(min=0).astype(float)
    ranks, places = np.arange(1, lists.shape[1] + 1), np.arange(len(rows)) - test.offsets[rows] + 1

    pairs = (rows << 32) + test.columns
    order = np.argsort(pairs, kind="stable")
    listed = (np.arange(len(lists))[:, None] << 32) + lists
    entries = order[np.searchsorted(pairs[order], listed).clip(max=len(order) - 1)]
    hits = (pairs[entries] == listed) & (lists >= 0)
    found = hits.sum(axis=1)

    def by_user(terms: np.ndarray) -> np.ndarray:
        return np.bincount(rows, terms, len(lists))

    ideal = gains[np.lexsort((-gains, rows))] * _lenskit_discount(places)
    ordered = gains[np.lexsort((-scores, rows))] * _lenskit_discount(places)
    perfect = np.cumsum(1 / np.log2(np.arange(min(top, counts.max())) + 2))
    return np.column_stack(
        [
            np.cumsum(hits / np.log2(ranks + 1), axis=1)[:, -1] / perfect[counts.clip(max=top) - 1],
            found / top,
            found / counts,
            (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / counts.clip(max=top),
            found > 0,
            _share(
                (hits * gains[entries] * _lenskit_discount(ranks)).sum(axis=1),
                by_user(ideal * (places <= top)),
            ),
            _share(by_user(ordered), by_user(ideal)),
        ]
    )


def _lenskit_discount(ranks: np.ndarray) -> np.ndarray:
    return 1 / np.log2(ranks).clip(min=1)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
