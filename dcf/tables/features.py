"""Attribute tables, melted to (id, feature, value). Each column's encoding is fixed by a sample."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcf.errors import InputError
from dcf.tables import names
from dcf.tables.arrays import from_numpy, from_strings, to_numpy
from dcf.tables.cells import as_ids, as_numbers, as_text, sample_numbers, without_markers
from dcf.tables.columns import ambiguous, resolve
from dcf.tables.pieces import Batch, Source
from dcf.tables.times import holds_dates

_AGE_GROUPS = ("1-17", "18-24", "25-34", "35-44", "45-49", "50-55", "56+")
_AGE_STARTS = (18, 25, 35, 45, 50, 56)
_CODE_NAME = re.compile(r"zip|postal|postcode|(code|[_ ]id|:token)$")
_PROSE_NAME = re.compile(r"(title|url|description)$|^name$")
_ENOUGH_ROWS = 20  # to tell that values do not repeat


@dataclass(frozen=True)
class Attribute:
    position: int
    name: str
    encoding: Literal["number", "vector", "category", "age group"]
    separator: str = "|"  # between the members of a list written as text

    def melt(
        self, cells: pa.Array, decimal: str, missing: str | None
    ) -> tuple[np.ndarray, pa.Array, np.ndarray]:
        """The row index, name and value of each feature."""
        if self.encoding in ("number", "age group"):
            values = as_numbers(cells, self.name, decimal, missing)
            rows = np.flatnonzero(np.nan_to_num(values))
            if self.encoding == "number":
                return rows, pa.repeat(from_strings([self.name])[0], len(rows)), values[rows]
            groups = from_numpy(np.digitize(values[rows], _AGE_STARTS))
            return rows, self._named(from_strings(_AGE_GROUPS).take(groups)), np.ones(len(rows))
        rows, members = self.members(cells)
        if self.encoding == "vector":
            places = from_numpy(np.arange(len(rows)) - np.searchsorted(rows, rows))
            values = np.nan_to_num(as_numbers(members, self.name, decimal, missing))
            return rows, self._named(as_text(places)), values
        members = as_text(members)
        # "None" and "NA" can be real categories, such as an occupation or a country.
        absent = from_strings(["", "(no genres listed)", "nan", missing or ""])
        present = pc.and_not(members.is_valid(), pc.is_in(members, value_set=absent))
        found = pa.table({"row": from_numpy(rows), "member": members}).filter(present)
        coded = found["member"].combine_chunks().dictionary_encode()
        rows, codes = to_numpy(found["row"].combine_chunks()), to_numpy(coded.indices)
        once = np.sort(np.unique(rows * len(coded.dictionary) + codes, return_index=True)[1])
        features = self._named(coded.dictionary).take(from_numpy(codes[once]))
        return rows[once], features, np.ones(len(once))

    def members(self, cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
        """Each member of each cell's list, with its row. A plain value is a list of one."""
        if _is_list(cells.type):
            lengths = to_numpy(pc.list_value_length(cells))
            return np.repeat(np.arange(len(cells)), lengths), cells.flatten()
        rows, members = self.members(pc.split_pattern(as_text(cells), self.separator))
        return rows, pc.utf8_trim_whitespace(members)

    def _named(self, members: pa.Array) -> pa.Array:
        name, equals = from_strings([self.name, "="])
        return pc.binary_join_element_wise(name, members, equals)


@dataclass(frozen=True)
class Features:
    id: int
    attributes: tuple[Attribute, ...]
    decimal: str
    missing: str | None

    @property
    def positions(self) -> list[int]:
        return [self.id, *(attribute.position for attribute in self.attributes)]

    def __call__(self, cells: Sequence[pa.Array]) -> Batch:
        ids = as_ids(cells[0], "id")
        melted = [
            attribute.melt(column, self.decimal, self.missing)
            for attribute, column in zip(self.attributes, cells[1:], strict=True)
        ]
        rows = np.concatenate([part[0] for part in melted])
        values = np.concatenate([part[2] for part in melted], dtype=np.float32)
        order = np.argsort(rows, kind="stable")  # so that batch boundaries leave no trace
        order = order[values[order] != 0]
        table = {
            "row": ids.take(from_numpy(rows[order])),
            "column": pa.concat_arrays([part[1] for part in melted]).take(from_numpy(order)),
            "value": from_numpy(values[order]),
        }
        return Batch(pa.table(table), 0)


