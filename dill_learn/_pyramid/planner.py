"""When a pyramid is planned, planned again, and has its blend fitted.

While the sample holds every row, a new plan loses nothing, and one is made whenever the rows have
doubled. Otherwise the plan is reviewed as the rows grow, and stays unless a new one would do
clearly better, or much of what it was made from has gone. The blend is fitted when a call's rows
are in the cells, after a new plan and whenever the rows have doubled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.records import changed
from dill_learn._core.table import Table
from dill_learn._core.threads import blas_threads
from dill_learn._data import Schema
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Plan
from dill_learn._engine.planner import Intake, Planner, Revision, Situation
from dill_learn._engine.planning_log import NEW_PLAN
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.design import Design
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.finishing import with_final_blend
from dill_learn._pyramid.planning.pilot import new_plan
from dill_learn._pyramid.planning.review import explained, falls_behind
from dill_learn._pyramid.planning.succession import MOST_ENSEMBLES, lasting_parts, succeeding
from dill_learn._pyramid.priority import Priority
from dill_learn._pyramid.sample import Marks, Picker, Sample, SmallestKeys

# Planning and blending at each doubling keeps their total cost in proportion to the rows.
_DOUBLING = 2.0
# A review is far cheaper than a plan. A plan whose sample is about to overflow is the last that can
# start afresh, so it needs no more growth than this either.
_REVIEW_GROWTH = 1.25
# A class is news once it has grown this much, and is this share of all weight or these many rows.
_CLASS_GROWTH, _CLASS_SHARE, _CLASS_ROWS = 4.0, 0.01, 12
_MOST_GONE = 0.25  # Of what a plan was made from, that may be unlearned or expire before another.
_JUDGED_ROWS = 32  # Among fewer, an outlier may go unnoticed.
_LASTING_FULLNESS = 0.75  # A plan from a sample this full is the last fresh one.
_LONG_STREAM = 8  # How many samples' worth a stream that outgrows one is expected to bring.
_TRICKLE_ROWS = 32  # In calls with fewer, the fixed cost of a call outweighs that of its rows.
_LATER_PORTION = 0.6  # Of the usual size, for an ensemble that shares its rows with older ones.
_TOKEN_BYTES = (
    2**26
)  # Of the sample. More would only slow the blend, which fits few numbers to them.
_TEXT_BYTES = 2**13  # What a row with texts is taken to need, when priority is shared out.


@dataclass(frozen=True)
class PyramidPlanner(Planner):
    """`sample` is None before the first rows, and for good once a plan that may not change is made.

    planned_weight : all the weight there was when the last plan was made.
    reviewed, blended : the totals, as in `Situation`, at the last review and the last blend.
        `blended` is empty if the blend is due, and None if this plan is to have none. A final plan
        keeps its sample until then.
    fitted : the rows of the sample when the plan or its blend was last fitted.
    passed_over : what a review would have found then.
    gone : how much of what those rows told has since been unlearned, or has expired.
    due : why the next call must plan again, or "".
    erased : whether rows have been unlearned that older lattices may have been planned from.
    broken : whether a call was cut short, so that the sample holds rows that were not learned.
    paused : whether the plan must stay as it is until the model is merged.
    misled : what must be made again if outliers are unlearned: "plan", "blend" or "".
    """

    cell: str
    n_lattices: int | None
    sample_size: int
    replan: bool
    seed: int
    effort: str = "auto"
    sample: Sample | None = None
    n_plans: int = 0
    planned_weight: float = 0.0
    reviewed: Floats1 = field(default_factory=lambda: np.empty(0))
    blended: Floats1 | None = None
    fitted: Marks = field(default_factory=Marks)
    passed_over: float = 0.0
    gone: float = 0.0
    due: str = ""
    erased: bool = False
    broken: bool = False
    paused: bool = False
    misled: str = ""

    @property
    def takes_columns(self) -> bool:
        return self._may_plan

    @property
    def _may_plan(self) -> bool:
        return self.replan and self.sample is not None and not self.paused

    @property
    def reads_words(self) -> bool:
        return True

    @property
    def nbytes(self) -> int:
        return 0 if self.sample is None else self.sample.nbytes + self.fitted.nbytes

    @property
    def reserved(self) -> int:
        return 0 if self.sample is None else self.sample.reserved

    # The sample.

    def _bounds(self, n_values: int, max_memory: int) -> tuple[int, int]:
        """The `size` and the `room` of a sample, which has a quarter of the memory."""
        row_bytes, quarter = Sample.bytes_per_row(n_values), max_memory / 4
        size = max(1, min(self.sample_size, quarter / row_bytes))
        return int(size), int(min(quarter, self.sample_size * row_bytes + _TOKEN_BYTES))

    def _priority(self, schema: Schema, classify: bool, size: int, room: int) -> Priority:
        return Priority(min(size, room // _TEXT_BYTES) if schema.words else size, classify)

    def picker(self, intake: Intake) -> Callable[[Batch], Batch]:
        if self.sample is not None:
            picker = self.sample.picker()
            return replace(picker, priority=picker.priority.relabelled(intake.class_codes))
        if self.n_plans:
            return SmallestKeys(0, 0)
        size, room = self._bounds(intake.n_features + 1, intake.max_memory)
        priority = self._priority(intake.schema, intake.classify, size, room)
        return Picker(SmallestKeys(size, 2**64 - 1, room), priority)

    def tables(self) -> Sequence[Table]:
        return () if self.sample is None else (self.sample.table,)

    def every_row(self) -> Batch | None:
        sample = self.sample
        return sample.rows() if sample and sample.complete and not self.broken else None

    # What happens to a model, besides learning.

    def interrupted(self) -> Planner:
        return replace(self, broken=True)

    def without(self, picked: Batch) -> Planner:
        if self.sample is None:
            return self
        if not self.sample.holds(picked):
            raise ValueError(
                "Some of these rows were never learned, or not with these targets and weights, "
                "so they cannot be taken out."
            )
        return replace(self._less(picked), erased=True)

    def _less(self, rows: Batch) -> "PyramidPlanner":
        """Without these rows of the sample. A target far from the others told the plan more."""
        assert self.sample is not None
        sample = self.sample.without(rows)
        rows = rows.take(self.fitted.has(rows.keys) & self.sample.keeps(rows, recent=False))
        if not len(rows) or not len(sample):
            return replace(self, sample=sample)
        left = sample.targets()
        left = left.take(sample.keeps(left, recent=False))
        told = np.abs(rows.weight) * self.sample.shares(rows, recent=False)
        if not sample.priority.classify:
            told = told * (1 + _deviations(rows, left)) / 2
        rest = (left.weight * sample.shares(left, recent=False)) @ self.fitted.has(left.keys)
        gone = 1 - (1 - self.gone) * rest / (rest + told.sum())
        due = f"{gone:.0%} of what the plan was made from has gone." if gone >= _MOST_GONE else ""
        return replace(self, sample=sample, gone=float(gone), due=self.due or due)

    def without_outliers(self) -> Planner:
        due = "The plan was made from outliers that have gone." if self.misled == "plan" else ""
        blended = np.empty(0) if self.misled and self.blended is not None else self.blended
        return replace(self, due=self.due or due, blended=blended, misled="")

    def asked_to_plan(self) -> Planner:
        if not self._may_plan:
            raise ValueError(
                "This model cannot plan again: its plan is final. That is so with "
                "Pyramid(replan=False), and for an empty_copy() until it is merged."
            )
        return replace(self, due="replan() was called.")

    def emptied(self) -> Planner:
        sample = self.sample.emptied() if self.sample and self.replan else None
        return replace(self, sample=sample, paused=True, broken=False)

    def merged(self, other: Planner, positions: np.ndarray | None) -> Planner:
        assert isinstance(other, PyramidPlanner)
        if self.sample is None or other.sample is None or not self.replan:
            return replace(self, sample=None)  # No sample stands for the rows of both.
        return replace(
            self,
            sample=self.sample.joined(other.sample, positions),
            erased=self.erased or other.erased,
            broken=self.broken or other.broken,
            paused=False,
        )

    # Before a call's rows are learned.

    def revise(self, plan: Plan | None, picked: Batch, situation: Situation) -> Revision:
        size, room = self._bounds(picked.X.shape[1] + picked.y.shape[1], situation.max_memory)
        if plan is None:
            priority = self._priority(situation.schema, situation.classify, size, room)
            return self._planned(None, Sample.like(picked, size, room, priority), picked, situation)
        assert isinstance(plan, PyramidPlan)
        if plan.n_outputs != situation.n_outputs:
            plan = replace(plan, n_outputs=situation.n_outputs)
        if self.sample is None:
            return Revision(self, plan)
        sample = self.sample.suited_to(picked.X.shape[1], size, room)
        planner = changed(self, sample=sample)
        if self._may_plan and len(sample) + len(picked):
            reason = self.due or self._outgrown(sample, picked, situation)
            if reason:
                situation.log.note(NEW_PLAN, True, reason)
                return self._planned(plan, sample, picked, situation)
            if _has_grown(self.reviewed, situation.totals, _REVIEW_GROWTH, sample):
                with blas_threads(1):
                    if falls_behind(plan, sample, picked, self.fitted, self.passed_over, situation):
                        return self._planned(plan, sample, picked, situation)
                planner = replace(planner, reviewed=situation.totals)
        sample.add(picked)
        return Revision(planner, plan)

    def _outgrown(self, sample: Sample, picked: Batch, situation: Situation) -> str:
        """Why a plan that can start afresh is due, or ""."""
        if not sample.complete:
            return ""
        grown = situation.totals.sum() / self.planned_weight
        if situation.bounds and situation.bounds.heavy:  # Then only rows tell the growth.
            before, now = situation.rows_before, situation.rows_before + situation.new_rows
            grown = 2.0 ** (now.bit_length() - before.bit_length())
        if grown >= _DOUBLING:
            return "The rows have doubled, and the sample still holds them all."
        if grown > _REVIEW_GROWTH and sample.fullness(picked) > 1:
            return "The sample is about to overflow, and still holds every row."
        return ""

    def _planned(
        self, old: PyramidPlan | None, past: Sample, picked: Batch, situation: Situation
    ) -> Revision:
        sample = past.copy()
        sample.add(picked)
        fresh = old is None or (past.complete and not self.broken)
        # Rows that were erased or have expired must not live on in the rules of older lattices.
        clean = self.erased and bool(self.due)
        kept = None if old is None or fresh else lasting_parts(old, sample, clean)
        planner = replace(
            self,
            sample=sample,
            n_plans=self.n_plans + 1,
            planned_weight=float(situation.totals.sum()),
            reviewed=situation.totals,
            fitted=sample.marks(),
            gone=0.0,
            due="",
            erased=self.erased and not (fresh or clean),
            misled="plan" if _misleading(sample, situation) else "",
        )
        with blas_threads(1):
            design = self._design(sample, situation)
            requirements = planner._requirements(sample, situation, kept)
            lasting, keyed = not self.replan or _nearly_full(sample), kept.keyed if kept else None
            plan, said = new_plan(
                design, requirements, self.effort, lasting, keyed, f"g{self.n_plans}"
            )
            if not (plan.blend or plan.keyed):
                planner = planner._having_said(design, said)
            seed, seed_plan = past.even_rows(situation.threads) if len(past) else None, plan
            if kept is not None:
                plan, seed_plan = succeeding(kept, plan, design, seed, past.rate)
        schema = situation.schema
        if (worded := plan.keyed.worded if plan.keyed else ()) != schema.words:
            schema = replace(schema, words=worded)
            sample.keep_words(worded)
        if plan.blend or plan.keyed:
            planner = replace(planner, blended=np.empty(0))
        else:
            planner = replace(planner, blended=None, sample=sample if self.replan else None)
        return Revision(planner, plan, fresh, seed, seed_plan, schema)

    def _having_said(self, design: Design, said: Floats2) -> "PyramidPlanner":
        """Once the plan has been fitted, and has said this of the held-out rows."""
        if not self.replan:
            return self
        passed_over = explained(design.held, said, design.situation).value
        return replace(self, passed_over=max(round(passed_over, 9), 0.0))

    def _design(self, sample: Sample, situation: Situation) -> Design:
        # Rows that summed lattices were grown on must not be held out for a later blend.
        stable = not sample.complete or (self.replan and _nearly_full(sample))
        return Design.of(sample, situation, self.seed, stable)

    def _requirements(
        self, sample: Sample, situation: Situation, kept: PyramidPlan | None
    ) -> Requirements:
        expected, n_older = sample.n_rows_seen, len(kept.ensembles) if kept else 0
        if situation.streaming:
            soon_full = sample.fullness() > 0.5 or not self.replan
            expected = max(2 * expected, _LONG_STREAM * len(sample) * soon_full)
        return Requirements(
            self.cell,
            self.n_lattices,
            expected_rows=int(max(expected, 2)),
            budget=(situation.max_memory - self.reserved * self.replan)
            // min(1 + n_older, MOST_ENSEMBLES),
            trickle=situation.streaming and 0 < situation.new_rows < _TRICKLE_ROWS,
            seed=self.seed + self.n_plans,
            portion=_LATER_PORTION if n_older else 1.0,
            streaming=situation.streaming,
        )

    # After they are learned.

    def finish(self, plan: Plan, situation: Situation) -> tuple[Planner, Plan]:
        assert isinstance(plan, PyramidPlan)
        if not self._blend_is_due(situation):
            return self, plan
        assert self.sample is not None and self.blended is not None
        budget = situation.max_memory - self.reserved
        with blas_threads(1):
            design = self._design(self.sample, situation)
            rival = self.fitted if len(self.blended) else None
            plan, said = with_final_blend(plan, design, self.effort, budget, self.seed, rival)
            planner = self if said is None else self._having_said(design, said)
        # It was fitted to cells that hold the outliers, so the sample stays to fit it again.
        misled = self.misled or ("blend" if situation.bounds else "")
        planner = replace(
            planner, blended=situation.totals, fitted=self.sample.marks(), misled=misled
        )
        if not (self.replan or situation.bounds):
            planner = replace(planner, sample=None, fitted=Marks())
        return planner, plan

    def _blend_is_due(self, situation: Situation) -> bool:
        if not self.sample or self.blended is None or self.paused:
            return False
        if not len(self.blended):
            return True
        if situation.bounds and situation.bounds.heavy:
            return False
        return _has_grown(self.blended, situation.totals, _DOUBLING, self.sample)


def _misleading(sample: Sample, situation: Situation) -> bool:
    """Whether the rows that a plan is made from may hold outliers."""
    bounds = situation.bounds
    return len(sample) < _JUDGED_ROWS or bool(bounds and not bounds.whole)


def _nearly_full(sample: Sample) -> bool:
    return not sample.complete or sample.fullness() > _LASTING_FULLNESS


def _has_grown(then: Floats1, now: Floats1, growth: float, sample: Sample) -> bool:
    """Whether all the weight has grown so much since the totals `then`, or some classes have."""
    total = now.sum()
    if total >= growth * then.sum():
        return True
    if len(now) == 1:
        return False
    then = np.append(then, np.zeros(max(len(now) - len(then), 0)))[: len(now)]
    grown = now @ (now > _CLASS_GROWTH * then)
    # The sample keeps every row of a rare class.
    return bool(grown and grown > total * min(_CLASS_SHARE, _CLASS_ROWS / sample.n_rows_seen))


def _deviations(rows: Batch, others: Batch) -> Floats1:
    """The square of each row's greatest distance from the others' mean target, in deviations."""
    reach = np.abs(others.y).max(axis=0).clip(1e-300)
    mean = np.average(others.y / reach, axis=0, weights=others.weight)
    variance = np.average((others.y / reach - mean) ** 2, axis=0, weights=others.weight)
    with np.errstate(over="ignore"):
        return ((rows.y / reach - mean) ** 2 / (variance + 1e-24)).max(axis=1).clip(max=1e12)
