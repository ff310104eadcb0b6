"""Working out a text file's separator, header and first row from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dcf.errors import InputError
from dcf.tables import json_lines
from dcf.tables.arrays import from_strings
from dcf.tables.cells import NO_VALUE
from dcf.tables.delimited import COMMENT, UNIT_SEPARATOR, Delimited, records, split_lines
from dcf.tables.files import File
from dcf.tables.lines import BadLine, TextFile, as_utf8
from dcf.tables.names import is_known, simplified
from dcf.tables.pieces import SAMPLE_ROWS, Source

# In order of preference: a file of semicolons may have a decimal comma on every line.
_SEPARATORS = {"::": "'::'", "\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", " ": "space"}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"^( *(?:[^,| ]+[| ]+){2}-?\d+),(\d+(?:[|\s][^,]*)?)$")  # "1 2 3,5"
MAX_FIELDS = 10_000
_MAX_TITLE_RECORDS = 30
_LONG_FIELD = 200

Record = tuple[int, list[str]]


def text_source(file: File, named: Sequence[str], piece_rows: int, fewest: int) -> Source:
    """`named` are column names that the user expects in the header, of `fewest` columns or more."""
    text = TextFile.of(file)
    head, whole = text.head()
    rows = text.estimate_lines(head, whole)
    pieces = -(-rows // piece_rows)
    raw_lines = head.splitlines(keepends=True)
    lines = split_lines(as_utf8(head))
    packing = "".join(f", {n}" for n in (file.container, text.codec) if n not in (None, "latin-1"))
    if re.match(r"\s*\[\s*[\[{]", "".join(lines[:3])):
        raise InputError(f"{file.name}: this is one JSON array; write one object on each line")
    if re.match(r'\s*\{\s*"', "".join(lines[:3])):
        return json_lines.source(text, as_utf8(head), rows, pieces, packing)

    banner = lines[0].lower().split() if lines and lines[0].startswith("%%MatrixMarket") else []
    separator = " " if banner else _separator(lines)
    if fewest == 1 and separator == " ":  # in a list, a space is part of an id
        separator = ","
    found = _first_records(text, lines, separator, whole)
    if not found:
        return Source(file.name, "text", None, [], 0, [])
    if banner:
        _check_matrix(file.name, banner, found[0][1], rows - found[0][0] - 1, whole)
        header, body = None, found[1:]
    elif fewest == 1 and _commonest([_filled(fields) for _, fields in found]) == 1:
        header, body = _header_and_list(found)
    else:
        header, body = _header_and_body(found, lines, separator, named)
    if not body:
        return Source(file.name, "text", header, [], 0, [])

    first = body[0][0]
    parser = _parser(separator, header, body, lines[first : body[-1][0] + 1])
    fitting = [fields for _, fields in body if parser.fits(fields)]
    if parser.width < fewest or not fitting:
        raise InputError(
            f"{file.name}, line {first + 1}: expected {max(parser.width, fewest)} fields separated "
            f"by comma, tab, semicolon, pipe, space or '::' but found {lines[first].strip()[:40]!r}"
        )
    columns = list(zip(*fitting, strict=False))[: parser.width]
    # Quoted prose may hold line ends, and then a byte range could begin within a record.
    prose = b'"' in head and any(len(f) > _LONG_FIELD or "\n" in f for r in fitting for f in r)
    commas = separator != "," and any(
        "," in cell and _NUMBER.fullmatch(cell) for column in columns[1:] for cell in column
    )
    above = first - (header is not None)
    format = f"{_SEPARATORS[separator]}-separated text{packing}, {'a' if header else 'no'} header"
    source = Source(
        file.name,
        format + (f", rows from line {first + 1}" if above > 0 else ""),
        header and (header + [""] * parser.width)[: parser.width],
        [from_strings(column) for column in columns],
        rows - first,
        text.readers(parser, b"".join(raw_lines[:first]), None if prose else pieces),
        typed=False,
        decimal="," if commas else ".",
    )
    if banner:
        symmetric = banner[-1] == "symmetric"
        return replace(source, format=f"Matrix Market{packing}", matrix=True, symmetric=symmetric)
    return source


def _separator(lines: Sequence[str]) -> str:
    content = [line for line in lines[:SAMPLE_ROWS] if not COMMENT.match(line)]
    content = [_DECIMAL_COMMA.sub(r"\1.\2", line) for line in content]
    # Only separators are left in, as the sniffer is misled by quotes and apostrophes.
    text = re.sub(r'(?<![^\s,;|:])("[^"]*")+', "x", "".join(content).replace('\\"', ""))
    text = re.sub(f"[^{UNIT_SEPARATOR}\t;,| \r\n]+", "x", text.replace("::", UNIT_SEPARATOR))
    shapes = [re.sub(" +", " ", s.strip(" ")) for s in re.split("[\r\n]", text) if "x" in s][:100]
    if all(re.fullmatch(r"(?=.*\d +\d)[\d.\s]*", line[:200]) for line in content[:20]):
        return " "  # numbers between spaces, perhaps with tabs too
    sniffer = csv.Sniffer()
    for start in (0, len(shapes) // 2, -1):  # titles come first
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                delimiter = separator.replace("::", UNIT_SEPARATOR)
                if any(delimiter in shape for shape in shapes[start:]):
                    sniffer.sniff("\n".join(shapes[start:]), delimiter)
                    return separator
    return next((s for s in _SEPARATORS if content and s in content[0]), ",")


def _first_records(text: TextFile, lines: list[str], separator: str, whole: bool) -> list[Record]:
    found: list[Record] = []
    try:
        for record in records(lines, separator):
            if len(record[1]) > MAX_FIELDS:
                raise text.error(0, BadLine(record[0], f"the line has over {MAX_FIELDS:,} fields"))
            found.append(record)
            if len(found) == SAMPLE_ROWS:
                break
    except BadLine as bad:
        if whole or len(found) < 2:  # otherwise the sample may just end within a quote
            raise text.error(0, bad) from None
    return found


def _check_matrix(name: str, banner: list[str], size: list[str], rows: int, whole: bool) -> None:
    if not re.fullmatch(
        "matrix coordinate (real|double|integer|pattern) (general|symmetric)", " ".join(banner[1:])
    ):
        raise InputError(
            f"{name}, line 1: needs a real, general or symmetric matrix in coordinate form "
            f"but found {' '.join(banner[1:6])[:60]!r}"
        )
    if whole and size[2:] and size[2].isdecimal() and rows < float(size[2]):
        raise InputError(f"{name}: declares {size[2]} entries but ends after {rows}")


def _filled(fields: Sequence[str]) -> int:
    """The number of fields, without empty ones at the end."""
    return max((i + 1 for i, field in enumerate(fields) if field), default=0)


def _commonest(counts: Sequence[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


def _header_and_list(found: list[Record]) -> tuple[list[str] | None, list[Record]]:
    """In one column, a title can be told from an id only above a header with numbers below it."""
    words = [i for i, (_, fields) in enumerate(found) if not _has_number(fields[:1])]
    above_numbers = 0 < len(words) < len(found) and words[-1] == len(words) - 1
    for i in (words[-1], 0) if above_numbers else (0,):
        if is_known(name := found[i][1][0]) or _is_id_name(name):
            return found[i][1], found[i + 1 :]
    return None, found


def _header_and_body(
    found: list[Record], lines: list[str], separator: str, named: Sequence[str]
) -> tuple[list[str] | None, list[Record]]:
    width = _commonest([_filled(fields) for _, fields in reversed(found)])
    wanted = {simplified(name) for name in named}

    def is_header(fields: list[str]) -> bool:
        if len(fields) < width or _filled(fields) < 2:
            return False
        if wanted and wanted <= set(map(simplified, fields)):
            return True
        if fields[0] in ("", "id") and fields[1:] == [str(i) for i in range(len(fields) - 1)]:
            return True  # pandas' default names
        if fields is found[0][1] and fields == [str(i) for i in range(len(fields))]:
            # The same with no index, if the rows below are written otherwise.
            below = zip(*(row for _, row in found[1:]), strict=False)
            return any(len(cells) > 20 and not any(map(str.isdecimal, cells)) for cells in below)
        return not any(map(_NUMBER.fullmatch, fields)) and sum(map(is_known, fields)) >= 2

    for i, (_, fields) in enumerate(found[:_MAX_TITLE_RECORDS]):
        if is_header(fields):
            return fields, found[i + 1 :]
        if len(fields) >= width > 2 and sum(map(bool, fields)) > 2 and _has_number(fields[2:]):
            break
        if _has_number(fields[:1]):
            break

    def is_title(fields: list[str]) -> bool:
        if _has_number(fields[:1]):
            return False
        alone = bool(fields[0]) and _filled(fields) == 1
        return alone or (len(fields) != width and (separator == " " or fields[0][:1] in "#%"))

    start = next((i for i, r in enumerate(found[:_MAX_TITLE_RECORDS]) if not is_title(r[1])), 0)
    for i in range(start, min(len(found), _MAX_TITLE_RECORDS)):
        if len(found[i][1]) >= width:
            if _stands_out(found[i][1], [fields for _, fields in found[i + 1 : i + 200]]):
                return found[i][1], found[i + 1 :]
            break
    if first := found[start][0]:  # a header in a comment, as NumPy and SNAP write it
        comment = lines[first - 1].lstrip("#% \t").replace('"', "")
        fields = next(records([comment], separator), (0, []))[1]
        if len(fields) == width and is_header(fields):
            return fields, found[start:]
    return None, found[start:]


def _has_number(fields: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, fields))


def _is_id_name(field: str) -> bool:
    return simplified(field) in ("id", "ids") or bool(re.search(r"[_ ](?i:id)$|[a-z]I[dD]$", field))


def _stands_out(fields: list[str], below: list[list[str]]) -> bool:
    """Whether unfamiliar words are a header: they stand above numbers, or begin with "id"."""
    if _is_id_name(fields[0]):
        return True
    if _has_number(fields):
        return False
    above_numbers = set()
    for position, (field, *cells) in enumerate(zip(fields, *below, strict=False)):
        numeric = [bool(_NUMBER.fullmatch(c)) for c in cells if c.lower() not in NO_VALUE]
        enough = all(numeric) if position < 2 else sum(numeric) > 0.9 * len(numeric)
        if numeric and enough and field.lower() not in NO_VALUE:
            above_numbers.add(position)
    # Among ids, a lone word with a digit in it is one more id.
    return len(above_numbers) > 1 or any(
        p > 1 or not re.search(r"\d", fields[p]) for p in above_numbers
    )


def _parser(
    separator: str, header: list[str] | None, body: list[Record], lines: list[str]
) -> Delimited:
    fields = _commonest([len(record) for _, record in body])
    width = max((_filled(record) for _, record in body if len(record) == fields), default=0)
    if header:
        width = max(_filled(header), min(width, len(header)))
    padded = separator == " " and bool(re.search(r"(?m)^ |  |\t", "".join(lines)))
    return Delimited(separator, width, max(fields, width), padded)
