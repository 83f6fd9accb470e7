"""The file of an export. docs/format.md gives its layout."""

import hashlib
import mmap
import os
import re
import struct
import uuid
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from dill_learn._export.model import Export
from dill_learn._format.decode import decode
from dill_learn._format.encode import FORMAT, encode
from dill_learn._format.errors import CheckpointError, parsing
from dill_learn._format.names import Trust

MAGIC = b"\x89LATTICE"
# The magic, the format, the size of the file and that of the head; their CRC-32; and the SHA-256
# of all that follows. Every format starts so.
_FIELDS, _SEALS = struct.Struct("<8sIQQ"), struct.Struct("<I32s")
HEADER_BYTES = _ALIGNMENT = _FIELDS.size + _SEALS.size
_FAMILIES = "cells|neighborhoods|projections|similarities|targets"
_PLUG_INS = re.compile(rf"dill_learn(\.({_FAMILIES}))?\.(?!Lattice)[A-Z]\w+")


def local_path(path: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(path):
        raise ValueError(
            f"An export is a local file, since it is mapped into memory, and {path!r} is a URL. "
            "Use a path, and copy the file to or from there."
        )
    return Path(path).expanduser()


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


def header(version: int, head_bytes: int, body: Iterable[Any]) -> bytes:
    """For a body in pieces."""
    digest, size = hashlib.sha256(), HEADER_BYTES
    for piece in body:
        digest.update(piece)
        size += memoryview(piece).nbytes
    fields = _FIELDS.pack(MAGIC, version, size, head_bytes)
    return fields + _SEALS.pack(zlib.crc32(fields), digest.digest())


def _pieces(export: Export) -> list[Any]:
    rules = encode(replace(export, tables={}))
    cells = encode(dict(export.tables))
    pools = {name: b"".join(a.data for a in arrays) for name, arrays in rules.pools.items()}
    head = zlib.compress(msgpack.packb([rules.tree, pools, cells.tree]))
    body: list[Any] = [head, _padding(len(head))]
    for arrays in cells.pools.values():
        body += [piece for array in arrays for piece in (array.data, _padding(array.nbytes))]
    return [header(FORMAT, len(head), body), *body]


def write(export: Export, target: Path) -> None:
    """A reader sees the old file or the new one, and one that has mapped the old file keeps it."""
    pieces = _pieces(export)
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex}.tmp")
    try:
        with unfinished.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def destination(path: str | os.PathLike[str]) -> Path:
    """Where an export may be written: nowhere that holds something else."""
    target = local_path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. An export is one file: name that file.")
    if target.exists() and not (target.is_file() and _begins_as_export(target)):
        raise FileExistsError(f"{path} exists and is not an export, so it is left alone.")
    return target


def _begins_as_export(path: Path) -> bool:
    with path.open("rb") as file:
        return MAGIC.startswith(file.read(len(MAGIC)))


def mapped(path: str | os.PathLike[str]) -> Any:
    """The file's bytes, in memory that processes share."""
    source = local_path(path)
    if source.is_dir():
        raise CheckpointError(
            f"{path} is a folder, and an export is one file. If it is a checkpoint, make one with "
            "dill_learn.load(folder).export(file)."
        )
    with source.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return b""
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _verified(data: memoryview, name: str) -> tuple[int, int]:
    """The format, and the size of the head."""

    def damaged(cause: str) -> CheckpointError:
        return CheckpointError(f"{name} is {cause}. Copy or export it again.")

    start = bytes(data[: len(MAGIC)])
    if sum(ours != theirs for ours, theirs in zip(MAGIC, start, strict=False)) > 1:
        raise CheckpointError(f"{name} is not an export of dill_learn: it begins with {start!r}.")
    if len(data) < HEADER_BYTES:
        raise damaged(f"truncated: it has only {len(data)} bytes")
    _, version, size, head_bytes = _FIELDS.unpack_from(data)
    crc, digest = _SEALS.unpack_from(data, _FIELDS.size)
    if zlib.crc32(data[: _FIELDS.size]) != crc:
        raise damaged("damaged: its header does not match its checksum")
    if version > FORMAT:
        raise CheckpointError(
            f"{name} is in the newer format {version}, and this version reads up to {FORMAT}. "
            "Upgrade dill_learn."
        )
    if len(data) != size:
        cause = "truncated" if len(data) < size else "damaged"
        raise damaged(f"{cause}: it has {len(data):,} bytes, where {size:,} were written")
    if hashlib.sha256(data[HEADER_BYTES:]).digest() != digest:
        raise damaged("damaged: its content does not match its checksum")
    return version, head_bytes


class _PlugIns(Trust):
    """A grid's built-in parts are the only code that an export may name."""

    def resolve(self, names: Iterable[str]) -> dict[str, Any]:
        names = list(names)
        for name in names:
            if not _PLUG_INS.fullmatch(name):
                raise ValueError(f"it names the code {name!r}")
        return super().resolve(names)


def _arrays(data: Any, at: int, dtype: str, lengths: list[int], step: int) -> Iterator[np.ndarray]:
    """Arrays that lie one after another from `at`, each at a multiple of `step` bytes."""
    for length in lengths:
        if np.dtype(dtype).kind not in "iuf" or length < 0:
            raise ValueError(f"it has {length} values of {dtype}")
        array = np.frombuffer(data, dtype, length, at)
        yield array
        at += array.nbytes + -array.nbytes % step


def read(content: Any, name: str) -> Export:
    """The export in these bytes, whose cells refer to them. `name` is for messages."""
    data = memoryview(content)
    version, head_bytes = _verified(data, name)
    at = HEADER_BYTES + head_bytes + len(_padding(head_bytes))

    def in_head(pool: str, lengths: list[int]) -> list[np.ndarray]:
        return list(_arrays(pools[pool], 0, pool, lengths, 1))

    def shared(pool: str, lengths: list[int]) -> list[np.ndarray]:
        nonlocal at
        arrays = list(_arrays(data, at, pool, lengths, _ALIGNMENT))
        at += sum(array.nbytes + len(_padding(array.nbytes)) for array in arrays)
        return arrays

    try:
        with parsing(name):
            head = zlib.decompress(data[HEADER_BYTES : HEADER_BYTES + head_bytes])
            rules, pools, cells = msgpack.unpackb(head)
            tables = decode(cells, shared, _PlugIns(), version=version)
            export = replace(decode(rules, in_head, _PlugIns(), version=version), tables=tables)
            export.check()
    except CheckpointError as error:
        raise CheckpointError(str(error).replace("The checkpoint", "The export")) from error
    return export
