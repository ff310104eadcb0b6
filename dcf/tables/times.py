"""Timestamps, written as numbers or dates, as microseconds since 1970."""

import re
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcf.errors import InputError
from dcf.tables.arrays import is_text, to_numpy
from dcf.tables.cells import as_text, convert_all, refuse, sample_numbers, without_markers

_SPREADSHEET_DAYS = "days since 1900"
_ISO = r"^\d{4}-\d\d-\d\d"
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?)($|[ T,])"
_NAMED_MONTH = r"(?i)^(\w+,? )?(\d\d?[- ])?(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec).*\d\d"


def holds_dates(sample: pa.Array) -> bool:
    if not is_text(sample.type):
        return pa.types.is_temporal(sample.type)
    text = without_markers(sample).drop_null()
    matches = to_numpy(pc.match_substring_regex(text, f"{_DATE}|{_NAMED_MONTH}"))
    return len(text) > 0 and bool(matches.mean() > 0.9)


def holds_times(sample: pa.Array) -> bool:
    """Dates, or numbers that are dates from 1980 to 2100 in some unit or as YYYYMMDD."""
    numbers = sample_numbers(sample)
    if numbers is None or not len(numbers):
        return holds_dates(sample)
    low, high = np.sort(numbers)[[len(numbers) // 10, -1]]
    units = (1, 1e3, 1e6, 1e9)
    spans = [(3e8 * unit, 4.1e9 * unit) for unit in units]
    spans += [(1980e4 * unit, 2100e4 * unit) for unit in (1, 1e6)]
    return any(start <= low and high <= stop for start, stop in spans)


def holds_spreadsheet_days(sample: pa.Array) -> bool:
    numbers = sample_numbers(sample)
    return (
        numbers is not None
        and len(numbers) > 0
        and bool(all((numbers > 25_569) & (numbers < 73_000)))
    )


def date_format(sample: pa.Array, label: str, name: str) -> str | None:
    """How to read dates that are neither ISO 8601 nor counted from 1970."""
    numbers = sample_numbers(sample)
    if numbers is not None and len(numbers):
        if "date" in label.lower() and holds_spreadsheet_days(sample):
            return _SPREADSHEET_DAYS
        if all(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d\.0", str(n)) for n in numbers):
            return "%Y%m%d"
    if not is_text(sample.type) or not holds_dates(sample):
        return None
    text = without_markers(sample).drop_null()
    if to_numpy(pc.match_substring_regex(text, _ISO)).mean() > 0.5:
        return None
    from pandas.tseries.api import guess_datetime_format

    dates = text.unique().to_pylist()
    with warnings.catch_warnings(action="ignore"):  # about `dayfirst`, which is tried both ways
        guesses = {guess_datetime_format(d, first) for d in dates[:20] for first in (False, True)}
    readings = {}
    for guess in sorted(g for g in guesses if g and not g.startswith(("%Y/%d", "%Y.%d"))):
        with suppress(ValueError):
            # 01/01/2024 reads the same both ways, but later rows will not.
            day_first = guess.find("%d") < guess.find("%m")
            readings[day_first, tuple(to_numpy(_parse_dates(guess, text).cast(pa.int64())))] = guess
    if len(readings) != 1:
        raise InputError(
            f"{name}: cannot tell day, month and year in dates such as {dates[0][:40]!r}; "
            "write them as YYYY-MM-DD, or leave the time out of --columns"
        )
    return readings.popitem()[1]


def as_times(cells: pa.Array, format: str | None) -> np.ndarray:
    """A row with no time counts as from 1970, so that any dated row is later."""
    if format == "%Y%m%d":
        dashed = pc.replace_substring_regex(as_text(cells), r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
        cells = _parse(dashed, None)
    elif is_text(cells.type):
        cells = _parse(cells, None if format == _SPREADSHEET_DAYS else format)
    if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
        return to_numpy(cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64()))
    if not pa.types.is_integer(cells.type):
        cells = convert_all(cells, lambda c: c.cast(pa.float64()), "the time {} is not a date")
    numbers = to_numpy(cells)
    if numbers.dtype.kind == "f":
        numbers = np.where(np.isnan(numbers), 0, numbers)
    else:
        numbers = numbers.astype(np.int64, copy=False)
    if format == _SPREADSHEET_DAYS:
        numbers = np.round(np.maximum(numbers - 25_569, 0) * 86_400)
    # The unit shows in the size: 1e11 is the year 5138 in seconds and 1973 in milliseconds.
    size = np.abs(numbers)
    if size.max(initial=0) < 1e11:
        return (numbers * 10**6).astype(np.int64, copy=False)
    refuse(cells, size > 9e18, "the time {} is too large")
    scaled = [numbers * 10**6, numbers * 1000, numbers]
    units = [size < 1e11, size < 1e14, size < 1e17]
    return np.select(units, scaled, numbers // 1000).astype(np.int64)


def _parse(text: pa.Array, format: str | None) -> pa.Array:
    for tidy in (False, True):
        if tidy:
            text = pc.replace_substring_regex(without_markers(text), r"^(\d+),(\d\d?)$", r"\1.\2")
        for type in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):
                text[:100].cast(type)  # a failing cast is slow, so try a few cells first
                return text.cast(type)
    if sample_numbers(text[:1000], share=0.5) is not None:
        return text  # numbers with a bad one among them, which the caller finds
    cause = f"the time {{}} is not a number or a date like {format or 'YYYY-MM-DD'}"
    return convert_all(text, partial(_parse_dates, format or "ISO8601"), cause)


def _parse_dates(format: str, text: pa.Array) -> pa.Array:
    import pandas as pd

    dates = pd.to_datetime(text.to_pandas(), format=format, utc=True)
    return pa.array(dates).cast(pa.timestamp("us"), safe=False)
