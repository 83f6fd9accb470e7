"""How far a call has come, for whoever wants to show it."""

import math
import time
from collections.abc import Callable

from dill_learn._engine.model import Model


class Progress:
    """Rates count the rows of this call alone, and not those that a resumed call had before.

    stage : "planning", then "learning", and at the end "learned" or "stopped".
    done : how many of the call's `n_rows` the model holds.
    """

    def __init__(self, model: Model, n_rows: int, done: int) -> None:
        self.model, self.n_rows, self.done, self.stage = model, n_rows, done, "planning"
        self._started, self._resumed_at = time.perf_counter(), done
        self._first: tuple[float, int] | None = None  # When the first round ended, and where.

    def advance(self, stage: str, done: int) -> "Progress":
        self.stage, self.done = stage, done
        self._first = self._first or (time.perf_counter(), done)
        return self

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def rate(self) -> float:
        """Rows a second."""
        return max(self.done - self._resumed_at, 0) / max(self.seconds, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        """None until two rounds have ended: the first waits for planning, and so says little."""
        if self._first is None or self.done <= self._first[1]:
            return None
        since, start = self._first
        return (self.n_rows - self.done) * (time.perf_counter() - since) / (self.done - start)

    @property
    def score(self) -> float | None:
        """The latest running score, if there is one."""
        history = self.model.state.history
        return None if not history or math.isnan(history[-1].score) else history[-1].score


#: Told before planning, after each round, and at the end.
Watcher = Callable[[Progress], None]
