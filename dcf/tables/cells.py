"""Cells as ids, numbers and text. Clean cells take one cast; only the others are tidied."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcf.tables.arrays import blank, from_strings, is_text, to_numpy
from dcf.tables.pieces import BadCell

MAX_ID_BYTES = 1024
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-")


def refuse(cells: pa.Array, bad: np.ndarray, cause: str) -> None:
    """Raise for the first bad cell, if any. `cause` has {} for its content."""
    if bad.any():
        index = int(bad.argmax())
        raise BadCell(index, cause.replace("{}", f"{str(cells[index])[:40]!r}"))


def convert_all(cells: pa.Array, convert: Callable[[pa.Array], pa.Array], cause: str) -> pa.Array:
    """Arrow and pandas do not say which cell they failed on, so bisect."""
    with suppress(ValueError, NotImplementedError):
        return convert(cells)
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            convert(cells[low:middle])
            low = middle
        except (ValueError, NotImplementedError):
            high = middle
    raise BadCell(low, cause.replace("{}", f"{str(cells[low])[:40]!r}"))


def as_text(cells: pa.Array) -> pa.Array:
    with suppress(pa.ArrowException):
        return cells.cast(pa.string())
    text = from_strings([str(cell) for cell in cells.to_pylist()])
    return blank(text, cells.is_null())


def as_ids(cells: pa.Array, role: str) -> pa.Array:
    if cells.null_count or pa.types.is_floating(cells.type):
        refuse(cells, to_numpy(cells.is_null(nan_is_null=True)), f"the {role} is empty")
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64())
    if pa.types.is_integer(cells.type):
        return cells
    cells = as_text(cells)
    lengths = to_numpy(pc.binary_length(cells))
    refuse(cells, lengths == 0, f"the {role} is empty")
    refuse(cells, lengths > MAX_ID_BYTES, f"the {role} {{}}... is over {MAX_ID_BYTES} bytes long")
    return cells


def without_markers(text: pa.Array, missing: str | None = None) -> pa.Array:
    """Trimmed text, with nulls for the usual ways to write "no value"."""
    text = pc.utf8_trim_whitespace(text)
    markers = from_strings(NO_VALUE if missing is None else (*NO_VALUE, missing.lower()))
    return blank(text, pc.is_in(pc.utf8_lower(text), value_set=markers))


def as_numbers(
    cells: pa.Array, role: str, decimal: str = ".", missing: str | None = None
) -> np.ndarray:
    """Finite float32, with NaN where a cell is empty or equals `missing`."""
    if decimal == ",":
        cause = f"the {role} {{}} has a point, but this file has decimal commas"
        refuse(cells, to_numpy(pc.match_substring_regex(cells, r"\.\d{3}\b")), cause)
    numbers = _parse_numbers(cells, role, missing)
    with suppress(ValueError), np.errstate(over="ignore"):
        if missing is not None:
            numbers = np.where(numbers == np.float32(missing), np.float32("nan"), numbers)
    refuse(cells, np.isinf(numbers), f"the {role} {{}} is infinite or too large")
    return numbers


def _parse_numbers(cells: pa.Array, role: str, missing: str | None) -> np.ndarray:
    def cast(part: pa.Array) -> pa.Array:
        return part.cast(pa.float32(), safe=False)

    if is_text(cells.type):
        with suppress(pa.ArrowInvalid):
            cast(cells[:100])  # a failing cast is slow, so try a few cells first
            return to_numpy(cast(cells), np.nan)
        cells = without_markers(cells, missing)
        cause = f"the {role} {{}} may have a decimal or a thousands comma; write it with a point"
        refuse(cells, to_numpy(pc.match_substring_regex(cells, r"^-?[1-9]\d{0,2},\d{3}$")), cause)
        cells = pc.replace_substring_regex(cells, r"^([-+]?\d*),(\d+([eE].*)?)$", r"\1.\2")
        truth = pc.utf8_lower(cells)
        for word, digit in (("^true$", "1"), ("^false$", "0")):
            truth = pc.replace_substring_regex(truth, word, digit)
        cells = pc.if_else(pc.utf8_is_digit(truth), truth, cells)
    return to_numpy(convert_all(cells, cast, f"the {role} {{}} is not a number"), np.nan)


def sample_numbers(cells: pa.Array, share: float = 0.9) -> np.ndarray | None:
    """The numbers in a column, or None unless they make up `share` of its filled cells."""
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        return None
    if pa.types.is_boolean(cells.type):
        cells = cells.cast(pa.int8())
    text = without_markers(as_text(cells)).drop_null()
    numeric = pc.match_substring_regex(text, r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$")
    numbers = pc.replace_substring(text.filter(numeric), ",", ".").cast(pa.float64())
    return to_numpy(numbers) if len(numbers) >= share * len(text) else None


# A leading apostrophe makes a spreadsheet keep a cell as text. Cells that already look guarded
# get one more, so that reading undoes writing exactly.
_FORMULA = r"'*[=+\-@\t\r]"


def guard_formulas(text: pa.Array) -> pa.Array:
    guarded = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, r"^-\d+$"), text, guarded)


def unguard_formulas(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")
