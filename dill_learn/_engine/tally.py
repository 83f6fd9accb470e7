"""Summaries of a model's answers on rows whose targets are known, made a slice at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._data import require_one_type
from dill_learn._data.doubts import tell
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.reader import Part, Reader

T = TypeVar("T")

_SLICE_VALUES = 2**21


class Tally(ABC, Generic[T]):
    """How rows and answers become a summary of type T. It travels to wherever the rows are."""

    @abstractmethod
    def open(self, reader: Reader, part: Part) -> tuple[Floats2, Any]:
        """The matrix of the rows to answer, and what `of` needs to know about them."""

    @abstractmethod
    def of(self, context: Any, answer: np.ndarray) -> T:
        """The summary of one slice, which has rows."""

    @abstractmethod
    def join(self, first: T, second: T) -> T:
        """The summary of both. It changes neither, since a task may be run again."""

    def total(self, summaries: Iterable[T | None]) -> T | None:
        """All of them joined, holding two at a time. None stands for no rows."""
        total = None
        for summary in summaries:
            if summary is not None:
                total = summary if total is None else self.join(total, summary)
        return total


@dataclass(frozen=True)
class Listed(Tally[list[np.ndarray]]):
    """A list of `function(batch, answer)`, a few numbers for each slice. Labels are codes."""

    function: Callable[[Batch, np.ndarray], np.ndarray]
    classes: Classes | None = None

    def open(self, reader: Reader, part: Part) -> tuple[Floats2, Batch]:
        rows = reader.scored(part)
        tell(rows.notes)
        if self.classes is not None and rows.labels is not None and len(rows.labels):
            if (self.classes.positions_of(rows.labels) < 0).all():
                require_one_type(self.classes.labels, rows.labels)
            tell(self.classes.doubts(rows.labels))
        return rows.batch.X, rows.batch

    def of(self, context: Batch, answer: np.ndarray) -> list[np.ndarray]:
        return [self.function(context, answer)]

    def join(self, first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
        return first + second


def narrowed(slices: Sequence[tuple[int, int]], n_outputs: int) -> list[tuple[int, int]]:
    """Slices of rows, cut again where an answer for each of many outputs would be too large."""
    size = max(1, _SLICE_VALUES // n_outputs)
    return [(at, min(at + size, stop)) for start, stop in slices for at in range(start, stop, size)]
