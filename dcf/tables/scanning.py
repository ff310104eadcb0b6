"""`scan`: from whatever the user has to pieces that workers can read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa

from dcf.errors import InputError
from dcf.tables import columns as column_choice
from dcf.tables import files, frames, matrices, names
from dcf.tables.entries import WORDS, Entries, Labels
from dcf.tables.features import Features, choose_attributes, id_position, movielens_attributes
from dcf.tables.layout import text_source
from dcf.tables.pieces import Converter, Piece, Source
from dcf.tables.times import date_format

Kind = Literal["ratings", "pairs", "edges", "features", "movielens", "titles", "users", "items"]
LISTS = {"users": names.USER, "items": names.ITEM}


class EmptyInput(InputError):
    pass


@dataclass(frozen=True)
class Scan:
    pieces: list[Piece]  # in input order; for Dask input, a dask.delayed of each
    rows: int  # an estimate
    description: str
    id_types: tuple[pa.DataType | None, pa.DataType | None]  # None for text
    shape: tuple[int, int] | None  # of matrices whose ids are positions from 0
    has_values: bool

    def table(self) -> pa.Table:
        """All rows, read in this process."""
        return pa.concat_tables(batch.table for piece in self.pieces for batch in piece())


@dataclass(frozen=True)
class _Plan:
    source: Source
    convert: Converter
    meaning: str
    has_values: bool = True
    rows_per_row: float = 1


def scan(
    source: Any,
    kind: Kind,
    *,
    columns: str | Sequence[str | int] | None = None,
    missing: str | float | None = None,
    piece_rows: int = 2_000_000,
) -> Scan:
    """Sample files, a frame or a matrix, and plan how to read them as `kind`.

    Tables have these columns:

    - ratings: row, column, value, and time (microseconds) if every input has one
    - pairs: row, column
    - edges, features and movielens: row, column, value
    - titles: row, title
    - users and items: row

    `columns` are names or positions from 1. Values equal to `missing` count as absent.
    """
    if kind not in get_args(Kind):
        raise InputError(f"kind is one of {', '.join(get_args(Kind))}, not {kind!r}")
    wanted = column_choice.split(columns)
    found = _sources(source, kind, [name for name in wanted if not name.isdecimal()], piece_rows)
    sources = [source for source in found if source.rows > 0]  # Spark leaves empty parts
    if not sources:
        cause = "has a header but no rows" if found[0].header else "is empty"
        raise EmptyInput(f"{found[0].name} {cause}")
    plans = _plans(sources, kind, wanted, None if missing is None else str(missing))
    for plan in plans:
        if plan.has_values != plans[0].has_values:
            having, lacking = (plan, plans[0]) if plan.has_values else (plans[0], plan)
            raise InputError(
                f"{lacking.source.name} has no column of values but {having.source.name} has; "
                "choose with --columns"
            )
    shapes = [source.shape for source in sources if source.shape]
    two_ids = isinstance(plans[0].convert, Entries) and kind != "features"
    return Scan(
        [_piece(r, plan.convert, piece_rows) for plan in plans for r in plan.source.readers],
        sum(round(plan.source.rows * plan.rows_per_row) for plan in plans),
        _describe(plans),
        (_id_type(plans, 0), _id_type(plans, 1) if two_ids else None),
        tuple(map(max, zip(*shapes, strict=True))) if len(shapes) == len(sources) else None,
        plans[0].has_values,
    )


def _sources(given: Any, kind: str, named: list[str], piece_rows: int) -> list[Source]:
    """Types are told by their package's name, which needs no import."""
    if isinstance(given, str | os.PathLike):
        return [_file_source(file, kind, named, piece_rows) for file in files.find(given)]
    if isinstance(given, np.ndarray) and kind == "pairs" and given.shape[1:] == (2,):
        given = given.tolist()
    if isinstance(given, list | tuple):
        if not given:
            raise InputError("the list is empty")
        if isinstance(given[0], tuple | list):
            return [frames.tuples_source(given, piece_rows)]
        return [source for part in given for source in _sources(part, kind, named, piece_rows)]
    packages = {base.__module__.partition(".")[0] for base in type(given).__mro__}
    if hasattr(given, "to_delayed") and hasattr(given, "chunks"):
        return [matrices.dask_source(given, kind)]
    if hasattr(given, "to_delayed") and hasattr(given, "index"):
        return [frames.dask_source(given)]
    if "pandas" in packages and hasattr(given, "iloc"):
        return [frames.pandas_source(given, piece_rows)]
    if isinstance(given, np.ndarray) or hasattr(given, "asformat"):
        return [matrices.memory_source(given, kind, piece_rows)]
    if hasattr(given, "__arrow_c_stream__") or "polars" in packages:
        return [frames.arrow_source(given, piece_rows)]
    raise InputError(
        f"needs paths, a data frame, a matrix or a list of tuples, not {type(given).__name__}"
    )


