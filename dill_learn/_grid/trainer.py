"""The arithmetic of a round, which is the same in one process and across shards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._grid import blending
from dill_learn._grid.rules import Rules
from dill_learn._grid.tables import CompiledRunner, ModelRunner, Runner
from dill_learn.cells._compiled import CompiledCell, converged

_WORSENING = 1e4  # A batch that ends with this many times its first error has diverged.


class Task(NamedTuple):
    """What stays the same through the rounds of a batch. `tally` includes the batch."""

    starts: Ints1
    similarity: Floats1
    gains: Floats1 | None
    y: Floats2
    weight: Floats1
    tally: Floats1


def _snowballing(errors: Sequence[float]) -> bool:
    """Such a batch goes on until it is refused, rather than stop and leave a ruined model."""
    return len(errors) > 10 and all(later > 1.05 * e for e, later in pairwise(errors[-10:]))


def stamp_of(batch: Batch) -> int:
    return batch.start + 1


@dataclass(frozen=True)
class Trainer:
    rules: Rules
    classify: bool
    n_features: int
    n_outputs: int

    @cached_property
    def runner(self) -> Runner:
        if isinstance(self.rules.cell, CompiledCell):
            return CompiledRunner(self.rules.cell, self.n_features, self.n_outputs)
        return ModelRunner(self.rules.cell, self.n_outputs)

    @cached_property
    def borrows(self) -> bool:
        return self.rules.fallback == "mean"

    def wanted(self, batch: Batch) -> Floats2:
        """The target of each row. A class is one-hot."""
        if self.classify:
            return np.equal(batch.y, np.arange(self.n_outputs)).astype(np.float64)
        return np.ascontiguousarray(batch.y)

    def task(self, batch: Batch, starts: Ints1, similarity: Floats1, tally: Floats1) -> Task:
        """`tally` is brought up to date."""
        y, weight = self.wanted(batch), np.ascontiguousarray(batch.weight)
        blending.count_batch(tally, y, weight, stamp_of(batch))
        gains = self.rules.targets._gains(starts, similarity)
        return Task(starts, similarity, gains, y, weight, tally)

    def targets(self, task: Task, support: Floats1, outputs: Floats2) -> tuple[Floats2, float]:
        """Each item's target, and the batch's mean squared error. `outputs` is overwritten."""
        starts, similarity, gains, y, weight, tally = task
        blended = blending.blend(starts, similarity, support, outputs, tally, self.borrows)
        error, sound = blending.compare(y, blended, weight, tally)
        if sound and gains is not None:
            blending.correct(starts, gains, y, blended, outputs)
        elif sound:
            outputs = self.rules.targets._each(starts, similarity, outputs, y)
            limit = blending.RUNAWAY * max(tally[blending.LARGEST], 1.0)
            sound = bool((np.abs(outputs).max(axis=1) * similarity <= limit).all())
        if not sound:
            raise self.diverged()
        return outputs, error

    def repeats(self, errors: Sequence[float]) -> bool:
        settled = converged(errors, self.rules.tolerance) and not _snowballing(errors)
        if len(errors) < self.rules.max_rounds and not settled:
            return True
        if errors[-1] > _WORSENING * max(errors[0], 0.002):
            raise self.diverged()
        return False

    def diverged(self) -> FloatingPointError:
        return FloatingPointError(
            f"Learning diverged: outputs ran far beyond any target, with targets="
            f"{self.rules.targets!r} and the cell {self.rules.cell!r}. "
            "Try targets=LeastChange() with a smaller step, a normalised similarity, scale=True, "
            "or a lower learning rate in the cell."
        )

    def cost(self, n_cells: int, model_bytes: int) -> int:
        """The most that cells can take, however they are sharded."""
        return int(n_cells * SumTable.bytes_per_cell(self.runner.new_table().width)) + model_bytes

    def check_room(self, n_cells: int, model_bytes: int, budget: int) -> None:
        cost = self.cost(n_cells, model_bytes)
        if cost > budget:
            raise MemoryError(
                f"These rows would take the Grid to at least {n_cells:,} cells and {cost:,} bytes, "
                f"where max_memory leaves {max(budget, 0):,}. None of them was learned. Raise "
                f"max_memory, or use a larger spacing than {self.rules.spacing:g}, a smaller "
                f"neighborhood than {self.rules.neighborhood!r}, a projection to fewer dimensions "
                "or a smaller cell. A Pyramid coarsens itself instead."
            )
