"""Pairs X with y and weights, row by row, however each is divided."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from math import isnan
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.task_spec import List, Task, TaskRef

from dill_learn import _data as tables
from dill_learn._dask.blocks import Blocks, Tasks, is_frame
from dill_learn._dask.graph import new_token
from dill_learn._dask.internals import of_one_origin
from dill_learn._data import doubts
from dill_learn._engine.reader import Part

_NAMES = ("X", "y", "sample_weight", "by")


class Extent(NamedTuple):
    """A block's rows and, if it has an index, a sum over its labels that ignores their order.

    numbered : whether the labels are 0, 1, 2..., as in a partition that was given no others.
    """

    n_rows: int
    labels: int | None = None
    numbered: bool = True


def extent_of(block: Any) -> Extent:
    if not isinstance(block, pd.Series | pd.DataFrame):
        return Extent(tables.n_rows(block))
    labels = int(pd.util.hash_pandas_object(block.index).to_numpy().sum())
    return Extent(len(block), labels, block.index.equals(pd.RangeIndex(len(block))))


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


def check_collection(name: str, value: Any) -> None:
    dimensions = getattr(value, "ndim", None)
    if not isinstance(dimensions, int):  # A `Delayed` has every attribute.
        raise TypeError(
            f"{name} is a Dask {type(value).__name__}. Pass a Dask DataFrame, Series or Array."
        )
    if dimensions not in ((2,) if name == "X" else (1, 2)):
        raise ValueError(
            f"Expected {name} to be a {'2D table' if name == 'X' else 'vector or table'}, got "
            f"{dimensions}D input. Reshape your data, or use to_frame(), if it has one column."
        )


def paired(values: Sequence[Any], measure: Callable[[Blocks], list[Extent]]) -> Blocks:
    """Blocks of `Part`s. Rows pair up by position, as they do in memory.

    `measure` counts the rows of each block, which takes a read. That is spared when the
    counts are known, and when everything comes from one frame.
    """
    given = {name: v for name, v in zip(_NAMES, values, strict=False) if v is not None}
    for name, value in given.items():
        if is_lazy(value):
            check_collection(name, value)
    if len(given) == 1:
        return Blocks.of(given["X"]).mapped(Part.of)
    if _of_one_frame(list(given.values())):
        # Taken one by one, the columns of a frame can end up with different partitions.
        joined = dd.map_partitions(
            _part,
            *given.values(),
            names=tuple(given),
            meta=given["X"]._meta,
            enforce_metadata=False,
        )
        return Blocks.of(joined)
    return _by_position(given, measure)


def _of_one_frame(values: Sequence[Any]) -> bool:
    return (
        all(is_lazy(value) and is_frame(value) for value in values)
        and all(value.divisions == values[0].divisions for value in values)
        and of_one_origin(values)
    )


def _part(*values: Any, names: Sequence[str], indexed_alike: Sequence[str] | None = None) -> Part:
    """`indexed_alike` names what has X's index labels over all blocks, if that is known."""
    X = values[0]
    for name, value in zip(names[1:], values[1:], strict=True):
        if tables.n_rows(value) != tables.n_rows(X):
            raise ValueError(
                f"A partition of X has {tables.n_rows(X)} rows, and the same partition of {name} "
                f"has {tables.n_rows(value)}: found inconsistent numbers of samples. Filter the "
                f"frame first, and then take X and {name} from it."
            )
        if indexed_alike is not None:
            if name in indexed_alike and not X.index.equals(value.index):
                raise ValueError(doubts.reordered(name))
        elif doubt := doubts.mispairing(X, value, name):
            raise ValueError(doubt)
    given = dict(zip(names, map(tables.as_table, values), strict=True))
    return Part(*map(given.get, _NAMES))


def _by_position(given: dict[str, Any], measure: Callable[[Blocks], list[Extent]]) -> Blocks:
    lazy = {name: Blocks.of(value) for name, value in given.items() if is_lazy(value)}
    extents = {
        name: _known_extents(given[name]) or measure(blocks) for name, blocks in lazy.items()
    }
    offsets = {name: [0, *accumulate(e.n_rows for e in pieces)] for name, pieces in extents.items()}
    cuts = next(iter(offsets.values()))
    held = {name: _in_memory(v, cuts[-1]) for name, v in given.items() if name not in lazy}
    totals = {n: offsets[n][-1] if n in lazy else tables.n_rows(held[n]) for n in given}
    for name, total in totals.items():
        if total != totals["X"]:
            raise ValueError(
                f"X has {totals['X']} rows and {name} has {total}: "
                "found inconsistent numbers of samples."
            )
    alike = _indexed_alike(extents | {name: [extent_of(v)] for name, v in held.items()})
    tasks: Tasks = {}
    for blocks in lazy.values():
        tasks |= blocks.tasks
    name = f"pair-{new_token()}"
    for i, (start, stop) in enumerate(pairwise(cuts)):
        arguments = [
            _rows(lazy[n], offsets[n], start, stop, i)
            if n in lazy
            else tables.take_rows(held[n], start, stop)
            for n in given
        ]
        tasks[name, i] = Task((name, i), _part, *arguments, names=tuple(given), indexed_alike=alike)
    return Blocks(tasks, [(name, i) for i in range(len(cuts) - 1)], list(given.values()))


def _indexed_alike(extents: dict[str, list[Extent]]) -> tuple[str, ...]:
    """The names whose rows have the same index labels as X's, in whatever order."""
    sums = {
        name: sum(e.labels or 0 for e in pieces) % 2**64
        for name, pieces in extents.items()
        if all(e.labels is not None for e in pieces)
    }
    return tuple(
        name
        for name in sums
        if sums[name] == sums.get("X") and not all(e.numbered for e in extents[name] + extents["X"])
    )


def _known_extents(collection: Any) -> list[Extent] | None:
    if is_frame(collection) or any(map(isnan, collection.chunks[0])):
        return None
    return list(map(Extent, collection.chunks[0]))


def _in_memory(value: Any, n_rows: int) -> Any:
    if isinstance(value, int | float | np.number):
        return np.broadcast_to(float(value), n_rows)
    return tables.as_table(value)


def _rows(blocks: Blocks, offsets: list[int], start: int, stop: int, index: int) -> Task:
    """Rows `start` to `stop`, from the blocks that hold them."""
    if offsets[index : index + 2] == [start, stop]:
        first = last = index
    else:
        first = min(bisect_right(offsets, start), len(blocks)) - 1
        last = max(first, bisect_right(offsets, stop - 1) - 1)
    pieces = List(*map(TaskRef, blocks.keys[first : last + 1]))
    return Task(None, _cut, pieces, tuple(offsets[first : last + 2]), start, stop)


def _cut(pieces: Sequence[Any], offsets: Sequence[int], start: int, stop: int) -> Any:
    kept = []
    for piece, (low, high) in zip(pieces, pairwise(offsets), strict=True):
        if tables.n_rows(piece) != high - low:
            raise ValueError(
                f"A block of the input should have {high - low} rows, and has "
                f"{tables.n_rows(piece)}, so X cannot be paired with y. A source must repeat, "
                "and an array's chunk sizes must be true."
            )
        if high > low or len(pieces) == 1:
            kept.append(tables.take_rows(piece, max(start - low, 0), stop - low))
    if len(kept) == 1:
        return kept[0]
    return pd.concat(kept) if isinstance(kept[0], pd.Series | pd.DataFrame) else np.concat(kept)
