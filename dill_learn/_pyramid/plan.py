"""The plan of a pyramid: which parts it has, and how their results make one answer."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.explanation import (
    CONTRIBUTIONS,
    EXPLANATION,
    OUTLINE,
    by_row,
    is_inspection,
)
from dill_learn._engine.messages import Messages
from dill_learn._engine.plan import (
    AdditivePlan,
    CachingPlan,
    Census,
    ContributingPlan,
    CoupledPlan,
    ExplainingPlan,
    Fetch,
    ImportancePlan,
    IntervalPlan,
    Plan,
)
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.attribution.pooling import Attribution, Blending
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.calibration import Recalibration
from dill_learn._pyramid.ensemble import Ensemble, padded_sum
from dill_learn._pyramid.explain_blend import Blended
from dill_learn._pyramid.fading.part import Fading
from dill_learn._pyramid.hosted import POOLS, Hosted
from dill_learn._pyramid.intervals import Intervals
from dill_learn._pyramid.keyed import Keyed
from dill_learn._pyramid.lattices.words import WordLattice, gains
from dill_learn._pyramid.nested import Nested
from dill_learn._pyramid.part import Outputs, Part, Tables
from dill_learn._pyramid.summed import Summed
from dill_learn._pyramid.tables import PartTables

_THREAD_ROWS = 1024  # Fewer rows are not worth waking a thread for.
_CONTRIBUTED_VALUES = 2**20
_INTERVAL = "interval "
_BOUNDING = frozenset({IntervalPlan})
_TREE_SHARE = 0.5  # Of the memory for the plan and the cells.
_DEMANDS = frozenset({CoupledPlan, CachingPlan})  # One part is enough to give a plan these.


@dataclass(frozen=True)
class PyramidPlan(
    AdditivePlan,
    CachingPlan,
    ContributingPlan,
    CoupledPlan,
    ExplainingPlan,
    ImportancePlan,
    IntervalPlan,
):
    """It has `nested` lattices or `fading` ones, and the abilities that its parts allow.

    Every field that holds a `Part` has its tables looked after. `hosted` estimators keep rows and
    not sums: they answer on top of the parts, and look after their own table.

    blender : makes one answer of `nested`, `keyed` and `summed`. The last two need it.
    floor : the least prediction of each target, under a loss that needs them to be positive.
    intervals : without them, `nested` or `fading` give their own.
    limits : the least and the greatest of each target so far, (2, targets), or None if unknown.
    recalibration : what `calibrate` made of a classifier's probabilities.
    """

    classify: bool
    n_outputs: int
    nested: Nested | None = None
    fading: Fading | None = None
    hosted: Hosted | None = None
    keyed: Keyed | None = None
    summed: Summed | None = None
    blender: Blend | None = None
    floor: Floats1 | None = None
    intervals: Intervals | None = None
    limits: Floats2 | None = None
    recalibration: Recalibration | None = None

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.classify, self.n_outputs)

    @cached_property
    def parts(self) -> dict[str, Part]:
        """By the name of their field."""
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Part)}

    @cached_property
    def tables(self) -> PartTables:
        return PartTables(self.parts, self.outputs)

    @property
    def ensembles(self) -> tuple[Ensemble, ...]:
        return self.nested.ensembles if self.nested else ()

    @cached_property
    def _abilities(self) -> frozenset[type[Plan]]:
        each = [own.abilities for own in (*self.parts.values(), self.hosted) if own]
        bounding = _BOUNDING if self.intervals else frozenset()
        return frozenset.intersection(*each) | bounding | (_DEMANDS & frozenset.union(*each))

    def has(self, ability: type[Plan]) -> bool:
        if ability is ContributingPlan:
            return bool(self.nested and not self.hosted)
        return ability in self._abilities

    @cached_property
    def _nbytes(self) -> int:
        parts = sum(part.nbytes(self.n_outputs) for part in self.parts.values())
        return parts + sum(own.nbytes for own in (self.hosted, self.blender, self.intervals) if own)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def __sizeof__(self) -> int:
        return self.nbytes

    def describe(self) -> dict[str, Any]:
        facts = [own.describe() for own in (*self.parts.values(), self.hosted) if own]
        counts = sum((part.lattice_counts() for part in self.parts.values()), Counter())
        lattices = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        facts += [{"blend": f"{len(self.blender.trees)} trees"}] if self.blender else []
        return {"layout": "Pyramid", "lattices": lattices} | {
            name: fact for own in facts for name, fact in own.items()
        }

    @cached_property
    def row_bytes(self) -> float:
        widths = self.keyed.widths(self.n_outputs).values() if self.keyed else ()
        return sum(map(SumTable.bytes_per_cell, widths))

    def target_ranges(self) -> Floats2 | None:
        own = self.fading or self.ensembles[-1]
        return own.centre + np.array([[-4.0], [4.0]]) * own.scale

    # Learning.

    def learn(self, shard: Shard, batch: Batch, threads: int, budget: int) -> None:
        if self.hosted:
            self.absorb(shard, self.updates(batch, {}, {})[0])
        else:
            self.tables.learn(shard, batch, threads if len(batch) >= _THREAD_ROWS else 1)

    def updates(self, batch: Batch, asked: Messages, answers: Messages) -> tuple[Messages, float]:
        pooled = self.hosted.updates(batch) if self.hosted else {}
        return {**self.tables.updates([batch], answers), **pooled}, 0.0

    def absorb(self, shard: Shard, updates: Messages) -> None:
        self.tables.absorb(shard, updates)
        if self.hosted:
            self.hosted.absorb(shard, updates)

    # Predicting.

    def ask(self, X: Floats2) -> Messages:
        return {**self.tables.ask(X), **(self.hosted.ask(X) if self.hosted else {})}

    def answer(self, shard: Shard, questions: Messages) -> Messages:
        pooled = self.hosted.answer(shard, questions, self.outputs) if self.hosted else {}
        return {**self.tables.answer(shard, questions), **pooled}

    def blend(self, X: Floats2, asked: Messages, answers: Messages, what: str) -> np.ndarray:
        return self._answered(self.tables.received(answers), lambda: answers, X, what, 1)

    def query(self, shard: Shard, X: Floats2, what: str, threads: int) -> np.ndarray:
        def pooled() -> Messages:
            hosted = cast(Hosted, self.hosted)
            return hosted.answer(shard, hosted.ask(X), self.outputs)

        return self._answered(self.tables.read(shard), pooled, X, what, threads)

    def results(self, tables: Tables, X: Floats2, what: str, threads: int) -> np.ndarray:
        """`query`, from tables that are readable already, for a plan that hosts no estimators."""
        return self._answered(tables, dict, X, what, threads)

    def _answered(
        self, tables: Tables, pooled: Callable[[], Messages], X: Floats2, what: str, threads: int
    ) -> np.ndarray:
        """The parts' result, with what hosted estimators and calibration make of it."""
        bounded = what.startswith(_INTERVAL)
        asked = "output" if bounded and self.intervals else what
        result = self._results(tables, X, asked, threads)
        if self.hosted and asked == "output":
            result = self.hosted.blend(pooled(), result)
        if bounded and self.intervals:
            bounds = self.intervals(X, result, float(what.removeprefix(_INTERVAL)))
            result = np.hstack([bounds, result])
        if bounded:
            return self._limited(result)
        return self.recalibration(result) if self.recalibration and what == "output" else result

    def _limited(self, result: Floats2) -> Floats2:
        """A model that forgets expects its targets to move, and is held only to their sign."""
        if self.limits is not None:
            low, high = self.limits.repeat(2, axis=1)
            if self.fading:
                low, high = np.where(low < 0, -np.inf, 0.0), np.where(high > 0, np.inf, 0.0)
            result[:, : len(low)] = result[:, : len(low)].clip(low, high)
        return result

    def rough(self) -> Plan:
        return replace(self, summed=replace(self.summed, rough=True)) if self.summed else self

    def _results(self, tables: Tables, X: Floats2, what: str, threads: int) -> np.ndarray:
        """`_result`, a chunk to a thread."""
        most = min(part.chunk_rows for part in self.parts.values())
        if what.startswith(CONTRIBUTIONS):
            most = min(most, max(_CONTRIBUTED_VALUES // max(X.shape[1], self.n_outputs), 64))
        size = min(most, max(_THREAD_ROWS, -(-len(X) // threads)))
        with self.tables.one_blas_thread():
            if len(X) <= size or is_inspection(what):  # An outline is chosen for all its rows.
                return self._result(tables, X, what)
            chunks = [X[start : start + size] for start in range(0, len(X), size)]
            results = in_threads(lambda rows: self._result(tables, rows, what), chunks, threads)
        return np.concatenate(results)

    def _result(self, tables: Tables, X: Floats2, what: str) -> np.ndarray:
        """What the parts say together of one chunk of rows."""
        lattices, blend = self.nested or self.fading, self.blender
        assert lattices is not None

        def own(what: str = "output") -> np.ndarray:
            return lattices.result(tables, X, what, self.outputs)

        if blend is None and what.startswith(CONTRIBUTIONS):
            return self._attribution(tables, None)(X, self._floored(own(), "output"), what)
        if blend is None or what.startswith(OUTLINE):
            return self._floored(own(what), what)
        blended = Blended(blend, self.keyed, self.summed, tables, self.n_outputs)
        if what == "support":
            return blended.support(X, own(what))
        stages = blend.stages(self.keyed, self.summed, tables, X, self.n_outputs)
        weights = blend.row_weights(X, stages, cast(Nested, self.nested).rbf_share)
        answer = self._floored(blend.answer(weights, stages.scores, own, self.n_outputs), "output")
        if what.startswith(CONTRIBUTIONS):
            return self._attribution(tables, Blending(blended, stages, weights))(X, answer, what)
        if what == EXPLANATION:
            first = sum(len(ensemble.lattices) for ensemble in self.ensembles)
            rows = enumerate(zip(own(what), weights, answer, strict=True))
            return by_row([blended.shares(X[i : i + 1], first, *others) for i, others in rows])
        return answer

    def _attribution(self, tables: Tables, blending: Blending | None) -> Attribution:
        ensembles, outputs = self.ensembles, self.outputs
        return Attribution(ensembles, blending, self.floor, self.recalibration, tables, outputs)

    def _floored(self, result: np.ndarray, what: str) -> np.ndarray:
        return result if self.floor is None or what != "output" else np.maximum(result, self.floor)

    # Keeping within memory.

    def conform(self, shard: Shard) -> None:
        """Also drops the cells that unlearning has emptied."""
        for name in shard.tables.keys() - self.tables.widths.keys() - {POOLS}:
            del shard.tables[name]
        self.tables.conform(shard)
        if self.hosted:
            self.hosted.conform(shard)

    def same_tables(self, previous: Plan) -> bool:
        if not isinstance(previous, PyramidPlan) or previous.hosted is not self.hosted:
            return False
        return previous.tables.widths == self.tables.widths and all(
            name in previous.parts and part.same_tables(previous.parts[name])
            for name, part in self.parts.items()
        )

    def census(self, shard: Shard) -> Census:
        return self.tables.census(shard) | (self.hosted.census(shard) if self.hosted else {})

    def n_parameters(self, census: Census) -> int:
        pooled = self.hosted.n_parameters(census, self.outputs) if self.hosted else 0
        return self.tables.n_parameters(census) + pooled

    def within(self, census: Census, budget: int) -> tuple[Plan, str]:
        """Hosted estimators get three quarters of the budget."""
        if lighter := self._lighter(budget + self.nbytes):
            return lighter
        parts, losses = self.tables.within(census, budget // 4 if self.hosted else budget)
        changed: dict[str, Any] = dict(parts)
        if self.hosted:
            changed["hosted"], loss = self.hosted.within(census, 0.75 * budget, self.outputs)
            losses += [loss] if loss else []
        return (replace(self, **changed), "; ".join(losses)) if losses else (self, "")

    def _lighter(self, room: int) -> tuple[Plan, str] | None:
        """Trees cannot be coarsened. They were planned to fit, but `max_memory` can be lowered."""
        summed, n = self.summed, self.n_outputs
        size = summed.nbytes(n) + 16 * sum(summed.widths(n).values()) if summed else 0
        if summed and summed.learns and size > _TREE_SHARE * room:
            return replace(
                self, summed=summed.without_cells()
            ), "the summed lattices stopped learning"
        if self.blender and size + self.blender.nbytes > _TREE_SHARE * room:
            bare = replace(self, keyed=None, summed=None, blender=None)
            return bare, "all but the nested lattices were given up"
        return None

    # Abilities. The engine calls each only if `has` says so.

    @property
    def batch_size(self) -> int:
        return cast(Fading, self.fading).batch_size(self.n_outputs)

    @property
    def headroom(self) -> float:
        return cast(Hosted, self.hosted).headroom

    def spanning(self, ends: Floats2) -> "PyramidPlan":
        if self.limits is None:
            return self
        limits = np.array([np.minimum(self.limits, ends)[0], np.maximum(self.limits, ends)[1]])
        return self if np.array_equal(limits, self.limits) else replace(self, limits=limits)

    def importances(self) -> Floats1:
        nested, blend = cast(Nested, self.nested).importances(), self.blender
        if blend is None or not blend.importances.any():
            return nested
        both = padded_sum(blend.nested_share * nested, (1 - blend.nested_share) * blend.importances)
        return both / (both.sum() or 1.0)

    def token_importances(self, column: int, tokens: Keys1, fetch: Fetch) -> Floats1:
        keyed = cast(Keyed, self.keyed)
        lattice = cast(WordLattice, keyed.by_name[f"words-{column}"])
        keys = lattice.cells(tokens)
        table = self.tables.read(fetch({lattice.name: np.unique(keys)}))[lattice.name]
        return gains(table, keys, keyed.unit)

    @property
    def planned_outputs(self) -> int:
        blended = int(self.blender.response.outputs[-1]) + 1 if self.blender else 0
        return max(cast(Nested, self.nested).planned_outputs, blended)

    @property
    def knows_every_row(self) -> bool:
        return not any(ensemble.missed for ensemble in self.ensembles)

    def sums(self, batches: Iterable[Batch]) -> Messages:
        return self.tables.updates(batches, {})

    def sums_nbytes(self, n_rows: int) -> float:
        return self.tables.expected_nbytes(n_rows)

    def with_outputs(self, n_outputs: int) -> AdditivePlan:
        return replace(self, n_outputs=n_outputs)

    def shared_with(self, other: AdditivePlan) -> AdditivePlan:
        if isinstance(other, PyramidPlan) and self.parts.keys() == other.parts.keys():
            shared: dict[str, Any] = {
                name: part.shared_with(other.parts[name]) for name, part in self.parts.items()
            }
            if all(shared.values()):
                both = replace(self, **shared)
                return both if other.limits is None else both.spanning(other.limits)
        raise ValueError(
            "These models do not share a plan, so their cells cannot be added. Start one from "
            "the other with empty_copy(), and keep the first from planning again."
        )

    def taking_outputs(self, positions: np.ndarray) -> Plan:
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        return _Rearranging(**values, positions=positions)


@dataclass(frozen=True)
class _Rearranging(PyramidPlan):
    """Conforming to this also moves output k to `positions[k]`."""

    positions: np.ndarray = field(kw_only=True)

    def conform(self, shard: Shard) -> None:
        super().conform(shard)
        self.tables.move_outputs(shard, self.positions)