def _is_list(type: pa.DataType) -> bool:
    return isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def id_position(source: Source) -> int:
    """The first column named as an id, or else the first column."""
    header = list(source.header or [])
    by_role = [*names.matches(header, names.USER), *names.matches(header, names.ITEM)]
    bare = [p for p, name in enumerate(header) if names.simplified(name) == "id"]
    suffixed = [
        p for p, name in enumerate(header) if re.search(r"[_ ](?i:id)\b|[a-z]I[dD]\b", name)
    ]
    certain = [p for p in by_role if names.simplified(header[p]).endswith("id") or p == 0]
    for found in (certain, bare, suffixed):
        if found:
            return min(found)
    return next((p for p in by_role if header[0] == "" and p == 1), 0)


def choose_attributes(source: Source, wanted: Sequence[str]) -> tuple[int, list[Attribute]]:
    id, *chosen = resolve(source, wanted) or [id_position(source)]
    if chosen:
        return id, [_attribute(source, position) for position in chosen]
    attributes = [_attribute(source, p) for p in range(len(source.sample)) if p != id]
    useful = [attribute for attribute in attributes if _can_be_shared(source, attribute)]
    if not useful:
        raise ambiguous(source, "found no attribute that ids share")
    return id, useful


def _attribute(source: Source, position: int) -> Attribute:
    cells, label = source.sample[position], source.label(position).lower()
    name = re.sub(r":(token|float)(_seq)?$", "", label)
    if _is_list(cells.type):
        vector = pa.types.is_floating(cells.type.value_type)
        return Attribute(position, name, "vector" if vector else "category")
    if label.endswith("_seq") and name != label:
        return Attribute(position, name, "vector" if ":float" in label else "category", " ")
    if source.typed:
        numeric = pa.types.is_primitive(cells.type) and not pa.types.is_temporal(cells.type)
        numeric = numeric or pa.types.is_decimal(cells.type)
    else:
        # A few bad cells in a numeric column are errors to report, not categories.
        padded = to_numpy(pc.match_substring_regex(without_markers(cells), r"^0\d")).any()
        numeric = sample_numbers(cells) is not None and not padded
    coded = _CODE_NAME.search(label)
    return Attribute(position, name, "number" if numeric and not coded else "category")


def _can_be_shared(source: Source, attribute: Attribute) -> bool:
    """Titles, URLs and zip codes make no two ids alike, and dates or an index would swamp all."""
    cells = source.sample[attribute.position]
    name = source.header[attribute.position] if source.header else attribute.name
    if names.is_row_number(name) or names.stem(name) == "timestamp" or holds_dates(cells):
        return False
    if attribute.encoding != "category":
        return True
    if _PROSE_NAME.search(attribute.name):
        return False
    members = attribute.melt(cells, source.decimal, None)[1]
    return len(members) < _ENOUGH_ROWS or len(members.unique()) <= len(members) / 2


def movielens_attributes(source: Source) -> tuple[int, list[Attribute]]:
    """The encodings of Gu, Zhou and Ding (2010), section 7.1."""
    sample = source.sample

    def only(position: int, *values: str) -> bool:
        return set(as_text(sample[position]).to_pylist()) <= {*values, ""}

    if len(sample) in (4, 5):  # u.user has the age first, users.dat the gender
        for gender, age in ((2, 1), (1, 2)):
            if only(gender, "M", "F") and sample_numbers(sample[age]) is not None:
                return 0, [
                    Attribute(gender, "gender", "category"),
                    Attribute(age, "age", "age group"),
                    Attribute(3, "occupation", "category"),
                ]
    if len(sample) == 24 and all(only(p, "0", "1") for p in range(5, 24)):
        return 0, [Attribute(p, f"genre={p - 5}", "number") for p in range(5, 24)]
    if len(sample) == 3 and sample_numbers(sample[2]) is None:
        return 0, [Attribute(2, "genre", "category")]
    raise InputError(
        f"{source.name}: expected the columns of MovieLens's u.user, u.item, users.dat, "
        "movies.dat or movies.csv; use features: for other tables"
    )
