"""What a pyramid's plan is made of. `plan.py` adds what it does."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.periods import Window
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.calibration import Calibration
from dill_learn._pyramid.graph.stage import Stage
from dill_learn._pyramid.intervals import Intervals
from dill_learn._pyramid.lattices.fading.part import Fading
from dill_learn._pyramid.lattices.hosted import Hosted
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.lattices.part import Outputs, Part
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.lattices.tables import PartTables

T = TypeVar("T")


@dataclass(frozen=True)
class Composition:
    """parts : the kinds of lattice that it has, at most one of each class. They own the tables.
    stages : what makes one answer of the parts, in turn.
    hosted : estimators, which keep rows and not sums. They answer on top of the rest, and look
        after their own table.
    floor : the least prediction of each target, under a loss that needs them to be positive.
    intervals : without them, `nested` or `fading` give their own.
    limits : the least and the greatest of each target so far, (2, targets), or None if unknown.
    calibration : the last step of a classifier's probabilities.
    window : the periods that its cells hold, if rows expire.
    """

    classify: bool
    n_outputs: int
    parts: tuple[Part, ...] = ()
    stages: tuple[Stage, ...] = ()
    hosted: Hosted | None = None
    floor: Floats1 | None = None
    intervals: Intervals | None = None
    limits: Floats2 | None = None
    calibration: Calibration | None = None
    window: Window | None = None

    def get(self, kind: type[T]) -> T | None:
        """Its part or stage of this class."""
        for member in (*self.parts, *self.stages):
            if isinstance(member, kind):
                return member
        return None

    def having(self, *members: Part | Stage | None) -> Self:
        """The plan with these parts and stages, each in place of any of its own class."""
        by_class = {type(member): member for member in (*self.parts, *self.stages, *members)}
        parts = [member for member in by_class.values() if isinstance(member, Part)]
        stages = [member for member in by_class.values() if isinstance(member, Stage)]
        stages.sort(key=lambda stage: stage.position)
        return replace(self, parts=tuple(parts), stages=tuple(stages))

    def without(self, *kinds: type[Part | Stage]) -> Self:
        parts = tuple(part for part in self.parts if not isinstance(part, kinds))
        stages = tuple(stage for stage in self.stages if not isinstance(stage, kinds))
        return replace(self, parts=parts, stages=stages)

    @property
    def nested(self) -> Nested | None:
        return self.get(Nested)

    @property
    def fading(self) -> Fading | None:
        return self.get(Fading)

    @property
    def keyed(self) -> Keyed | None:
        return self.get(Keyed)

    @property
    def summed(self) -> Summed | None:
        return self.get(Summed)

    @property
    def blend(self) -> Blend | None:
        return self.get(Blend)

    @property
    def ensembles(self) -> tuple[Ensemble, ...]:
        return self.nested.ensembles if self.nested else ()

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.classify, self.n_outputs)

    @cached_property
    def tables(self) -> PartTables:
        return PartTables(self.parts, self.outputs, self.window)
