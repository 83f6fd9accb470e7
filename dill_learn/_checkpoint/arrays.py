"""A record's Zarr arrays: flat arrays of one dtype laid end to end, as files and back."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import zarr
from numcodecs import Zstd
from zarr.codecs import ZstdCodec
from zarr.storage import MemoryStore

from dill_learn._checkpoint.documents import METADATA

MOST_CHUNK = 2**23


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


def files_of(pool: str, arrays: list[np.ndarray], chunk_bytes: int) -> Iterator[tuple[str, bytes]]:
    """The files of the Zarr array that holds `arrays`."""
    total, files = sum(map(len, arrays)), dict[str, Any]()
    n_chunks = -(-total * arrays[0].itemsize // chunk_bytes)
    length = -(-total // n_chunks)
    target = zarr.create_array(
        MemoryStore(files),
        shape=(total,),
        chunks=(length,),
        dtype=arrays[0].dtype,
        compressors=ZstdCodec(level=1),
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
    )
    for index, run in enumerate(_runs(arrays, length)):
        target.blocks[index] = run[0] if len(run) == 1 else np.concatenate(run)
        yield f"{pool}/c.{index}", files.pop(f"c.{index}").to_bytes()
    yield f"{pool}/{METADATA}", files[METADATA].to_bytes()


def read_arrays(
    metadata: bytes, lengths: list[int] | None, read_chunks: Callable[[int], Iterable[bytes]]
) -> list[np.ndarray]:
    """An array, cut up. Each piece has its own memory, so each can be freed as it is outgrown.

    Chunks are inflated into one buffer of the stated size, since Zarr would allocate whatever a
    chunk's own header asked for.
    """
    layout = json.loads(metadata)
    (total,), (length,) = layout["shape"], layout["chunk_grid"]["configuration"]["chunk_shape"]
    dtype = np.dtype(layout["data_type"])
    lengths = [total] if lengths is None else lengths
    if dtype.kind not in "iuf" or not 0 < length * dtype.itemsize <= MOST_CHUNK + 8:
        raise ValueError(f"it has chunks of {length} {dtype}")
    if sum(lengths) != total or min(lengths) < 1:
        raise ValueError(f"an array of {total} cannot be cut into the lengths that are listed")
    chunks = read_chunks(-(-total // length))
    arrays = [np.empty(n, dtype) for n in lengths]
    buffer = np.zeros(length, dtype.newbyteorder("<"))
    for run, chunk in zip(_runs(arrays, length), chunks, strict=True):
        Zstd().decode(chunk, out=buffer)
        start = 0
        for piece in run:
            piece[:], start = buffer[start : start + len(piece)], start + len(piece)
    return arrays
