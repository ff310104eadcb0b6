"""A rating model's error, by how many training ratings the user has."""

from itertools import pairwise
from typing import Any

import numpy as np

from dcf.data.matrix import Triples
from dcf.engine import Table
from dcf.errors import InputError
from dcf.models.prediction import opened, rated_triples

FEWEST = (0, 1, 3, 6, 11, 21, 51, 101)  # ratings of the users in each group
GROUPS = (
    *(f"{low}" if stop == low + 1 else f"{low}–{stop - 1}" for low, stop in pairwise(FEWEST)),
    f"{FEWEST[-1]}+",
)


def errors_by_activity(model: Any, test: Any, **how: Any) -> dict[str, dict[str, float]]:
    """For each group with test ratings: `count`, `mae` and the bias baseline's `baseline_mae`."""
    source = opened(test, "ratings", **how)
    model.complete()
    with model._planned("evaluating", source):
        own, baseline = model._predictors(baseline=True)
        triples = rated_triples(source, own.users, own.items)
        if not len(triples):
            raise InputError("the test data has no ratings")
        counts = own.users.whole(model.fitted_.ratings.by_row.counts())
        sums = triples.map(_sums, counts, own.errors(triples), baseline.errors(triples)).sum()
    return {
        group: {"count": int(count), "mae": errors / count, "baseline_mae": base / count}
        for group, (count, errors, base) in zip(GROUPS, sums.T.tolist(), strict=True)
        if count
    }


def _sums(triples: Triples, counts: Table, *errors: np.ndarray) -> np.ndarray:
    users = triples.rows.view(np.int32)
    rated = np.where(users < 0, 0, counts.take(users.clip(min=0)))
    groups = np.searchsorted(FEWEST, rated, side="right") - 1
    weights = (None, *map(np.abs, errors))
    return np.array([np.bincount(groups, each, len(FEWEST)) for each in weights], float)