def _file_source(file: files.File, kind: str, named: list[str], piece_rows: int) -> Source:
    if file.container == "Parquet":
        from dcf.tables import parquet

        return parquet.source(file, piece_rows)
    if file.container == "npz":
        return matrices.npz_source(file, piece_rows)
    return text_source(file, named, piece_rows, fewest=1 if kind in LISTS else 2)


def _plans(sources: list[Source], kind: str, wanted: list[str], missing: str | None) -> list[_Plan]:
    if kind in LISTS:
        return [_list_plan(source, LISTS[kind]) for source in sources]
    if kind == "titles":
        return [_titles_plan(source, wanted) for source in sources]
    if kind == "movielens" or (kind == "features" and not all(s.matrix for s in sources)):
        return _feature_plans(sources, kind, wanted, missing)
    chosen = [column_choice.choose(source, kind, wanted) for source in sources]
    # Times can only order repeated pairs if all rows have them.
    timed = kind == "ratings" and all(roles.time is not None for roles in chosen)
    plans = []
    for source, roles in zip(sources, chosen, strict=True):
        roles = roles._replace(
            value=None if kind == "pairs" else roles.value, time=roles.time if timed else None
        )
        dates = None
        if roles.time is not None:
            dates = date_format(source.sample[roles.time], source.label(roles.time), source.name)
        convert = Entries(kind, roles, missing, source.decimal, dates, source.symmetric)
        words = zip(WORDS[kind], roles, strict=False)
        meaning = ", ".join(f"{word} = {source.label(p)}" for word, p in words if p is not None)
        if dates:
            meaning += f" (as {dates})"
        if roles.value is None and kind != "pairs":
            meaning += f", every {WORDS[kind][2]} = 1"
        plans.append(_Plan(source, convert, meaning, roles.value is not None, 1 + source.symmetric))
    return plans


def _list_plan(source: Source, role: names.Role) -> _Plan:
    if not source.header and source.rows == 1 and len(source.sample) > 1:
        raise InputError(f"{source.name}: has just one row; put each id on its own line")
    position, *_ = names.matches(list(source.header or []), role) or [id_position(source)]
    return _Plan(source, Labels((position,)), f"id = {source.label(position)}")


def _titles_plan(source: Source, wanted: list[str]) -> _Plan:
    positions = column_choice.resolve(source, wanted) or [id_position(source)]
    others = [p for p in range(len(source.sample)) if p != positions[0]]
    named = [p for p in names.matches(list(source.header or []), names.TITLE) if p in others]
    if not others or source.matrix:
        raise InputError(f"{source.name}: needs a column of ids and a column of titles")
    id, title = [*positions, *named, *others][:2]
    meaning = f"id = {source.label(id)}, title = {source.label(title)}"
    return _Plan(source, Labels((id, title)), meaning)


def _feature_plans(
    sources: list[Source], kind: str, wanted: list[str], missing: str | None
) -> list[_Plan]:
    """The first source fixes the encodings, so that a feature means the same in all."""
    first = sources[0]
    if kind == "movielens":
        id, attributes = movielens_attributes(first)
    else:
        id, attributes = choose_attributes(first, wanted)
    convert = Features(id, tuple(attributes), first.decimal, missing)
    labels = [first.label(p) for p in range(len(first.sample))]
    for source in sources:
        if [source.label(p).lower() for p in range(len(source.sample))] != [
            label.lower() for label in labels
        ]:
            raise InputError(f"{source.name}: needs the same columns as {first.name}")
    used = [f"{attribute.name} ({attribute.encoding})" for attribute in attributes]
    unused = [label for p, label in enumerate(labels) if p not in convert.positions]
    meaning = f"id = {labels[id]}, features = {_some(used)}"
    if unused:
        meaning += f"; left out: {_some(unused)}"
    per_row = sum(
        len(a.members(first.sample[a.position])[0]) / len(first.sample[id]) for a in attributes
    )
    return [_Plan(source, convert, meaning, rows_per_row=per_row) for source in sources]


def _some(words: list[str]) -> str:
    return ", ".join(words[:8]) + (f" and {len(words) - 8} more" if len(words) > 8 else "")


def _piece(reader: Any, convert: Converter, rows: int) -> Piece:
    if hasattr(reader, "dask"):
        import dask

        return dask.delayed(Piece)(reader, dask.delayed(convert, traverse=False), rows)
    return Piece(reader, convert, rows)


def _id_type(plans: list[_Plan], which: int) -> pa.DataType | None:
    types = {
        plan.source.sample[plan.convert.positions[which]].type if plan.source.typed else None
        for plan in plans
    }
    if len(types) > 1 and all(type and pa.types.is_signed_integer(type) for type in types):
        return pa.int64()
    return types.pop() if len(types) == 1 else None


def _describe(plans: list[_Plan]) -> str:
    alike: dict[str, list[str]] = {}
    for plan in plans:
        alike.setdefault(f"{plan.source.format}; {plan.meaning}", []).append(plan.source.name)
    return "\n".join(
        f"{first}{f' and {len(others)} more' if others else ''}: {reading}"
        for reading, (first, *others) in alike.items()
    )
