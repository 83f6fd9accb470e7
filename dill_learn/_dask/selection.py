"""Some of the rows of Dask collections, as collections that read only the blocks that hold them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from operator import attrgetter
from typing import Any, TypeVar

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.task_spec import Task, TaskRef

from dill_learn._dask.alignment import is_lazy
from dill_learn._dask.blocks import is_frame
from dill_learn._dask.graph import new_token
from dill_learn._dask.source import source_of
from dill_learn._engine.reader import Part

T = TypeVar("T")


class LazyRows:
    """X, y and weights, paired block by block. At least one of them is a Dask collection."""

    def __init__(self, X: Any, y: Any, weight: Any) -> None:
        self._given = Part(X, y, weight)
        self._source = source_of(X, y, weight)

    def head(self, n_rows: int) -> Any:
        """The first rows of X, from the first block that has any."""
        with closing(self._source):
            for index in range(len(self._source)):
                table = self._source.head(index, 0, n_rows).X
                if table.shape[0]:
                    break
        return table

    def each(self, function: Callable[[Part], T]) -> list[T]:
        """`function` of every block, run where the block is read."""
        return self._source.each_block(function)

    def selected(self, blocks: Sequence[int], select: Callable[[Part], Part]) -> Part:
        """Collections with a partition for each of these blocks: what `select` leaves of it."""
        name, paired = f"selected-{new_token()}", self._source.blocks
        tasks = paired.tasks_behind(blocks)
        keys = [(f"{name}-rows", index) for index in blocks]
        for key, index in zip(keys, blocks, strict=True):
            tasks[key] = Task(key, select, TaskRef(paired.keys[index]))
        divisions = (None,) * (len(keys) + 1)
        parts = dd.from_graph(tasks, _empty_like(self._given.X), divisions, keys, name)

        def member(field: str) -> Any:
            given = getattr(self._given, field)
            if given is None:
                return None
            meta = _empty_like(given)
            return parts.map_partitions(attrgetter(field), meta=meta, enforce_metadata=False)

        return Part(*map(member, Part._fields))


def _empty_like(value: Any) -> pd.DataFrame | pd.Series:
    """What tells Dask the columns of a frame that is made from this collection or table."""
    if is_lazy(value) and is_frame(value):
        return value._meta
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.iloc[:0]
    shape = value.shape if hasattr(value, "shape") else np.shape(value)
    return pd.DataFrame(np.empty((0, shape[1]))) if len(shape) == 2 else pd.Series(dtype=float)
