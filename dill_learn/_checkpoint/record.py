"""A record: one value, as a Zarr group that is written once and never changed.

The group has an array `tree` of msgpack bytes, and one array for each dtype, in which the value's
large arrays lie end to end. So the number of files owes nothing to the number of tables.

Zarr works on a dict here, a chunk at a time, and the folder moves the files: that way each is
hashed as it is written, and checked before anything parses it.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import zarr
from zarr.codecs import ZstdCodec
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from dill_learn._checkpoint.documents import METADATA, seal, sha256, unseal, verified
from dill_learn._checkpoint.folder import Folder, token
from dill_learn._format.decode import decode
from dill_learn._format.encode import FORMAT, encode
from dill_learn._format.errors import DamageError
from dill_learn._format.names import Trust

T = TypeVar("T")
R = TypeVar("R")

# A chunk is held three times over while it is read, so it is a small share of its record.
_CHUNKS_PER_RECORD = 8
_LEAST_CHUNK, _MOST_CHUNK = 2**18, 2**23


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


def write_record(folder: Folder, label: str, value: Any, known: Iterable[Record] = ()) -> Record:
    """Write a value, unless a `known` record holds the same and is still whole."""
    encoded = encode(value)
    content = encoded.digest()
    for record in known:
        if record.content == content and _is_whole(folder, record):
            return record
    name = f"{label}-{token()}"
    pools = {"tree": [np.frombuffer(encoded.tree, np.uint8)], **encoded.pools}
    total = sum(array.nbytes for arrays in pools.values() for array in arrays)
    chunk_bytes = min(max(total // _CHUNKS_PER_RECORD, _LEAST_CHUNK), _MOST_CHUNK)

    def put(file: tuple[str, bytes]) -> tuple[str, tuple[int, str]]:
        key, data = file
        folder.write(f"{name}/{key}", data)
        return key, (len(data), sha256(data))

    made = (file for pool in pools for file in _files(pool, pools[pool], chunk_bytes))
    files = dict(_overlapped(put, made, folder.threads))
    _, (size, digest) = put((METADATA, seal({"files": files})))
    folder.flush(f"{name}/{key}" for key in (*files, METADATA))
    return Record(name, size, digest, content, list(encoded.named))


def read_record(folder: Folder, record: Record, trust: Trust) -> Any:
    files = _Files(folder, record)
    return decode(files.arrays("tree")[0].data, files.arrays, trust, version=files.version)


def _is_whole(folder: Folder, record: Record) -> bool:
    try:
        files = _Files(folder, record)
        if files.version != FORMAT:
            return False
        return all(_overlapped(files.read, files.listed, folder.threads))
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


def _runs(arrays: list[np.ndarray], length: int) -> Iterator[list[np.ndarray]]:
    """Views of flat arrays laid end to end, `length` items at a time."""
    run, room = [], length
    for array in arrays:
        while len(array):
            piece, array = array[:room], array[room:]
            run.append(piece)
            room -= len(piece)
            if not room:
                yield run
                run, room = [], length
    if run:
        yield run


def _files(pool: str, arrays: list[np.ndarray], chunk_bytes: int) -> Iterator[tuple[str, bytes]]:
    """The files of the Zarr array that holds `arrays`."""
    total, held = sum(map(len, arrays)), dict[str, Any]()
    n_chunks = -(-total * arrays[0].itemsize // chunk_bytes)
    length = -(-total // n_chunks)
    target = zarr.create_array(
        MemoryStore(held),
        shape=(total,),
        chunks=(length,),
        dtype=arrays[0].dtype,
        compressors=ZstdCodec(level=1),
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
    )
    for index, run in enumerate(_runs(arrays, length)):
        target.blocks[index] = run[0] if len(run) == 1 else np.concatenate(run)
        yield f"{pool}/c.{index}", held.pop(f"c.{index}").to_bytes()
    yield f"{pool}/{METADATA}", held[METADATA].to_bytes()


class _Files:
    """The files of a record, each verified as it is read."""

    def __init__(self, folder: Folder, record: Record) -> None:
        self._folder, self._name = folder, record.folder
        name = f"{record.folder}/{METADATA}"
        body = unseal(verified(folder, name, record.size, record.sha256), name)
        self.version, self.listed = body["format"], body["files"]

    def read(self, key: str) -> bytes:
        return verified(self._folder, f"{self._name}/{key}", *self.listed[key])

    def arrays(self, pool: str, lengths: list[int] | None = None) -> list[np.ndarray]:
        """A pool, cut up. Each array has its own memory, so each can be freed as it is outgrown."""
        held: dict[str, Any] = {METADATA: cpu.Buffer.from_bytes(self.read(f"{pool}/{METADATA}"))}
        source = zarr.open_array(MemoryStore(held), mode="r", zarr_format=3)
        arrays = [np.empty(length, source.dtype) for length in lengths or source.shape]
        keys = [f"{pool}/c.{index}" for index in range(source.nchunks)]
        chunks = _overlapped(self.read, keys, self._folder.threads)
        for index, run in enumerate(_runs(arrays, source.chunks[0])):
            held[f"c.{index}"] = cpu.Buffer.from_bytes(next(chunks))
            _scatter(np.asarray(source.blocks[index]), run)
            del held[f"c.{index}"]
        return arrays


def _scatter(chunk: np.ndarray, run: list[np.ndarray]) -> None:
    for piece in run:
        piece[:], chunk = chunk[: len(piece)], chunk[len(piece) :]
