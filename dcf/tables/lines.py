"""Text files as blocks of whole lines in UTF-8, and the byte ranges that share out the work."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import IO, Any, Protocol

import pyarrow as pa

from dcf.errors import InputError
from dcf.tables.files import File
from dcf.tables.pieces import BadCell, Batch, Converter, Reader

MAX_LINE_BYTES = 1 << 20
BLOCK_BYTES = 1 << 21
SAMPLE_BYTES = 1 << 18
_SPLIT_ABOVE_BYTES = 1 << 22
_COMPRESSION_RATIO = 4  # typical of ratings, and only used to estimate rows


class BadLine(Exception):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index  # from 0, within a block


class Parser(Protocol):
    def quickly(self, block: bytes, positions: Sequence[int]) -> list[pa.Array] | None:
        """Cells by Arrow's reader. None or ArrowInvalid unless the block is clean."""

    def carefully(self, block: bytes, positions: Sequence[int]) -> tuple[list[pa.Array], list[int]]:
        """Cells and the line of each row, or BadLine."""

    def is_cut(self, block: bytes) -> bool:
        """Whether the block ends within a record."""


def as_utf8(data: bytes) -> bytes:
    if data.isascii():
        return data
    from bs4.dammit import UnicodeDammit

    # Tried in order and not guessed, so that an id reads the same in every block and file.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup
    return (text or "").encode()


@dataclass(frozen=True)
class TextFile:
    file: File
    codec: str | None = None  # set if lines cannot be found in the bytes: UTF-16, or CR alone
    start: int = 0  # of the first row; offsets count characters if there is a codec

    @classmethod
    def of(cls, file: File) -> "TextFile":
        with file.open() as stream:
            start = stream.read(SAMPLE_BYTES)
        if b"\0" not in start:
            return cls(file, "latin-1" if b"\r" in start and b"\n" not in start else None)
        from bs4.dammit import EncodingDetector

        codec = EncodingDetector.strip_byte_order_mark(start)[1]
        if codec in (None, "utf-8"):
            raise InputError(f"{file.name}: this is not text, Parquet or .npz (it has NUL bytes)")
        return cls(file, codec)

    @contextmanager
    def _open(self) -> Iterator[IO[Any]]:
        with self.file.open() as stream:
            yield io.TextIOWrapper(stream, self.codec) if self.codec else stream

    def _bytes(self, data: bytes | str) -> bytes:
        if isinstance(data, bytes):
            return data
        return data.encode("latin-1" if self.codec == "latin-1" else "utf-8")

    def _rest_of_line(self, stream: IO[Any], offset: int) -> Any:
        rest = stream.readline(MAX_LINE_BYTES + 1)
        if len(rest) > MAX_LINE_BYTES:
            raise self.error(offset, BadLine(0, f"the line is over {MAX_LINE_BYTES:,} bytes long"))
        return rest

    def head(self) -> tuple[bytes, bool]:
        """The first lines, undecoded, and whether they are the whole file."""
        with self._open() as stream:
            head = stream.read(SAMPLE_BYTES)
            head += self._rest_of_line(stream, len(head))
            return self._bytes(head), not stream.read(1)

    def estimate_lines(self, head: bytes, whole: bool) -> int:
        size = self.file.size * (_COMPRESSION_RATIO if self.file.container else 1)
        lines = len(head.splitlines())
        return lines if whole else max(lines, size * lines // len(head))

    def readers(self, parser: Parser, above: bytes, pieces: int | None) -> list[Reader]:
        """About `pieces` readers of what follows the lines `above`; None forbids cutting."""
        size = self.file.size
        start = len(above.decode() if self.codec not in (None, "latin-1") else above)
        read = replace(self, start=start)._read
        if self.codec or self.file.container or pieces is None:
            return [partial(read, parser, start, math.inf)]
        pieces = max(pieces, 1 + (size > _SPLIT_ABOVE_BYTES))
        cuts = sorted({start + (size - start) * i // pieces for i in range(pieces + 1)})
        return [partial(read, parser, *span) for span in pairwise(cuts)]

    def _read(self, parser: Parser, start: int, stop: float, convert: Converter) -> Iterator[Batch]:
        for offset, block in self._blocks(start, stop, parser.is_cut):
            try:
                yield _parse(parser, as_utf8(block), convert)
            except BadLine as bad:
                raise self.error(offset, bad) from None

    def _blocks(
        self, offset: int, stop: float, is_cut: Callable[[bytes], bool]
    ) -> Iterator[tuple[int, bytes]]:
        """The lines that begin in [offset, stop)."""
        with self._open() as stream:
            if offset == self.start:
                stream.read(offset)
            else:
                stream.seek(offset - 1)
                offset += len(self._rest_of_line(stream, offset - 1)) - 1
            while offset < stop and (block := stream.read(int(min(BLOCK_BYTES, stop - offset)))):
                if block[-1:] not in (b"\n", "\n"):
                    block += self._rest_of_line(stream, offset + len(block))
                parts, end = [block], offset + len(block)
                cut, limit = is_cut(self._bytes(block)), min(stop, end + MAX_LINE_BYTES)
                while cut and end < limit and (line := self._rest_of_line(stream, end)):
                    parts.append(line)
                    end += len(line)
                    cut ^= is_cut(self._bytes(line))
                yield offset, self._bytes(block[:0].join(parts))
                offset = end

    def error(self, offset: int, bad: BadLine) -> InputError:
        """Lines are only counted here, by reading again up to `offset`."""
        line = bad.index + 1
        with self._open() as stream:
            while offset and (data := stream.read(min(offset, BLOCK_BYTES))):
                line += self._bytes(data).count(b"\n")
                offset -= len(data)
        return InputError(f"{self.file.name}, line {line}: {bad}")


def _parse(parser: Parser, block: bytes, convert: Converter) -> Batch:
    with suppress(pa.ArrowInvalid, BadCell):
        if (cells := parser.quickly(block, convert.positions)) is not None:
            return convert(cells)
    cells, lines = parser.carefully(block, convert.positions)
    try:
        return convert(cells)
    except BadCell as bad:
        raise BadLine(lines[bad.index], str(bad)) from None
