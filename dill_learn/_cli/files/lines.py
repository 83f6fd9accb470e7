"""Text files, cut into parts at the ends of rows."""

import re
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from dill_learn._cli.files.base import Options, Source, Span
from dill_learn._cli.files.cursors import nth
from dill_learn._cli.files.paths import File
from dill_learn._cli.files.streams import as_utf8, open_text, read_fully

MAX_ROW_BYTES = 16 << 20

_STEP = 1 << 16
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")


def head_lines(file: File, options: Options, count: int, until: bytes = b"") -> list[str]:
    """Up to `count` whole lines from the top: fewer if they are long, or once `until` is met."""
    with open_text(file, options.encoding) as (stream, _):
        head = b""
        while more := read_fully(stream, max(_STEP, len(head))):
            head += more
            found = max(head.count(b"\n"), head.count(b"\r"))
            if len(head) > 2 * MAX_ROW_BYTES:
                if not found:
                    raise _too_long(1)
                break
            if (
                until in head[:-16].lower()
                and (found > count or len(head) > 1 << 20)
                and found > 20
            ):
                break
    lines = as_utf8(head, []).decode().split("\n")
    return (lines[:-1] if more else lines)[:count]


def _too_long(line: int) -> ValueError:
    return ValueError(
        f"the row at line {line:,} is longer than the limit of {MAX_ROW_BYTES >> 20} MB. "
        "If a quotation mark there is never closed, try --quote none."
    )


def _count_lines(block: bytes) -> int:
    ends = block.count(b"\n")
    return ends + block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else ends


@dataclass
class TextSource(Source):
    """A format with rows on lines, after `skipped` lines of preamble."""

    skipped: int = 0
    seekable: bool = True

    def cut(self) -> list[Span]:
        with open_text(self.file, self.options.encoding) as (_, self.seekable):
            pass
        return [span for span, _ in self._blocks()]

    def block(self, span: Span, notes: list[str]) -> bytes:
        """A part's lines, as UTF-8."""
        if not self.seekable:
            key = (self.file, self.options, self.skipped)
            return as_utf8(nth(key, self._blocks, span.index, span.last)[1], notes)
        block = self.file.fs.cat_file(self.file.path, span.start, span.stop)
        if len(block) != span.stop - span.start:
            raise ValueError("it changed while it was being read.")
        return as_utf8(block, notes)

    def open_quote(self, data: bytes, start: int, stop: int) -> int | None:
        """Where a quoted field begins that is still open at `stop`."""
        return None

    def _blocks(self) -> Generator[tuple[Span, bytes], None, None]:
        with open_text(self.file, self.options.encoding) as (stream, _):
            data, start, line, index = b"", 0, 1, 0
            while line <= self.skipped:
                data, end = self._row_end(stream, data, 0, line, quoted=False)
                data, start, line = data[end:], start + end, line + 1
            size = self.options.part_bytes
            while True:
                data += read_fully(stream, size - len(data))
                data, end = self._row_end(stream, data, size, line, quoted=True)
                block, data = data[:end], data[end:]
                # A short remainder joins this part, so that a footer is never split.
                data += read_fully(stream, _STEP - len(data))
                if last := len(data) < min(_STEP, size):
                    block = self._without_footer(block + data)
                if block:
                    yield Span(index, start, start + len(block), line, last), block
                if last:
                    return
                start, line, index = start + end, line + _count_lines(block), index + 1

    def _row_end(
        self, stream: Any, data: bytes, at: int, line: int, quoted: bool
    ) -> tuple[bytes, int]:
        """Read on until a row ends after `at`. Gives the longer data, and that end."""
        limit, checked = at + MAX_ROW_BYTES, 0
        while True:
            if found := _LINE_END.search(data, at):
                opening = self.open_quote(data, checked, found.end()) if quoted else None
                if opening is None:
                    return data, found.end()
                closing = data.find(data[opening : opening + 1], found.end())
                checked, at = opening, closing if closing >= 0 else len(data)
                if closing >= 0 and at <= limit:
                    continue
            if len(data) > limit:
                raise _too_long(line + _count_lines(data[: checked or at]))
            if not (more := read_fully(stream, max(_STEP, len(data) // 8))):
                return data, len(data)
            data += more

    def _without_footer(self, block: bytes) -> bytes:
        for _ in range(self.options.skip_footer or 0):
            block = block.rstrip(b"\r\n\t ,;")
            block = block[: max(block.rfind(b"\n"), block.rfind(b"\r")) + 1]
        return block
