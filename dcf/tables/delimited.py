"""Splitting separated text into cells: by Arrow for clean blocks, line by line for the rest."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dcf.tables.arrays import from_strings
from dcf.tables.cells import unguard_formulas
from dcf.tables.lines import BadLine

UNIT_SEPARATOR = "\x1f"  # stands in for "::", as CSV readers take one character
COMMENT = re.compile(r"\s*([#%]+(\s|$)|%%|```)")


def split_lines(block: bytes) -> list[str]:
    """Unlike `str.splitlines`, only at CR and LF."""
    return [line.decode() for line in block.splitlines(keepends=True)]


def records(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line index and the trimmed fields of each record that is not blank or a comment."""
    delimiter = separator.replace("::", UNIT_SEPARATOR)
    index = 0
    while index < len(lines):
        line, used = lines[index], 1
        if not COMMENT.match(line):
            if '"' in line:
                fields, used = _quoted_record(lines, index, separator, delimiter)
            elif separator == " ":
                fields = re.split("[ \t]+", line.lstrip(" \t"))
            else:
                fields = line.split(separator)
            fields = [field.strip(" \t\r\n") for field in fields]
            if any(fields):
                yield index, fields
        index += used


def _quoted_record(
    lines: Sequence[str], index: int, separator: str, delimiter: str
) -> tuple[list[str], int]:
    if separator in ("::", "\t", "|") and lines[index].count('"') % 2:
        last = lines[index].rpartition(separator)[2]
        if separator == "::" or last.count('"') % 2 == 0:  # an inch mark, say
            return lines[index].split(separator), 1
    for escape in (None, "\\"):
        rest = (lines[i].replace(separator, delimiter) for i in range(index, len(lines)))
        reader = csv.reader(
            rest, delimiter=delimiter, escapechar=escape, skipinitialspace=True, strict=True
        )
        with suppress(csv.Error):
            return [field.replace(delimiter, separator) for field in next(reader)], reader.line_num
    line = lines[index]
    if separator in ("::", "\t", "|"):  # often written with no quoting at all
        return line.split(separator), 1
    if line.count('"') % 2 == 0:
        with suppress(csv.Error):  # spaces after a closing quote
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), 1
    raise BadLine(index, f"a quote is not closed within {csv.field_size_limit():,} characters")


@dataclass(frozen=True)
class Delimited:
    separator: str
    width: int  # columns
    fields: int  # on a typical line: more than `width` if lines end with a separator
    padded: bool  # separated by runs of spaces and tabs

    def is_cut(self, block: bytes) -> bool:
        return b'"' in block and block.count(b'"') % 2 == 1

    def quickly(self, block: bytes, positions: Sequence[int]) -> list[pa.Array] | None:
        delimiter = self.separator.replace("::", UNIT_SEPARATOR)
        if any(mark in block for mark in (b"#", b"%", b"`")) and _matches(block, _MARKED_LINE):
            return None
        if self.separator == "::":
            if b'"' in block:
                return None
            block = block.replace(b"::", delimiter.encode())
        elif b'"' in block:
            field = f'("([^"]|"")*"|[^"{delimiter}\r\n]*)'
            if self.padded or not _matches(block, f"^({field}[{delimiter}\r\n])*{field}$"):
                return None
        elif self.padded:
            block = _squeezed(block)
        if self.separator == " " and b"\t" in block:
            return None
        names = [str(position) for position in range(self.fields)]
        wanted = [names[p] for p in (*positions, *range(self.width, self.fields))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in block),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
            ),
        )
        cells = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        if any(pc.max(pc.binary_length(extra)).as_py() for extra in cells[len(positions) :]):
            return None
        cells = cells[: len(positions)]
        if any(space in block for space in {b" ", b"\t"} - {delimiter.encode()}) or b'"' in block:
            cells = [pc.ascii_trim(column, " \t\r\n") for column in cells]
        return _unguarded(cells, block)

    def carefully(self, block: bytes, positions: Sequence[int]) -> tuple[list[pa.Array], list[int]]:
        columns: list[list[str]] = [[] for _ in positions]
        lines = []
        for index, fields in records(split_lines(block), self.separator):
            if not self.fits(fields):
                if fields[0].startswith(("#", "%")):
                    continue
                raise BadLine(index, f"expected {self.width} fields but found {len(fields)}")
            lines.append(index)
            for column, position in zip(columns, positions, strict=True):
                column.append(fields[position])
        return _unguarded([from_strings(column) for column in columns], block), lines

    def fits(self, fields: Sequence[str]) -> bool:
        return len(fields) >= self.width and not any(fields[self.width :])


_MARKED_LINE = r"(^|[\r\n])\s*([#%]+(\s|$)|%%|```)"


def _matches(block: bytes, pattern: str) -> bool:
    """By RE2, which takes linear time."""
    return pc.match_substring_regex(from_strings([block]), pattern)[0].as_py()


def _squeezed(block: bytes) -> bytes:
    block = block.replace(b"\t", b" ")
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    return block.replace(b"\n ", b"\n").lstrip(b" ")


def _unguarded(cells: list[pa.Array], block: bytes) -> list[pa.Array]:
    return [unguard_formulas(column) for column in cells] if b"'" in block else cells
