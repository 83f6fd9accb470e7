"""A file's bytes, unpacked and in an encoding that agrees with ASCII."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from dill_learn._cli.files.paths import File

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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


def open_raw(file: File) -> Any:
    # Not every web server serves ranges, so those files are streamed.
    return file.fs.open(file.path, "rb", **({"block_size": 0} if file.is_web else {}))


def read_fully(stream: Any, size: int) -> bytes:
    pieces = []
    while size > 0 and (piece := stream.read(size)):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def first_bytes(file: File) -> bytes:
    with open_raw(file) as raw:
        return read_fully(raw, 16)


@contextmanager
def _unpacked(file: File) -> Iterator[tuple[Any, bool]]:
    magic = first_bytes(file)
    unpack = next((u for pattern, u in _UNPACKERS.items() if re.match(pattern, magic)), None)
    with ExitStack() as stack:
        raw = stack.enter_context(file.fs.open(file.path) if magic[:2] == b"PK" else open_raw(file))
        yield (stack.enter_context(unpack(raw)), False) if unpack else (raw, not file.is_web)


class _Recoded:
    def __init__(self, stream: Any, encoding: str) -> None:
        self.text = io.TextIOWrapper(stream, encoding, newline="")

    def read(self, size: int) -> bytes:
        return self.text.read(size).encode()


@contextmanager
def open_text(file: File, encoding: str | None) -> Iterator[tuple[Any, bool]]:
    """A stream of the file's text as bytes, and whether its offsets are the file's own."""
    if encoding is None:
        with _unpacked(file) as (stream, _):
            encoding = _wide_encoding(read_fully(stream, 256))
    with _unpacked(file) as (stream, seekable):
        yield (_Recoded(stream, encoding), False) if encoding else (stream, seekable)


def _wide_encoding(head: bytes) -> str | None:
    for bom, encoding in _BOMS.items():
        if head.startswith(bom):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= len(head) / 64:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error("dill_learn.cp1252", _as_windows_1252)


def as_utf8(block: bytes, notes: list[str]) -> bytes:
    """The block as valid UTF-8 with Unix line ends."""
    if b"\x1a" in block[-3:]:  # DOS marked the end of a file.
        block = block.rstrip(b"\x1a\r\n")
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if block.isascii():
        return block
    block = block.removeprefix(codecs.BOM_UTF8)
    try:
        block.decode()
    except UnicodeDecodeError:
        notes.append("Text that is not UTF-8 is read as Windows-1252; --encoding sets another")
        return block.decode(errors="dill_learn.cp1252").encode()
    return block
