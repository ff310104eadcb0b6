"""Ratings, pairs, edges and titles from the chosen columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcf.tables.arrays import from_numpy, from_strings
from dcf.tables.cells import as_ids, as_numbers, as_text, refuse
from dcf.tables.columns import Roles
from dcf.tables.pieces import Batch
from dcf.tables.times import as_times

WORDS = {
    "ratings": ("user", "item", "rating", "time"),
    "pairs": ("user", "item"),
    "edges": ("source", "target", "weight"),
    "features": ("id", "feature", "value"),  # of a matrix
}


@dataclass(frozen=True)
class Entries:
    kind: str
    roles: Roles
    missing: str | None
    decimal: str
    date_format: str | None
    symmetric: bool

    @property
    def positions(self) -> list[int]:
        return [position for position in self.roles if position is not None]

    def __call__(self, cells: Sequence[pa.Array]) -> Batch:
        words = WORDS[self.kind]
        row, column = as_ids(cells[0], words[0]), as_ids(cells[1], words[1])
        if self.kind == "pairs":
            return Batch(pa.table({"row": row, "column": column}), 0)
        if self.roles.value is None:
            values = np.ones(len(row), np.float32)
        else:
            values = as_numbers(cells[2], words[2], self.decimal, self.missing)
        if self.kind == "edges" and self.roles.value is not None:
            refuse(cells[2], values < 0, "the weight {} is negative")
        table = pa.table({"row": row, "column": column, "value": from_numpy(values)})
        if self.roles.time is not None:
            table = table.append_column("time", from_numpy(as_times(cells[-1], self.date_format)))
        dropped = np.isnan(values)
        skipped = int(np.count_nonzero(dropped))
        if self.kind == "features":
            dropped |= values == 0
        if dropped.any():
            table = table.filter(from_numpy(~dropped))
        if self.symmetric:
            mirror = table.filter(pc.not_equal(table["row"], table["column"]))
            mirror = mirror.select(["column", "row", "value"]).rename_columns(table.column_names)
            table = pa.concat_tables([table, mirror])
        if self.kind == "features":
            table = table.set_column(1, "column", table["column"].cast(pa.string()))
        return Batch(table, skipped)


@dataclass(frozen=True)
class Labels:
    """Ids, and their titles if there is a second position."""

    positions: Sequence[int]

    def __call__(self, cells: Sequence[pa.Array]) -> Batch:
        columns = {"row": as_ids(cells[0], "id")}
        if len(cells) > 1:
            columns["title"] = pc.fill_null(as_text(cells[1]), from_strings([""])[0])
        return Batch(pa.table(columns), 0)
