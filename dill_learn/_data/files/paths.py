"""From files, folders, globs and URLs to a list of files."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import fsspec

_DATA_SUFFIXES = {".parquet", ".parq", ".pq", ".csv", ".tsv", ".tab", ".data", ".dat", ".arff"}
_DATA_SUFFIXES |= {".jsonl", ".ndjson", ".libsvm", ".svm", ".svmlight"}
_VAGUE_SUFFIXES = {".txt", ".json"}


@dataclass(frozen=True)
class File:
    """A file, its name in messages, a mark of its version, and its `key=value` folders."""

    fs: Any
    path: str
    name: str
    version: str
    constants: tuple[tuple[str, str], ...] = ()

    @property
    def is_local(self) -> bool:
        return "file" in self.fs.protocol

    @property
    def is_web(self) -> bool:
        return "http" in self.fs.protocol

    def open(self, seekable: bool = True) -> Any:
        # Not every web server serves ranges, so those files are streamed.
        streamed = self.is_web and not seekable
        return self.fs.open(self.path, "rb", **({"block_size": 0} if streamed else {}))

    def first_bytes(self) -> bytes:
        with self.open(seekable=False) as stream:
            return stream.read(16)


def find_files(
    specs: list[str], known: Collection[str], storage_options: Mapping[str, Any] | None
) -> tuple[list[File], list[str]]:
    """The files in the order given, each once, and notes on those passed over.

    A `key=value` folder within a spec, as when the shell has expanded a glob, is a column if a
    model has it among its `known` ones; or, for a new model, if its value varies.
    """
    if not specs:
        raise ValueError("No file is named.")
    files: dict[str, File] = {}
    notes: list[str] = []
    for spec in specs:
        for file in _expand(spec, notes, storage_options or {}):
            if files.setdefault(file.fs.unstrip_protocol(file.path), file) is not file:
                notes.append(f"{file.name} is named more than once, and is read once.")
    above = [dict(_constants(file.path)) for file in files.values()]
    keys = set(known) or {k for own in above for k in own if own[k] != above[0].get(k, own[k])}
    return [
        replace(
            file,
            constants=tuple(
                (k, v) for k, v in own.items() if k in keys or (k, v) in file.constants
            ),
        )
        for file, own in zip(files.values(), above, strict=True)
    ], notes


def _expand(spec: str, notes: list[str], storage_options: Mapping[str, Any]) -> list[File]:
    if spec == "-" or Path(spec).is_fifo() or Path(spec).is_char_device():
        raise ValueError(f"{spec} is a pipe, and the data is read more than once. Save it first.")
    fs, root = fsspec.core.url_to_fs(spec, **storage_options)
    if "http" in fs.protocol or fs.isfile(root):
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
    chosen = with_data_suffix(names) or _with_suffix(names, _VAGUE_SUFFIXES) or names
    if not chosen:
        raise FileNotFoundError(f"The folder {spec} holds no files.")
    if others := sorted(set(names) - set(chosen)):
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
    return File(fs, path, name, version, _constants(relative))


def _constants(path: str) -> tuple[tuple[str, str], ...]:
    folders = re.findall(r"([^/=]+)=([^/]*)/", path)
    return tuple((k, unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "")) for k, v in folders)
