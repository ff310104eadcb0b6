"""The ratings that users hold."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from dcf import store
from dcf.data import splits
from dcf.data.ingest import Report, ingest
from dcf.data.matrix import Matrix, building
from dcf.engine import Blocks
from dcf.errors import InputError

Columns = str | Sequence[str | int] | None


class Ratings:
    """A user-by-item matrix in blocks, in memory or on disk as the budget allows."""

    def __init__(
        self, matrix: Matrix, report: Report | None = None, url: str = "", depth: int = 0
    ) -> None:
        self.matrix = matrix
        self.report = report
        self.url = url  # of the store that the matrix is read from
        self.depth = depth  # how many splits these ratings came through

    @classmethod
    def read(
        cls, source: Any, *, columns: Columns = None, missing: str | float | None = None
    ) -> "Ratings":
        """Open a store, or ingest files, a data frame, a sparse matrix or a Dask array.

        Args:
            columns: user, item, rating and time, by name or by position from 1.
            missing: a rating that stands for no rating.
        """
        if not isinstance(source, Ratings) and not cls.names_store(source):
            return cls(*ingest(source, "ratings", columns=columns, missing=missing))
        if columns is not None or missing is not None:
            raise InputError("--columns and --missing apply to files and frames, not to a store")
        if isinstance(source, Ratings):
            return source
        record = store.read_record(_sole(source), "ratings")
        matrix, report = Matrix.read(record, record.content["matrix"]), record.content["report"]
        return cls(matrix, report and Report(**report), record.url, record.content.get("depth", 0))

    @staticmethod
    def names_store(source: Any) -> bool:
        return store.is_store(_sole(source))

    @property
    def has_values(self) -> bool:
        """False if the input had only users and items."""
        return self.report is None or self.report.has_values

    def save(self, location: store.Location, *, overwrite: bool = False) -> "Ratings":
        """Write a store, and return the ratings as read from it."""
        with store.writing(location, "ratings", overwrite) as record, self._plan("saving"):
            record.content["matrix"] = self.matrix.write(record)
            record.content["depth"] = self.depth
            record.content["report"] = self.report and asdict(self.report)
        saved = Ratings.read(location)
        if self.url == record.url:  # the arrays that it read have just been replaced
            self.matrix = saved.matrix
        return saved

    def append(
        self, source: Any, *, columns: Columns = None, missing: str | float | None = None
    ) -> "Ratings":
        """These ratings and those of `source`, which win where neither has a later time."""
        added = Ratings.read(source, columns=columns, missing=missing)
        report = added.report or Report("ratings", 0, 0)
        if not added.has_values and not self.matrix.summary.is_binary:
            raise InputError("the new rows have no rating column, and the old ones have; add it")
        if self.matrix.times is None and added.matrix.times is not None:
            logging.getLogger("dcf").warning("the old ratings have no times, so none are kept")
        matrix = self.matrix.overlaid(added.matrix)
        repeated = report.repeated + len(self) + len(added) - len(matrix)
        return Ratings(matrix, replace(report, repeated=repeated), depth=self.depth)

    def split(
        self,
        test_size: float = 0.2,
        *,
        seed: int = 0,
        per_user: int | None = None,
        by_time: bool = False,
    ) -> tuple["Ratings", "Ratings"]:
        """Training and test ratings.

        Args:
            test_size: the share to hold out.
            per_user: instead, hold out this many ratings of each user who has more.
            by_time: hold out the newest ratings, not random ones.
        """
        if not 0 < test_size < 1:
            raise InputError(f"--test-size must be between 0 and 1, not {test_size}")
        if per_user is not None and (by_time or per_user < 1):
            raise InputError("--per-user must be at least 1, and excludes --by-time")
        with self._plan("splitting"):
            if per_user is not None:
                return self._divide(splits.per_user(self.matrix, self._salted(seed), per_user))
            if by_time:
                return self._divide(splits.latest(self.matrix, test_size))
            return self._divide(splits.at_random(self.matrix, self._salted(seed), 0, test_size))

    def folds(
        self, count: int = 5, *, seed: int = 0, per_user: int | None = None
    ) -> Iterator[tuple["Ratings", "Ratings"]]:
        """Training and test ratings for each fold of ratings or, with `per_user`, of users."""
        if count < 2:
            raise InputError(f"--folds must be at least 2, not {count}")
        for fold in range(count):
            span = fold / count, (fold + 1) / count
            with self._plan("splitting"):
                if per_user is None:
                    pair = self._divide(splits.at_random(self.matrix, self._salted(seed), *span))
                else:
                    pair = self._divide(
                        splits.per_user(self.matrix, self._salted(seed), per_user, *span)
                    )
            yield pair

    def _salted(self, seed: int) -> int:
        """A part of a split needs new draws: by the old ones it would all land on one side."""
        return seed + (self.depth << 40)

    def _plan(self, job: str) -> Any:
        return building(job, len(self), max(self.matrix.by_row.sizes))

    def _divide(self, held_out: Blocks) -> tuple["Ratings", "Ratings"]:
        train, test = splits.divide(self.matrix, held_out)
        if not len(train) or not len(test):
            raise InputError(f"this split of {len(self):,} ratings leaves one side empty")
        train, test = train.compacted(), test.compacted()
        return Ratings(train, depth=self.depth + 1), Ratings(test, depth=self.depth + 1)

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.matrix.rows), len(self.matrix.columns)

    @property
    def users(self) -> Any:
        """The id of each row, as a pandas Index."""
        return self.matrix.rows.to_index("user")

    @property
    def items(self) -> Any:
        """The id of each column, as a pandas Index."""
        return self.matrix.columns.to_index("item")

    def to_dask(self) -> Any:
        """A lazy Dask array of `sparse` chunks, in the order of `users` and `items`."""
        return self.matrix.to_dask()

    def to_frame(self) -> Any:
        """All ratings as a pandas frame with the columns user, item and rating."""
        import pandas as pd

        frames, users, items = [], self.users, self.items
        for start, stripe in zip(self.matrix.rows.starts, self.matrix.by_row.blocks, strict=False):
            ids = {"user": users[start + stripe.rows()], "item": items[stripe.columns]}
            frames.append(pd.DataFrame({**ids, "rating": stripe.values}))
        return pd.concat(frames, ignore_index=True)

    def info(self) -> dict[str, Any]:
        """Counts and scale, and for ingested ratings what was understood of the input."""
        matrix, summary = self.matrix, self.matrix.summary
        return {
            "kind": "ratings",
            "ratings": len(self),
            "users": len(matrix.rows),
            "items": len(matrix.columns),
            "scale": [summary.low, summary.high],
            "mean": summary.mean,
            "has_times": matrix.times is not None,
            "blocks": [len(matrix.rows.blocks), len(matrix.columns.blocks)],
            **(self.report.shown() if self.report else {}),
        }

    def __repr__(self) -> str:
        return f"<Ratings: {len(self):,} by {self.shape[0]:,} users of {self.shape[1]:,} items>"


def _sole(source: Any) -> Any:
    """The command line gives a list, even of one."""
    return source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
