"""The predictions' file. It is written under another name, and renamed when it is whole."""

import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from dill_learn._data.files.convert import as_strings
from dill_learn._data.files.paths import File

Write = Callable[[list[pa.Array]], None]

_FORMATS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FORMATS |= {".parquet": "parquet", ".parq": "parquet", ".pq": "parquet"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}

# A lone + or - is text to a spreadsheet, and a common label.
_FORMULA = r"^[\t\r]|^\s*([=@\x{ff1d}\x{ff20}]|[-+\x{ff0b}\x{ff0d}](?s:.))"
_DIGITS = r"(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*$"


class OutputFile:
    def __init__(self, target: str) -> None:
        self.target = target
        path = PurePosixPath(target.lower())
        self.compression = _COMPRESSIONS.get(path.suffix)
        suffix = (path.with_suffix("") if self.compression else path).suffix
        if suffix not in _FORMATS:
            raise ValueError(f"--out must end in .csv, .tsv, .jsonl or .parquet, not {suffix}.")
        self.format = _FORMATS[suffix]
        self.is_delimited = len(self.format) == 1
        self.fs, self.path = fsspec.core.url_to_fs(target)
        self.is_local = isinstance(self.fs, LocalFileSystem)
        if target != "-" and self.fs.isdir(self.path):
            raise ValueError(f"--out names the folder {target}. Name a file.")
        if self.is_local and not Path(self.path).parent.is_dir():
            raise ValueError(f"The folder of {target} does not exist.")

    def refuse_overwriting(self, inputs: list[File]) -> None:
        def place(fs: Any, path: str) -> str:
            return os.path.realpath(path) if "file" in fs.protocol else fs.unstrip_protocol(path)

        if place(self.fs, self.path) in {place(file.fs, file.path) for file in inputs}:
            raise ValueError(f"--out would overwrite {self.target}, which is part of the data.")

    @contextmanager
    def writer(self, schema: pa.Schema, numeric: set[str]) -> Iterator[Write]:
        """A function that appends columns. `numeric` names those whose text is all numbers."""
        with self._stream() as stream:
            if self.format == "parquet":
                with pq.ParquetWriter(stream, schema) as parquet:
                    yield lambda columns: parquet.write_table(pa.table(columns, schema=schema))
            elif self.format == "jsonl":
                yield lambda columns: stream.writelines(_json_lines(columns, schema.names))
            else:
                flags = [name in numeric for name in schema.names]
                header = [pa.array([name]) for name in schema.names]
                stream.write(_lines(header, [False] * len(flags), self.format))
                yield lambda columns: stream.write(_lines(columns, flags, self.format))

    @contextmanager
    def _stream(self) -> Iterator[Any]:
        if self.target == "-":
            yield sys.stdout.buffer
            return
        path = Path(self.path)
        if self.is_local and path.exists() and not path.is_file():  # A pipe or a device.
            with path.open("wb") as stream:
                yield stream
            return
        final = os.path.realpath(path) if self.is_local else self.path
        folder, _, name = final.rpartition("/")
        temporary = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}.partial"
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self.fs.open(temporary, "wb"))
                if self.compression:
                    compress = fsspec.compression.compr[self.compression]
                    stream = stack.enter_context(compress(stream, mode="wb"))
                yield stream
            self._rename(temporary, final)
        except BaseException:
            with suppress(OSError):
                self.fs.rm_file(temporary)
            raise

    def _rename(self, temporary: str, final: str) -> None:
        if not self.is_local:
            self.fs.mv(temporary, final)
            return
        with Path(temporary).open("ab") as written:
            os.fsync(written.fileno())
        Path(temporary).replace(final)


def _lines(columns: list[pa.Array], numeric: list[bool], delimiter: str) -> bytes:
    cells = [_cells(column, flag) for column, flag in zip(columns, numeric, strict=True)]
    rows = pc.binary_join_element_wise(*cells, delimiter)
    return "".join((row or '""') + "\n" for row in rows.to_pylist()).encode()


def _cells(column: pa.Array, numeric: bool) -> pa.Array:
    """A column as CSV fields. Text that a spreadsheet would run gets an apostrophe before it."""
    texts = as_strings(column).fill_null("")
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(texts, r"\.0+($|[-+Z])", r"\1")
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return texts
    number = pc.match_substring_regex(texts, rf"^ *{'[-+]' if numeric else '-'}{_DIGITS}")
    formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), number)
    texts = pc.if_else(formula, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, '[,;"\t\r\n]'), quoted, texts)


def _json_lines(columns: list[pa.Array], names: list[str]) -> Iterator[bytes]:
    finite = [
        pc.if_else(pc.is_finite(c), c, None) if pa.types.is_floating(c.type) else c for c in columns
    ]
    for batch in pa.table(finite, names).to_batches(10_000):
        for row in batch.to_pylist():
            yield json.dumps(row, ensure_ascii=False, default=str).encode() + b"\n"
