"""Text files: unpacked, decoded, and cut into parts at the ends of rows."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Any, TextIO

import pyarrow as pa

from dill_learn._data.files.base import SourceFile, Span
from dill_learn._data.files.cursors import nth

MAX_ROW_BYTES = 16 << 20

_TAIL = 1 << 16  # A shorter remainder joins the last part, so that a footer is never split.
_AS_BYTES = "iso-8859-1"  # One character for each byte, so that offsets are the file's own.


def _only_member(raw: Any) -> Any:
    archive = zipfile.ZipFile(raw)
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise ValueError(f"the archive holds {len(names)} files. Name one as zip://NAME::ARCHIVE.")
    return archive.open(names[0])


UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
    ".zstd": partial(pa.CompressedInputStream, compression="zstd"),
    ".lz4": partial(pa.CompressedInputStream, compression="lz4"),
}


def _tidied(block: bytes) -> bytes:
    """UTF-8 with Unix line ends. Raises UnicodeDecodeError for bytes that are not UTF-8."""
    if b"\x1a" in block[-3:]:  # DOS marked the end of a file.
        block = block.rstrip(b"\x1a\r\n")
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not block.isascii():
        block.decode()
    return block.removeprefix(codecs.BOM_UTF8)


class _TooLongError(Exception):
    """Holds the line of its part on which the row begins."""


@dataclass
class TextSource(SourceFile):
    """A format with rows on lines, after `skipped` lines of preamble."""

    skipped: int = 0
    seekable: bool = True

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """A plain UTF-8 file is `seekable`, and its text then has a character for each byte."""
        unpack = UNPACKERS.get(self.file.suffix)
        with ExitStack() as stack:
            raw = stack.enter_context(self.file.open(seekable=unpack is _only_member))
            stream = io.BufferedReader(stack.enter_context(unpack(raw)) if unpack else raw)
            marked = json.detect_encoding(stream.peek(4)[:4])  # By its byte order mark.
            encoding = marked if marked != "utf-8" else self.options.encoding or "utf-8"
            self.seekable = encoding.startswith("utf-8") and not (unpack or self.file.is_web)
            yield io.TextIOWrapper(stream, _AS_BYTES if self.seekable else encoding, newline="")

    def head_lines(self, most: int, until: str = "") -> list[str]:
        """Up to `most` lines from the top: fewer if they are long, or after one that starts with
        `until`."""
        lines: list[str] = []
        size = 0
        with self.open_text() as text:
            while len(lines) < most and (line := text.readline(MAX_ROW_BYTES + 2)):
                lines.append(line)
                size += len(line)
                enough = line.strip().lower().startswith(until) and (until or size > 1 << 20)
                if (enough and len(lines) > 20) or size > 2 * MAX_ROW_BYTES:
                    break
        return _tidied(self._bytes("".join(lines))).decode().removesuffix("\n").split("\n")

    def cut(self) -> list[Span]:
        spans = []
        try:
            for span, _ in self._blocks():
                spans.append(span)
        except _TooLongError as error:
            raise ValueError(
                f"the row at {self.line(len(spans), error.args[0])} is longer "
                f"than the limit of {MAX_ROW_BYTES >> 20} MB. If a quotation mark there is never "
                "closed, try --quote none."
            ) from None
        return spans

    def block(self, span: Span, notes: list[str]) -> bytes:
        """A part's lines, as UTF-8."""
        if self.seekable:
            block = self.file.fs.cat_file(self.file.path, start=span.start, end=span.stop)
            if len(block) != span.stop - span.start:
                raise ValueError("it changed while it was being read.")
        else:
            key = (self.file, self.options, self.skipped)
            block = nth(key, self._blocks, span.index, span.last)[1]
            self._check_encoding(block, notes)
        return _tidied(block)

    def line(self, part: int, within: int) -> str:
        """A line of a part, for a message. Lines are counted only then, as it takes a read."""
        before = sum(len(block.splitlines()) for _, block in islice(self._blocks(), part))
        return f"line {self.skipped + before + within + 1:,}"

    def open_field(self, lines: bytes) -> bytes:
        """Nothing if the lines end where a row does, or else a stand-in for the open field."""
        return b""

    def check_footer(self, line: str) -> None:
        """Raises ValueError if a line that is about to be left out may be a row."""

    def _check_encoding(self, block: bytes, notes: list[str]) -> None:
        """An older encoding takes nearly any bytes, and would garble UTF-8 in silence."""
        encoding = self.options.encoding
        if encoding is None or encoding.startswith("utf") or block.isascii():
            return
        try:
            if block.decode().encode(encoding).decode() == block.decode():
                return
        except UnicodeError:
            return
        if "encoding" in self.options.remembered:
            raise ValueError(
                f"it looks like UTF-8, and the model's first files were {encoding}. Say which it "
                "is with --encoding."
            )
        notes.append(f"It is read as {encoding}, but looks like UTF-8; see --encoding")

    def _bytes(self, text: str) -> bytes:
        return text.encode(_AS_BYTES if self.seekable else "utf-8")

    def _blocks(self) -> Generator[tuple[Span, bytes], None, None]:
        size, tail = self.options.part_bytes, min(self.options.part_bytes, _TAIL)
        with self.open_text() as text:
            start = sum(len(text.readline()) for _ in range(self.skipped))
            ahead = text.read(tail)
            for index in count() if ahead else ():
                if self.seekable:  # The same bytes, without being decoded and encoded.
                    block = self.file.fs.cat_file(self.file.path, start=start, end=start + size)
                    text.seek(start + len(block))
                else:
                    block = self._bytes(ahead + text.read(size - len(ahead)))
                block = self._to_row_end(block, text)
                last = len(ahead := text.read(tail)) < tail
                if last:
                    block = self._without_footer(block + self._bytes(ahead))
                if block:
                    yield Span(index, start, start + len(block), last), block
                if last:
                    return
                start += len(block)

    def _to_row_end(self, block: bytes, text: TextIO) -> bytes:
        more = [self._bytes(text.readline(MAX_ROW_BYTES + 1))]
        length, field = len(more[0]), self.open_field(whole := block + more[0])
        while field and more[-1] and length <= MAX_ROW_BYTES:
            more.append(self._bytes(text.readline(MAX_ROW_BYTES + 1)))
            length, field = length + len(more[-1]), self.open_field(field + more[-1])
        if length <= MAX_ROW_BYTES:
            return b"".join([whole, *more[1:]])
        field, first = b"", 0
        for i, line in enumerate(block.splitlines(keepends=True)):
            first = first if field else i
            field = self.open_field(field + line)
        raise _TooLongError(first)

    def _without_footer(self, block: bytes) -> bytes:
        for _ in range(self.options.skip_footer or 0):
            block = block.rstrip(b"\r\n\t ,;")
            start = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
            self.check_footer(block[start:].decode())
            block = block[:start]
        return block
