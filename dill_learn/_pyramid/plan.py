"""The plan of a pyramid: which parts it has, and how their results make one answer."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._engine.explanation import by_row
from dill_learn._engine.messages import Messages
from dill_learn._engine.plan import Additive, Census, Coupling, Fetch, Plan
from dill_learn._engine.requests import (
    Contributions,
    Explanation,
    Inspection,
    Interval,
    Outline,
    Output,
    Request,
    Support,
)
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.blend import Blend
from dill_learn._pyramid.calibration import Calibration
from dill_learn._pyramid.explain.blend_cells import Blended
from dill_learn._pyramid.explain.contributions import Attribution, Blending
from dill_learn._pyramid.graph.stage import Stage
from dill_learn._pyramid.intervals import Intervals
from dill_learn._pyramid.lattices.fading.part import Fading
from dill_learn._pyramid.lattices.hosted import POOLS, Hosted
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.keyed.words import WordLattice, gains
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.lattices.part import Outputs, Part, Tables
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.lattices.tables import PartTables

_THREAD_ROWS = 1024  # Fewer rows are not worth waking a thread for.
_CONTRIBUTED_VALUES = 2**20
_OUTPUT = Output()
_TREE_SHARE = 0.5  # Of the memory for the plan and the cells.

T = TypeVar("T")


@dataclass(frozen=True)
class PyramidPlan(Plan):
    """parts : the kinds of lattice that it has, at most one of each class. They own the tables.
    stages : request makes one answer of the parts, in turn.
    hosted : estimators, which keep rows and not sums. They answer on top of the rest, and look
        after their own table.
    floor : the least prediction of each target, under a loss that needs them to be positive.
    intervals : without them, `nested` or `fading` give their own.
    limits : the least and the greatest of each target so far, (2, targets), or None if unknown.
    calibration : the last step of a classifier's probabilities.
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

    # What it is made of.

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

    def only(self, *members: Part | Stage | None) -> "PyramidPlan":
        """A plan for the same outputs that has these and nothing else."""
        return PyramidPlan(self.classify, self.n_outputs).having(*members)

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

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.classify, self.n_outputs)

    @cached_property
    def tables(self) -> PartTables:
        return PartTables(self.parts, self.outputs)

    @property
    def ensembles(self) -> tuple[Ensemble, ...]:
        return self.nested.ensembles if self.nested else ()

    @cached_property
    def _nbytes(self) -> int:
        parts = sum(part.nbytes(self.n_outputs) for part in self.parts)
        return parts + sum(own.nbytes for own in (self.hosted, *self.stages, self.intervals) if own)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def __sizeof__(self) -> int:
        return self.nbytes

    def describe(self) -> dict[str, Any]:
        facts = [own.describe() for own in (*self.parts, self.hosted, *self.stages) if own]
        counts = sum((part.lattice_counts() for part in self.parts), Counter())
        lattices = ", ".join(f"{count} {kind}" for kind, count in counts.items())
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

    def answers(self, kind: type[Request]) -> bool:
        if kind is Interval:
            return not self.classify and bool(self.intervals or not self.hosted)
        if kind in (Contributions, Explanation, Outline):
            return not (self.fading or self.hosted)
        return super().answers(kind)

    def combine(
        self, X: Floats2, asked: Messages, answers: Messages, request: Request
    ) -> np.ndarray:
        return self._answered(self.tables.received(answers), lambda: answers, X, request, 1)

    def query(self, shard: Shard, X: Floats2, request: Request, threads: int) -> np.ndarray:
        def pooled() -> Messages:
            hosted = cast(Hosted, self.hosted)
            return hosted.answer(shard, hosted.ask(X), self.outputs)

        return self._answered(self.tables.read(shard), pooled, X, request, threads)

    def results(self, tables: Tables, X: Floats2, request: Request, threads: int) -> np.ndarray:
        """`query`, from tables that are readable already, for a plan that hosts no estimators."""
        return self._answered(tables, dict, X, request, threads)

    def _answered(
        self,
        tables: Tables,
        pooled: Callable[[], Messages],
        X: Floats2,
        request: Request,
        threads: int,
    ) -> np.ndarray:
        """The parts' result, with what hosted estimators and calibration make of it."""
        bounded = isinstance(request, Interval)
        asked = Output() if bounded and self.intervals else request
        result = self._results(tables, X, asked, threads)
        if self.hosted and asked == Output():
            result = self.hosted.blend(pooled(), result)
        if isinstance(request, Interval) and self.intervals:
            bounds = self.intervals(X, result, request.coverage)
            result = np.hstack([bounds, result])
        if bounded:
            return self._limited(result)
        return self.calibration(result) if self.calibration and request == Output() else result

    def _limited(self, result: Floats2) -> Floats2:
        """A model that forgets expects its targets to move, and is held only to their sign."""
        if self.limits is not None:
            low, high = self.limits.repeat(2, axis=1)
            if self.fading:
                low, high = np.where(low < 0, -np.inf, 0.0), np.where(high > 0, np.inf, 0.0)
            result[:, : len(low)] = result[:, : len(low)].clip(low, high)
        return result

    def rough(self) -> Plan:
        return self.having(replace(self.summed, rough=True)) if self.summed else self

    def _results(self, tables: Tables, X: Floats2, request: Request, threads: int) -> np.ndarray:
        """`_result`, a chunk to a thread."""
        most = min(part.chunk_rows for part in self.parts)
        if isinstance(request, Contributions):
            most = min(most, max(_CONTRIBUTED_VALUES // max(X.shape[1], self.n_outputs), 64))
        size = min(most, max(_THREAD_ROWS, -(-len(X) // threads)))
        with self.tables.one_blas_thread():
            if len(X) <= size or isinstance(
                request, Inspection
            ):  # An outline is chosen for all its rows.
                return self._result(tables, X, request)
            chunks = [X[start : start + size] for start in range(0, len(X), size)]
            results = in_threads(lambda rows: self._result(tables, rows, request), chunks, threads)
        return np.concatenate(results)

    def _result(self, tables: Tables, X: Floats2, request: Request) -> np.ndarray:
        """What the parts say together of one chunk of rows."""
        lattices, blend = self.nested or self.fading, self.blend
        assert lattices is not None

        def own(request: Request = _OUTPUT) -> np.ndarray:
            return lattices.result(tables, X, request, self.outputs)

        if blend is None and isinstance(request, Contributions):
            return self._attribution(tables, None)(X, self._floored(own(), Output()), request)
        if blend is None or isinstance(request, Outline):
            return self._floored(own(request), request)
        blended = Blended(blend, self.keyed, self.summed, tables, self.n_outputs)
        if request == Support():
            return blended.support(X, own(request))
        stages = blend.stages(self.keyed, self.summed, tables, X, self.n_outputs)
        weights = blend.row_weights(X, stages, cast(Nested, self.nested).rbf_share)
        answer = self._floored(blend.answer(weights, stages.scores, own, self.n_outputs), Output())
        if isinstance(request, Contributions):
            return self._attribution(tables, Blending(blended, stages, weights))(X, answer, request)
        if request == Explanation():
            first = sum(len(ensemble.lattices) for ensemble in self.ensembles)
            rows = enumerate(zip(own(request), weights, answer, strict=True))
            return by_row([blended.shares(X[i : i + 1], first, *others) for i, others in rows])
        return answer

    def _attribution(self, tables: Tables, blending: Blending | None) -> Attribution:
        ensembles, outputs = self.ensembles, self.outputs
        return Attribution(ensembles, blending, self.floor, self.calibration, tables, outputs)

    def _floored(self, result: np.ndarray, request: Request) -> np.ndarray:
        return (
            result if self.floor is None or request != Output() else np.maximum(result, self.floor)
        )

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
        if previous.tables.widths != self.tables.widths:
            return False
        pairs = [(part, previous.get(type(part))) for part in self.parts]
        return all(before is not None and part.same_tables(before) for part, before in pairs)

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
        plan = self.having(*parts)
        if self.hosted:
            hosted, loss = self.hosted.within(census, 0.75 * budget, self.outputs)
            if loss:
                plan, losses = replace(plan, hosted=hosted), [*losses, loss]
        return (plan, "; ".join(losses)) if losses else (self, "")

    def _lighter(self, room: int) -> tuple[Plan, str] | None:
        """Trees cannot be coarsened. They were planned to fit, but `max_memory` can be lowered."""
        summed, n = self.summed, self.n_outputs
        size = summed.nbytes(n) + 16 * sum(summed.widths(n).values()) if summed else 0
        if summed and summed.learns and size > _TREE_SHARE * room:
            return self.having(summed.without_cells()), "the summed lattices stopped learning"
        if self.stages and size + sum(stage.nbytes for stage in self.stages) > _TREE_SHARE * room:
            bare = replace(self, parts=(), stages=()).having(self.nested)
            return bare, "all but the nested lattices were given up"
        return None

    # What its parts allow.

    @property
    def additive(self) -> Additive | None:
        if self.hosted or not all(part.additive for part in self.parts):
            return None
        return _Sums(self)

    @property
    def coupling(self) -> Coupling | None:
        if self.fading is None:
            return None
        return _InOrder(self.fading.batch_size(self.n_outputs))

    @property
    def cache_headroom(self) -> float | None:
        return self.hosted.headroom if self.hosted else None

    def spanning(self, ends: Floats2) -> "PyramidPlan":
        if self.limits is None:
            return self
        limits = np.array([np.minimum(self.limits, ends)[0], np.maximum(self.limits, ends)[1]])
        return self if np.array_equal(limits, self.limits) else replace(self, limits=limits)

    def importances(self) -> Floats1 | None:
        if self.fading:
            return None
        shares = self.nested.importances() if self.nested else np.zeros(0)
        for stage in self.stages:
            shares = stage.column_shares(shares)
        return shares

    def token_importances(self, column: int, tokens: Keys1, fetch: Fetch) -> Floats1:
        keyed = cast(Keyed, self.keyed)
        lattice = cast(WordLattice, keyed.by_name[f"words-{column}"])
        keys = lattice.cells(tokens)
        table = self.tables.read(fetch({lattice.name: np.unique(keys)}))[lattice.name]
        return gains(table, keys, keyed.unit)


class _InOrder(NamedTuple):
    batch_size: int

    def repeats(self, errors: Sequence[float]) -> bool:
        return False


@dataclass(frozen=True)
class _Sums(Additive):
    plan: PyramidPlan

    @property
    def planned_outputs(self) -> int:
        nested = self.plan.nested.planned_outputs if self.plan.nested else 0
        return max([nested, *(stage.planned_outputs for stage in self.plan.stages)])

    @property
    def knows_every_row(self) -> bool:
        return not any(ensemble.missed for ensemble in self.plan.ensembles)

    def sums(self, batches: Iterable[Batch]) -> Messages:
        return self.plan.tables.updates(batches, {})

    def sums_nbytes(self, n_rows: int) -> float:
        return self.plan.tables.expected_nbytes(n_rows)

    def with_outputs(self, n_outputs: int) -> Plan:
        return replace(self.plan, n_outputs=n_outputs)

    def shared_with(self, other: Plan, n_outputs: int) -> Plan:
        plan = replace(self.plan, n_outputs=n_outputs)
        kinds = {type(part) for part in plan.parts}
        if isinstance(other, PyramidPlan) and kinds == {type(part) for part in other.parts}:
            shared = [part.shared_with(cast(Part, other.get(type(part)))) for part in plan.parts]
            if all(shared):
                both = plan.having(*shared)
                return both if other.limits is None else both.spanning(other.limits)
        raise ValueError(
            "These models do not share a plan, so their cells cannot be added. Start one from "
            "the other with empty_copy(), and keep the first from planning again."
        )

    def taking_outputs(self, positions: np.ndarray) -> Plan:
        values = {each.name: getattr(self.plan, each.name) for each in fields(self.plan)}
        return _Rearranging(**values, positions=positions)


@dataclass(frozen=True)
class _Rearranging(PyramidPlan):
    """Conforming to this also moves output k to `positions[k]`."""

    positions: np.ndarray = field(kw_only=True)

    def conform(self, shard: Shard) -> None:
        super().conform(shard)
        self.tables.move_outputs(shard, self.positions)
