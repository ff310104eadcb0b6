"""Deciding which columns hold the ids, the value and the time, or refusing to guess."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcf.errors import InputError
from dcf.tables import names
from dcf.tables.cells import sample_numbers
from dcf.tables.pieces import Source
from dcf.tables.times import holds_dates, holds_spreadsheet_days, holds_times

_ENOUGH_ROWS = 10  # fewer can count upwards by chance
_LARGEST_SCALE = 10


class Roles(NamedTuple):
    row: int
    column: int
    value: int | None = None
    time: int | None = None


def split(columns: str | Sequence[str | int] | None) -> list[str]:
    parts = columns.split(",") if isinstance(columns, str) else [] if columns is None else columns
    return [str(part).strip() for part in parts]


def resolve(source: Source, wanted: Sequence[str]) -> list[int]:
    """Positions from 0, for names or positions from 1."""
    header, positions = list(source.header or []), []
    for name in wanted:
        simple = names.simplified(name)
        found = [i for i, h in enumerate(header) if h == name] or [
            i for i, h in enumerate(header) if names.simplified(h) == simple
        ]
        if name.isdecimal():
            found = [int(name) - 1] if 0 < float(name) <= len(source.sample) else []
        if len(found) != 1:
            raise InputError(
                f"{source.name}: --columns needs one column {name!r} but found {len(found)}; "
                f"give names, or positions from 1, of {_listed(source)}"
            )
        positions += found
    if len(set(positions)) < len(positions):
        raise InputError(f"--columns names a column twice: {','.join(wanted)}")
    return positions


def choose(source: Source, kind: str, wanted: Sequence[str]) -> Roles:
    if wanted:
        if not 2 <= len(wanted) <= 4:
            raise InputError(f"--columns takes USER,ITEM[,RATING[,TIME]], not {','.join(wanted)}")
        return Roles(*resolve(source, wanted[:2] if kind == "pairs" else wanted))
    if len(source.sample) < 2:
        raise InputError(f"{source.name}: needs two id columns but has only {_listed(source)}")
    if source.matrix:
        return Roles(0, 1, 2 if len(source.sample) > 2 else None)
    row, column = _ids(source, kind)
    if kind == "pairs":
        return Roles(row, column)
    others = [p for p in _candidates(source) if p not in (row, column)]
    value = _named(source, names.WEIGHT if kind == "edges" else names.RATING, others, "value")
    others = [p for p in others if p != value]
    times = _matching(source, names.TIME, others) or [
        p for p in others if holds_times(source.sample[p]) and not _is_id_name(source, p)
    ]
    if not source.header and others == [2, 3] and not times and _like_rating_and_clock(source):
        times = [3]
    if len(times) > 1 and kind == "ratings":
        raise ambiguous(source, "several columns could be the time")
    if value is None:
        value = _unnamed_value(source, kind, [p for p in others if p not in times])
    elif holds_times(source.sample[value]):
        raise ambiguous(source, f"{source.label(value)} looks like timestamps")
    return Roles(row, column, value, times[0] if times else None)


def ambiguous(source: Source, cause: str) -> InputError:
    return InputError(f"{source.name}: {cause}; choose with --columns from {_listed(source)}")


def _listed(source: Source) -> str:
    width = len(source.sample)
    shown = [
        f"{p + 1} ({(source.label(p) if source.header else str(source.sample[p][0]))[:30]!r})"
        for p in range(min(width, 12))
    ]
    return ", ".join(shown) + (", ..." if width > 12 else "")


def _candidates(source: Source) -> list[int]:
    """All columns but the index that a data frame left behind."""
    everything = list(range(len(source.sample)))
    if not source.header or len(everything) == 2:
        return everything
    header = source.header
    return [
        p
        for p in everything
        if not names.is_row_number(header[p])
        # "row, column, value" is a matrix.
        or (
            names.simplified(header[p]) == "row" and {"col", "column"} & set(map(str.lower, header))
        )
    ]


def _matching(source: Source, role: names.Role, among: list[int]) -> list[int]:
    header = [source.header[p] for p in among] if source.header else []
    return [among[i] for i in names.matches(header, role)]


def _named(source: Source, role: names.Role, among: list[int], what: str) -> int | None:
    found = _matching(source, role, among)
    if len(found) > 1:
        raise ambiguous(source, f"several columns could be the {what}")
    return found[0] if found else None


def _is_id_name(source: Source, position: int) -> bool:
    return bool(source.header) and names.simplified(source.label(position)).endswith("id")


def _ids(source: Source, kind: str) -> tuple[int, int]:
    among = _candidates(source)
    roles: tuple[names.Role, names.Role]
    if kind == "edges":
        roles, words = (names.SOURCE, names.TARGET), ("source", "target")
    else:
        roles, words = (names.USER, names.ITEM), ("user", "item")
    row, column = (_named(source, r, among, w) for r, w in zip(roles, words, strict=True))
    if row is not None and column is not None:
        return row, column
    taken = [
        p for r in (names.RATING, names.WEIGHT, names.TIME) for p in _matching(source, r, among)
    ]
    free = [p for p in among if p not in (*taken, row, column)]
    by_name = (row is not None) + (column is not None)
    # With a header, place decides only if it is the usual one or nothing else is left.
    usual = row in (None, *among[:1]) and column in (None, *among[1:2])
    usual = usual and not set(taken) & set(among[:2]) and not (taken and len(free) + by_name > 2)
    if len(free) + by_name < 2 or (len(free) + by_name > 2 and not usual):
        raise ambiguous(source, f"cannot tell which columns are the {words[0]} and the {words[1]}")
    guessed = free[: 2 - by_name]
    rest = free[2 - by_name :]
    for position in guessed:
        cells = source.sample[position]
        if holds_dates(cells) or (kind == "ratings" and _like_event_times(cells)):
            raise ambiguous(source, f"{source.label(position)} looks like timestamps, not ids")
        # One row for each user also counts upwards, but then ratings follow the item.
        if rest and _like_index(cells, source.sample[rest[0]], source.rows):
            raise ambiguous(source, f"{source.label(position)} looks like row numbers, not ids")
    row = guessed.pop(0) if row is None else row
    return row, guessed.pop(0) if column is None else column


def _unnamed_value(source: Source, kind: str, others: list[int]) -> int | None:
    numbers = {p: sample_numbers(source.sample[p], share=0.5) for p in others}
    numeric = [p for p, found in numbers.items() if found is not None and len(found)]
    if not source.header and 2 in others and numbers[2] is None:
        return 2  # reading it reports the first line that is not a number
    if not numeric and (kind == "edges" or all(n is not None for n in numbers.values())):
        return None
    word = "weight" if kind == "edges" else "rating"
    if len(numeric) != 1 or _is_id_name(source, numeric[0]):
        raise ambiguous(source, f"cannot tell which column is the {word}, if any")
    if _counts_upwards(source.sample[numeric[0]]):
        raise ambiguous(source, f"{source.label(numeric[0])} looks like row numbers, not {word}s")
    if holds_spreadsheet_days(source.sample[numeric[0]]):
        raise ambiguous(source, f"{source.label(numeric[0])} looks like dates, not {word}s")
    return numeric[0]


def _counts_upwards(sample: pa.Array) -> bool:
    numbers = sample_numbers(sample, share=1)
    return numbers is not None and len(numbers) >= _ENOUGH_ROWS and all(np.diff(numbers) == 1)


def _like_index(sample: pa.Array, third: pa.Array, rows: int) -> bool:
    """Row numbers, in order or shuffled, before two columns of ids."""
    if _like_scale(third):
        return False
    numbers = sample_numbers(sample, share=1)
    if numbers is None or holds_times(third) or len(third.unique()) <= _LARGEST_SCALE**2 + 1:
        return _counts_upwards(sample)
    return len(np.unique(numbers)) == len(numbers) and numbers.max() < _LARGEST_SCALE * rows


def _like_scale(sample: pa.Array) -> bool:
    numbers = sample_numbers(sample)
    return numbers is not None and bool(np.abs(numbers).max(initial=0) <= _LARGEST_SCALE)


def _like_rating_and_clock(source: Source) -> bool:
    """The usual four columns, with a time that does not count from 1970."""
    clock = sample_numbers(source.sample[3])
    if clock is None or not _like_scale(source.sample[2]):
        return False
    return bool(clock.max(initial=0) > _LARGEST_SCALE**2)


def _like_event_times(sample: pa.Array) -> bool:
    """Stricter than `holds_times`, since long ids fall in the same ranges."""
    numbers = sample_numbers(sample, share=1)
    if numbers is None or len(numbers) < _ENOUGH_ROWS:
        return False
    seconds = numbers / (1000 if numbers[0] > 1e11 else 1)
    varied = len(np.unique(seconds)) > len(seconds) / 4 and np.ptp(seconds) > 86_400
    return bool(varied and seconds.min() > 7e8 and seconds.max() < 2.1e9)
