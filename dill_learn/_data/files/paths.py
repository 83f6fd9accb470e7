"""From files, folders, globs and URLs to a list of files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

_DATA_SUFFIXES = {".parquet", ".parq", ".pq", ".csv", ".tsv", ".tab", ".data", ".dat", ".arff"}
_DATA_SUFFIXES |= {".jsonl", ".ndjson", ".libsvm", ".svm", ".svmlight"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_VAGUE_SUFFIXES = {".txt", ".json"}


@dataclass(frozen=True)
class File:
    """A file, its name in messages, a mark of its version, and its `key=value` folders.

    entry : for a data file of a Delta or Iceberg table, what the table's log says of it.
    """

    fs: Any
    path: str
    name: str
    version: str
    constants: tuple[tuple[str, str], ...] = ()
    entry: Any = field(default=None, compare=False, repr=False)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def is_web(self) -> bool:
        return is_web(self.fs)

    @property
    def suffix(self) -> str:
        path = self.path.partition("?")[0] if self.is_web else self.path
        return PurePosixPath(path).suffix.lower()

    def open(self, seekable: bool = True) -> Any:
        # Not every web server serves ranges, so those files are streamed.
        streamed = self.is_web and not seekable
        return self.fs.open(self.path, "rb", **({"block_size": 0} if streamed else {}))

    def first_bytes(self) -> bytes:
        with self.open(seekable=False) as stream:
            return stream.read(16)


def is_web(fs: Any) -> bool:
    return "http" in fs.protocol


def locate(spec: str, storage_options: Mapping[str, Any]) -> tuple[Any, str]:
    """The file system of a spec, and its path there."""
    if spec == "-" or Path(spec).is_fifo() or Path(spec).is_char_device():
        raise ValueError(f"{spec} is a pipe, and the data is read more than once. Save it first.")
    fs, root = fsspec.core.url_to_fs(spec, **storage_options)
    fs.invalidate_cache()  # Object stores' listings are otherwise kept as long as the process.
    return fs, root


def expand(fs: Any, root: str, spec: str, notes: list[str]) -> list[File]:
    """The files that a file, a folder or a glob stands for."""
    if is_web(fs) or fs.isfile(root):
        return [_file(fs, root, spec)]
    if fs.isdir(root):
        return _in_folder(fs, root, spec, notes)
    if not re.search(r"[*?[]", root):
        raise FileNotFoundError(f"{spec} does not exist.")
    base = re.split(r"[*?[]", root)[0].rpartition("/")[0]
    files = []
    for path in sorted(fs.glob(root), key=_natural):
        name = path.removeprefix(base + "/")
        if _is_hidden(name):
            continue
        if not fs.isdir(path):
            files.append(_file(fs, path, name, name))
        elif "**" not in root:
            files += _in_folder(fs, path, name, notes, base)
    if not files:
        raise FileNotFoundError(f"No file matches {spec}.")
    return files


def _in_folder(fs: Any, root: str, spec: str, notes: list[str], base: str = "") -> list[File]:
    root = root.rstrip("/")
    names = [path.removeprefix(root + "/") for path in sorted(fs.find(root), key=_natural)]
    names = [name for name in names if not _is_hidden(name)]
    chosen = with_data_suffix(names) or _with_suffix(names, WORKBOOK_SUFFIXES)
    chosen = chosen or _with_suffix(names, _VAGUE_SUFFIXES) or names
    if not chosen:
        raise FileNotFoundError(f"The folder {spec} holds no files.")
    others = sorted(set(names) - set(chosen))
    if others:
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        notes.append(f"In {spec}, passed over as not named like data: {others[0]}{more}.")
    above = root.removeprefix(base) if base else ""
    return [_file(fs, f"{root}/{n}", f"{spec.rstrip('/')}/{n}", f"{above}/{n}") for n in chosen]


def with_data_suffix(names: list[str]) -> list[str]:
    return _with_suffix(names, _DATA_SUFFIXES)


def _with_suffix(names: list[str], suffixes: set[str]) -> list[str]:
    return [name for name in names if suffixes & set(PurePosixPath(name.lower()).suffixes[-2:])]


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in name.split("/"))


def _natural(path: str) -> list[Any]:
    """A sort key that puts part.2 before part.10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", path))]


def _file(fs: Any, path: str, name: str, relative: str = "") -> File:
    try:
        info = fs.info(path)
    except FileNotFoundError:
        raise FileNotFoundError(f"{name} does not exist, or cannot be reached.") from None
    version = str([info.get(key) for key in ("size", "mtime", "ETag", "created")])
    return File(fs, path, name, version, folder_columns(relative))


def folder_columns(path: str) -> tuple[tuple[str, str], ...]:
    """The names and values of the `key=value` folders in a path."""
    return tuple(
        (unquote(key), unquote(value).replace("__HIVE_DEFAULT_PARTITION__", ""))
        for key, value in re.findall(r"([^/=]+)=([^/]*)/", path)
    )
