"""One JSON object on each line. Values are read as text, as ids may mix numbers and strings."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from dcf.tables.arrays import from_strings
from dcf.tables.lines import BadLine, TextFile
from dcf.tables.pieces import SAMPLE_ROWS, Source


def source(text: TextFile, head: bytes, rows: int, pieces: int, packing: str) -> Source:
    try:
        objects = [record for _, record in islice(_objects(head), SAMPLE_ROWS)]
    except BadLine as bad:
        raise text.error(0, bad) from None
    keys = list({key: None for record in objects for key in record})
    values = [[record.get(key) for record in objects] for key in keys]
    parser = JsonLines(tuple(keys), tuple(map(_arrow_type, values)))
    sample = [from_strings([_text(value) for value in column]) for column in values]
    readers = text.readers(parser, b"", pieces)
    return Source(text.file.name, f"JSON Lines{packing}", keys, sample, rows, readers, typed=False)


@dataclass(frozen=True)
class JsonLines:
    keys: tuple[str, ...]
    types: tuple[pa.DataType, ...]

    def is_cut(self, block: bytes) -> bool:
        return False

    def quickly(self, block: bytes, positions: Sequence[int]) -> list[pa.Array]:
        schema = pa.schema([(self.keys[p], self.types[p]) for p in positions])
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
        return [column.combine_chunks().cast(pa.string()) for column in table.columns]

    def carefully(self, block: bytes, positions: Sequence[int]) -> tuple[list[pa.Array], list[int]]:
        found = dict(_objects(block))
        cells = [[_text(record.get(self.keys[p])) for record in found.values()] for p in positions]
        return [from_strings(column) for column in cells], list(found)


def _objects(block: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    for index, line in enumerate(block.splitlines()):
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too long or too deeply nested")
                raise BadLine(index, f"expected one JSON object on the line: {cause}") from None
            if not isinstance(record, dict):
                raise BadLine(index, "expected one JSON object on the line")
            yield index, record


def _arrow_type(values: Sequence[Any]) -> pa.DataType:
    found = {type(value) for value in values if value is not None}
    return pa.int64() if found == {int} else pa.float64() if found <= {int, float} else pa.string()


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(map(str, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # as Arrow's cast writes it
    return "" if value is None else str(value)
