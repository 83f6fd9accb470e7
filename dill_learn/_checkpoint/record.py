"""A record: one value, as a Zarr group that is written once and never changed.

The group has an array `tree` of msgpack bytes, and one array for each dtype, in which the value's
large arrays lie end to end. So the number of files owes nothing to the number of tables.

The folder moves the files, and not Zarr: that way each is hashed as it is written, and checked
before anything parses it.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dill_learn._checkpoint.arrays import MOST_CHUNK, files_of, read_arrays
from dill_learn._checkpoint.documents import METADATA, seal, sha256, unseal, verified
from dill_learn._checkpoint.folder import Folder, token
from dill_learn._format.decode import decode
from dill_learn._format.encode import FORMAT, encode
from dill_learn._format.errors import DamageError, parsing
from dill_learn._format.names import Trust

T = TypeVar("T")
R = TypeVar("R")

# A chunk is held three times over while it is read, so it is a small share of its record.
_CHUNKS_PER_RECORD = 8
_LEAST_CHUNK = 2**18


@dataclass(frozen=True)
class Record:
    """Where a value is, and how to know it again.

    size, sha256 : of the group's `zarr.json`, which lists those of every other file.
    content : a digest of the value, which tells whether it needs to be written again.
    names : the classes and functions that loading will use.
    """

    folder: str
    size: int
    sha256: str
    content: str
    names: Sequence[str]

    def __post_init__(self) -> None:
        texts = all(type(text) is str for text in (self.content, *self.names))
        if not (texts and re.fullmatch(r"[\w-]+", self.folder)):
            raise ValueError(f"it lists the record {self.folder!r:.60} wrongly")


def write_record(folder: Folder, label: str, value: Any, known: Iterable[Record] = ()) -> Record:
    """Write a value, unless a `known` record holds the same and is still whole."""
    encoded = encode(value)
    content = encoded.digest()
    for record in known:
        if record.content == content and is_whole(folder, record):
            return record
    name = f"{label}-{token()}"
    pools = {"tree": [np.frombuffer(encoded.tree, np.uint8)], **encoded.pools}
    total = sum(array.nbytes for arrays in pools.values() for array in arrays)
    chunk_bytes = min(max(total // _CHUNKS_PER_RECORD, _LEAST_CHUNK), MOST_CHUNK)

    def put(file: tuple[str, bytes]) -> tuple[str, tuple[int, str]]:
        key, data = file
        folder.write(f"{name}/{key}", data)
        return key, (len(data), sha256(data))

    made = (file for pool in pools for file in files_of(pool, pools[pool], chunk_bytes))
    files = dict(_overlapped(put, made, folder.threads))
    _, (size, digest) = put((METADATA, seal({"files": files})))
    folder.flush(f"{name}/{key}" for key in (*files, METADATA))
    return Record(name, size, digest, content, list(encoded.named))


def read_record(folder: Folder, record: Record, trust: Trust) -> Any:
    with parsing(record.folder):
        files = _Files(folder, record)
        return decode(files.arrays("tree")[0].data, files.arrays, trust, version=files.version)


def is_whole(folder: Folder, record: Record) -> bool:
    try:
        with parsing(record.folder):
            files = _Files(folder, record)
            current = files.version == FORMAT
            return current and all(_overlapped(files.read, files.listed, folder.threads))
    except DamageError:
        return False


def _overlapped(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, with a few calls under way at once to hide a remote store's latency."""
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) == threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _Files:
    """The files of a record, each verified as it is read."""

    def __init__(self, folder: Folder, record: Record) -> None:
        self._folder, self._name = folder, record.folder
        name = f"{record.folder}/{METADATA}"
        body = unseal(verified(folder, name, record.size, record.sha256), name)
        self.version, self.listed = body["format"], body["files"]

    def read(self, key: str) -> bytes:
        if not re.fullmatch(r"\w+/(zarr\.json|c\.\d+)", key):
            raise ValueError(f"it names the file {key!r:.60}")
        return verified(self._folder, f"{self._name}/{key}", *self.listed[key])

    def arrays(self, pool: str, lengths: list[int] | None = None) -> list[np.ndarray]:
        def chunks(count: int) -> Iterator[bytes]:
            if count > len(self.listed):  # Known before any memory is set aside for them.
                raise ValueError(f"{pool} has fewer chunks than its length needs")
            keys = [f"{pool}/c.{index}" for index in range(count)]
            return _overlapped(self.read, keys, self._folder.threads)

        return read_arrays(self.read(f"{pool}/{METADATA}"), lengths, chunks)
