"""What every model that ranks items offers: `recommend`, `similar`, `explain` and `export`."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from dcf import store, tables
from dcf.data import Ratings
from dcf.data.ids import Ids
from dcf.data.ratings import Columns
from dcf.engine import Blocks, Stripe
from dcf.errors import InputError
from dcf.models import likeness
from dcf.models.base import Model, with_targets
from dcf.models.directory import rated_items
from dcf.models.listing import Desk, Request, for_all
from dcf.models.measures import ENTRY_BYTES, measure
from dcf.models.prediction import count_unknown, deliver
from dcf.models.scoring import Query, Scorer, item_counts, popularity
from dcf.tables.arrays import as_table, from_numpy, from_strings

logger = logging.getLogger("dcf")
TOP = 10
NEW_USER = from_strings(["new"])


@dataclass(kw_only=True, eq=False, repr=False)
class Ranker(Model):
    """A subclass defines `vectors`, or else `scorer`."""

    def vectors(self) -> tuple[Blocks, Blocks, np.ndarray]:
        """The vectors whose inner product is the score: of users, items and an unknown user."""
        raise InputError(f"a {self.name} model has no vectors")

    def scorer(self) -> Scorer:
        return Scorer.of_vectors(self._fitted().ratings, *self.vectors())

    def newcomer(self, history: Stripe, desk: Desk) -> Any:
        """The features of a user who has only this one row of ratings."""
        raise NotImplementedError

    def reasons(self, desk: Desk, user: int, query: Query, item: int) -> dict[str, Any]:
        """Arrays with an entry for each term of a score, its `contribution` among them."""
        terms = query.features[0] * desk.search.vectors(np.array([item]))[0]
        return {"factor": np.arange(len(terms)), "contribution": terms}

    def likeness(self, name: str) -> Scorer:
        """How alike any two "users" or "items" are."""
        return likeness.of_ratings(self._fitted().ratings, name)

    def formula(self) -> dict[str, Any]:
        """What `export` says about its vectors."""
        return {"score": "user · item"}

    def complete(self) -> None:
        fitted = self._fitted()
        if "counts" not in fitted.state:
            fitted.state["counts"] = item_counts(fitted.ratings)

    def _cached(self, key: str, make: Callable[[], Any]) -> Any:
        cache = self._fitted().cache
        if key not in cache:
            cache[key] = make()
        return cache[key]

    def _desk(self) -> Desk:
        return self._cached("desk", lambda: Desk(self.scorer()))

    def recommend(
        self,
        users: Any = None,
        top: int = TOP,
        *,
        history: Any = None,
        allow: Any = None,
        deny: Any = None,
        include_seen: bool = False,
        items: Any = None,
        output: Any = None,
        overwrite: bool = False,
    ) -> Any:
        """A frame of user, item, rank and score, with the `top` best items of each user.

        Args:
            users: an id or a list of them; by default all. An unknown user is taken as an average
                one, and counted in `attrs["unknown"]`.
            history: instead, a new user's items; or with ratings, as a mapping, pairs or a frame.
            allow, deny: the only items to list, and items never to list: ids, or a file of them.
            include_seen: also list items that the user has rated.
            items: a table of ids and titles, which adds the column `title`.
            output: write a `.csv` or `.parquet` file instead, and return the number of rows.
        """
        desk = self._desk()
        allowed = None if allow is None else desk.columns.mask(allow, "--allow")
        if deny is not None:
            allowed = ~desk.columns.mask(deny, "--deny") & (True if allowed is None else allowed)
        titles = desk.columns.titles(items)
        request = Request(checked_top(top), ("user", "item"), allowed, include_seen, titles)
        if history is None:
            return _listed(desk, users, request, output, overwrite)
        if users is not None:
            raise InputError("give --user or --history, not both")
        answer = desk.answer(self._new_query(history), NEW_USER, request)
        return deliver([answer], output, overwrite)

    def _new_query(self, history: Any) -> Query:
        desk, usual = self._desk(), self._fitted().ratings.summary.mean
        pairs = rated_items(history)
        positions, _ = desk.columns.find([item for item, _ in pairs])
        try:
            values = np.array([usual if r is None else r for _, r in pairs], np.float32)
        except (TypeError, ValueError):
            values = np.array([np.nan])
        if not np.isfinite(values).all():
            raise InputError("the ratings in --history must be finite numbers")
        if unknown := np.count_nonzero(positions < 0):
            logger.warning(f"{unknown:,} of the {len(pairs):,} items in --history are unknown")
        columns, places = np.unique(positions, return_index=True)
        columns, values = columns[columns >= 0].astype(np.uint32), values[places[columns >= 0]]
        row = Stripe(np.array([0, len(columns)]), columns, values)
        return Query(self.newcomer(row, desk) if len(columns) else desk.scorer.fallback, row)

    def similar(
        self,
        ids: Any = None,
        top: int = TOP,
        *,
        of: str = "items",
        items: Any = None,
        output: Any = None,
        overwrite: bool = False,
    ) -> Any:
        """A frame of the `top` most similar "items" or "users" to some `ids`, or to each.

        The other arguments are those of `recommend`.
        """
        if of not in ("items", "users") or (of == "users" and items is not None):
            raise InputError("similar is of items or of users, and only items have titles")
        desk = self._cached(f"similar {of}", lambda: Desk(self.likeness(of), of, of))
        request = Request(checked_top(top), (of[:-1], "similar"), titles=desk.columns.titles(items))
        if ids is not None:
            _known(desk.rows, ids, of[:-1])
        return _listed(desk, ids, request, output, overwrite)

    def explain(
        self,
        user: Any,
        item: Any,
        *,
        items: Any = None,
        output: Any = None,
        overwrite: bool = False,
    ) -> Any:
        """A frame of the terms of a score, largest first. Their `contribution`s add up to it."""
        desk = self._desk()
        users, (column,) = _known(desk.rows, [user], "user"), _known(desk.columns, [item], "item")
        terms = self.reasons(desk, int(users[0]), desk.search.query(users), int(column))
        if "item" in terms:
            if items is not None:
                terms["title"] = desk.columns.titles(items).take(from_numpy(terms["item"]))  # type: ignore[union-attr]
            terms["item"] = desk.columns.label(terms["item"])
        order = from_numpy(np.argsort(-terms["contribution"], kind="stable"))
        return deliver([as_table(terms).take(order)], output, overwrite)

    def export(self, folder: store.Location, *, overwrite: bool = False) -> dict[str, Any]:
        """Write `users.parquet` and `items.parquet`, of ids and vectors, and `vectors.json`."""
        *sides, fallback = self.vectors()
        url, scorer = store.locate(folder), self._desk().scorer
        files, path = store.filesystem(url)
        for name in ("users.parquet", "items.parquet", "vectors.json"):
            if not overwrite and files.exists(f"{path}/{name}"):
                raise InputError(f"{url}/{name} exists; pass --overwrite to replace it")
        about = {"model": self.name, "width": fallback.shape[1], **self.formula()}
        axes = scorer.rows, scorer.columns
        store.remove(f"{url}/vectors.json")  # written last, to show that both sides belong together
        with scorer.planned("exporting", sum(map(len, axes)) * scorer.row_bytes // 32):
            for name, axis, vectors in zip(("user", "item"), axes, sides, strict=True):
                blocks = vectors.map(_vector_table, axis.blocks, axis.id_type, name)
                target = f"{url}/{name}s.parquet"
                about[f"{name}s"] = tables.write(blocks, target, overwrite=overwrite)
        whole = {**about, "unknown_user": fallback[0].tolist()}
        files.pipe_file(f"{path}/vectors.json", json.dumps(whole, indent=1).encode())
        return about

    def evaluate(
        self,
        test: Any,
        *,
        top: int | None = TOP,
        columns: Columns = None,
        missing: str | float | None = None,
    ) -> dict[str, Any]:
        """How well each test user's `top` unseen items match the test, beside popularity."""
        top = TOP if top is None else top
        return self._checked_scores(
            self._ranking_scores(test, top, columns=columns, missing=missing)
        )

    def _ranking_scores(self, test: Any, top: int, **how: Any) -> dict[str, Any]:
        top = checked_top(top)
        Ranker.complete(self)
        held_out = Ratings.read(test, **how).matrix
        scores, fitted = measure(self.scorer(), held_out, top), self._fitted()
        baseline = measure(popularity(fitted.ratings, fitted.state["counts"]), held_out, top)
        del baseline["users"]
        with self.planned("evaluating", task=ENTRY_BYTES * max(held_out.by_row.sizes)):
            counts = count_unknown(held_out.triples_on(fitted.ratings.rows, fitted.ratings.columns))
        return {"top": top, **scores, **counts, "popularity": baseline}

    @staticmethod
    def _checked_scores(scores: dict[str, Any]) -> dict[str, Any]:
        if scores["unknown"] > scores["count"] / 2:
            logger.warning(
                f"{scores['unknown']:,} of {scores['count']:,} test rows have an id that the model "
                "does not know; check the columns and the ids, and shuffle rows before a split"
            )
        return scores

    def score(self, test: Any, y: Any = None) -> float:
        """nDCG@10, for scikit-learn."""
        return float(self.evaluate(with_targets(test, y))["ndcg"])


