"""Text files: unpacked, decoded, and cut into parts at the ends of rows."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, TextIO

import pyarrow as pa

from dill_learn._data.files.base import Source, Span
from dill_learn._data.files.cursors import nth
from dill_learn._data.files.options import Options
from dill_learn._data.files.paths import File

MAX_ROW_BYTES = 16 << 20

_TAIL = 1 << 16  # A shorter remainder joins the last part, so that a footer is never split.
_AS_BYTES = "iso-8859-1"  # One character for each byte, so that offsets are the file's own.


def _only_member(raw: Any) -> Any:
    archive = zipfile.ZipFile(raw)
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise ValueError("it is a spreadsheet or a document. Save it as CSV.")
    if len(names) != 1:
        raise ValueError(f"the archive holds {len(names)} files. Name one as zip://NAME::ARCHIVE.")
    return archive.open(names[0])


_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"PK\x03\x04": _only_member,
    rb"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    rb"\x04\x22\x4d\x18": lambda raw: pa.CompressedInputStream(raw, "lz4"),
}


def _as_windows_1252(error: Any) -> tuple[str, int]:
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error("dill_learn.cp1252", _as_windows_1252)


@contextmanager
def _open_text(file: File, encoding: str | None) -> Iterator[tuple[TextIO, str, bool]]:
    """The text, the encoding that gives UTF-8 or the file's own bytes of it, and if it can seek."""
    magic = file.first_bytes()
    unpack = next((u for pattern, u in _UNPACKERS.items() if re.match(pattern, magic)), None)
    with ExitStack() as stack:
        raw = stack.enter_context(file.open(seekable=unpack is _only_member))
        stream = io.BufferedReader(stack.enter_context(unpack(raw)) if unpack else raw)
        head = stream.peek(256)[:256]
        found = json.detect_encoding(head)  # By a byte order mark, or the pattern of zeros.
        if found in ("utf-16", "utf-32") or (found != "utf-8" and 4 * head.count(0) > len(head)):
            encoding = encoding or found
        text = io.TextIOWrapper(stream, encoding or _AS_BYTES, newline="")
        yield text, "utf-8" if encoding else _AS_BYTES, not (unpack or encoding or file.is_web)


def _as_utf8(block: bytes, notes: list[str]) -> bytes:
    """The block as valid UTF-8 with Unix line ends."""
    if b"\x1a" in block[-3:]:  # DOS marked the end of a file.
        block = block.rstrip(b"\x1a\r\n")
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if block.isascii():
        return block
    recoded = block.decode(errors="dill_learn.cp1252").encode()
    if recoded != block:
        notes.append("Text that is not UTF-8 is read as Windows-1252; --encoding sets another")
    return recoded.removeprefix(codecs.BOM_UTF8)


def head_lines(file: File, options: Options, most: int, until: str = "") -> list[str]:
    """Up to `most` lines from the top: fewer if they are long, or once one starts with `until`."""
    lines: list[str] = []
    size = 0
    with _open_text(file, options.encoding) as (text, encoding, _):
        while len(lines) < most and (line := text.readline(MAX_ROW_BYTES + 2)):
            lines.append(line)
            size += len(line)
            enough = line.strip().lower().startswith(until) and (until or size > 1 << 20)
            if (enough and len(lines) > 20) or size > 2 * MAX_ROW_BYTES:
                break
    return _as_utf8("".join(lines).encode(encoding), []).decode().removesuffix("\n").split("\n")


class _TooLongError(Exception):
    """Holds the line of its part on which the row begins."""


@dataclass
class TextSource(Source):
    """A format with rows on lines, after `skipped` lines of preamble."""

    skipped: int = 0
    seekable: bool = True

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
        if not self.seekable:
            key = (self.file, self.options, self.skipped)
            return _as_utf8(nth(key, self._blocks, span.index, span.last)[1], notes)
        block = self.file.fs.cat_file(self.file.path, span.start, span.stop)
        if len(block) != span.stop - span.start:
            raise ValueError("it changed while it was being read.")
        return _as_utf8(block, notes)

    def line(self, part: int, within: int) -> str:
        """A line of a part, for a message. Lines are counted only then, as it takes a read."""
        before = sum(len(block.splitlines()) for _, block in islice(self._blocks(), part))
        return f"line {self.skipped + before + within + 1:,}"

    def open_field(self, lines: bytes) -> bytes:
        """Nothing if the lines end where a row does, or else a stand-in for the open field."""
        return b""

    def _blocks(self) -> Generator[tuple[Span, bytes], None, None]:
        size, tail = self.options.part_bytes, min(self.options.part_bytes, _TAIL)
        with _open_text(self.file, self.options.encoding) as (text, encoding, self.seekable):
            start = sum(len(text.readline()) for _ in range(self.skipped))
            ahead = text.read(tail)
            for index in count():
                if self.seekable:  # The same bytes, without being decoded and encoded.
                    block = self.file.fs.cat_file(self.file.path, start, start + size)
                    text.seek(start + len(block))
                else:
                    block = (ahead + text.read(size - len(ahead))).encode(encoding)
                block = self._to_row_end(block, text, encoding)
                if last := len(ahead := text.read(tail)) < tail:
                    block = self._without_footer(block + ahead.encode(encoding))
                if block:
                    yield Span(index, start, start + len(block), last), block
                if last:
                    return
                start += len(block)

    def _to_row_end(self, block: bytes, text: TextIO, encoding: str) -> bytes:
        more = [text.readline(MAX_ROW_BYTES + 1).encode(encoding)]
        length, field = len(more[0]), self.open_field(whole := block + more[0])
        while field and more[-1] and length <= MAX_ROW_BYTES:
            more.append(text.readline(MAX_ROW_BYTES + 1).encode(encoding))
            length, field = length + len(more[-1]), self.open_field(field + more[-1])
        if length <= MAX_ROW_BYTES:
            return b"".join([whole, *more[1:]])
        field, first = b"", 0
        for i, line in enumerate(block.splitlines(keepends=True)):
            first, field = first if field else i, self.open_field(field + line)
        raise _TooLongError(first)

    def _without_footer(self, block: bytes) -> bytes:
        for _ in range(self.options.skip_footer or 0):
            block = block.rstrip(b"\r\n\t ,;")
            block = block[: max(block.rfind(b"\n"), block.rfind(b"\r")) + 1]
        return block
