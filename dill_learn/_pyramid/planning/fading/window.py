"""The latest rows of a stream, in order, so that a new plan can learn them again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dill_learn._engine.batch import Batch
from dill_learn._pyramid.picking import SmallestKeys

_SLACK = 1.25


@dataclass(frozen=True)
class LatestAndSample:
    """Picks the last `size` rows, and before them a sample of about as many from the rest."""

    size: int

    def __call__(self, batch: Batch) -> Batch:
        n_older = len(batch) - self.size
        if n_older <= self.size:
            return batch
        older = SmallestKeys(self.size, 2**64 - 1)(batch.slice(0, n_older))
        return Batch.join([older, batch.slice(n_older, len(batch))])


def _arrays(batch: Batch) -> tuple[np.ndarray, ...]:
    return batch.X, batch.y, batch.weight, batch.keys


@dataclass(frozen=True)
class Window:
    """Up to `size` rows, which end `used` rows into `buffer`.

    A longer window shares the buffer of the one it came from, and writes only past its end. So
    adding a row is cheap, and a call that is refused leaves the earlier window whole.
    """

    size: int
    buffer: Batch
    used: int

    @classmethod
    def like(cls, batch: Batch, size: int) -> "Window":
        return cls(size, batch.take(np.arange(0)), 0)

    @staticmethod
    def bytes_per_row(n_values: int) -> float:
        return _SLACK * 8 * (n_values + 2)

    @property
    def rows(self) -> Batch:
        return self.buffer.slice(max(self.used - self.size, 0), self.used)

    @property
    def stop(self) -> int:
        """The number of the row that comes next."""
        return self.buffer.start + self.used

    @property
    def complete(self) -> bool:
        """Whether it holds every row of the stream."""
        return self.buffer.start == 0 and self.used <= self.size

    def widened(self, n_columns: int) -> "Window":
        """With gaps in the further columns."""
        rows = self.rows
        gaps = np.full((len(rows), n_columns - rows.X.shape[1]), np.nan)
        return Window(self.size, replace(rows, X=np.hstack([rows.X, gaps])), len(rows))

    def until(self, stop: int) -> "Window":
        """Without the rows of an interrupted call that were never learned."""
        if stop == self.stop:
            return self
        rows = self.rows
        rows = rows.take(np.arange(np.clip(stop - rows.start, 0, len(rows))))
        return Window(self.size, replace(rows, start=stop - len(rows)), len(rows))

    def plus(self, picked: Batch, n_rows: int) -> "Window":
        """After `n_rows` more rows, of which `picked` ends with the last."""
        used = self.used + n_rows
        if n_rows < self.size and used <= len(self.buffer) and self.buffer.X.flags.writeable:
            for held, new in zip(_arrays(self.buffer), _arrays(picked), strict=True):
                held[self.used : used] = new
            return Window(self.size, self.buffer, used)
        rows = picked if n_rows >= self.size else Batch.join([self.rows, picked])
        rows = rows.slice(max(len(rows) - self.size, 0), len(rows))
        spare = int((_SLACK - 1) * len(rows))
        X, y, weight, keys = (
            np.concatenate([held, np.zeros((spare, *held.shape[1:]), held.dtype)])
            for held in _arrays(rows)
        )
        start = self.stop + n_rows - len(rows)
        return Window(self.size, Batch(X, y, weight, keys, start), len(rows))

    def to_state(self) -> dict[str, Any]:
        return {"size": self.size, "rows": self.rows}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Window":
        return cls(state["size"], state["rows"], len(state["rows"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.to_state(),)