def checked_top(top: Any) -> int:
    if not isinstance(top, Integral) or not 1 <= int(top) < 2**31:
        raise InputError(f"--top must be a whole number from 1 up, not {top!r}")
    return int(top)


def _known(directory: Any, ids: Any, kind: str) -> np.ndarray:
    positions, labels = directory.find(ids)
    for index in np.flatnonzero(positions < 0):
        raise InputError(f"the model has no {kind} {labels[index].as_py()!r}")
    return positions


def _listed(desk: Desk, ids: Any, request: Request, output: Any, overwrite: bool) -> Any:
    scorer = desk.scorer
    if ids is None:
        results = len(scorer.rows) * min(request.top, len(scorer.columns))
        with scorer.planned("ranking", results):
            return deliver(for_all(scorer, request), output, overwrite)
    positions, labels = desk.rows.find(ids)
    if not len(positions):
        raise InputError(f"the list of {request.names[0]}s is empty")
    if unknown := int(np.count_nonzero(positions < 0)):
        logger.info(f"{unknown:,} of {len(positions):,} users are unknown, and taken as average")
    frame = deliver(desk.answers(positions, labels, request), output, overwrite)
    if output is None:
        frame.attrs["unknown"] = unknown
    return frame


def _vector_table(vectors: np.ndarray, ids: Ids, id_type: str, name: str) -> pa.Table:
    lists = pa.FixedSizeListArray.from_arrays(from_numpy(vectors.ravel()), vectors.shape[1])
    return as_table({name: ids.labels(id_type), "vector": lists})
