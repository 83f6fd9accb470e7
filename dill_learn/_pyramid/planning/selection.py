"""Deciding on keyed and summed lattices and a blend, by a pilot: a rough blend of a few trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._data.columns import CATEGORY, NUMBER
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import Gain, Log
from dill_learn._pyramid.blend import starting_scores
from dill_learn._pyramid.encoding.columns import FEW_VALUES
from dill_learn._pyramid.lattices.keyed.linear import KeyedLinearLattice
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS, KeyedLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.planning.blend_sample import BlendSample
from dill_learn._pyramid.planning.blending import Fitted, fit_blend
from dill_learn._pyramid.planning.boosting import boost
from dill_learn._pyramid.planning.effort import PILOT, SUMMED_BUDGET_DIVISOR, Effort
from dill_learn._pyramid.planning.factors import linear_lattices
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.holdout import ordinary_weight
from dill_learn._pyramid.planning.keys import (
    MOST_KEYED_COLUMNS,
    Errors,
    KeyChoice,
    choose_keys,
    code_columns,
)
from dill_learn._pyramid.planning.newton import no_step

BLEND, _SUMMED = "a blend of trees", "summed lattices"

_PART_COST = 0.002  # Of the loss. Keyed linear cells or summed lattices that remove less are idle.
# Of the loss, or of the part of it that is explained if that is less: what repays the time that
# nested lattices take to learn large data.
_NESTED_COST = 0.02
# Without IDs, trees lose to an rbf cell on wider tables, and are too slow for more outputs.
_MOST_COLUMNS, _MOST_OUTPUTS = 250, 16
_PILOT_ROWS = 30_000  # Enough to tell whether trees come near the nested lattices.
# The pilot is far from the full blend. So it need only come within this factor of the nested
# lattices' loss, and explain this share as much; or remove this share of it when they are pooled.
_NEAR_LOSS, _NEAR_GAIN, _POOLED_GAIN = 1.35, 0.7, 0.04
_HOPELESS_LOSS = 1.5  # Without IDs or categories, keys cannot help trees that are so far behind.
_SOLVED_SHARE = 0.01  # Of the loss of the prior. Nested lattices that leave less need no help.
_FAR_GROWTH = 6.0  # With so many times the sample to come, nested lattices will only pull ahead.
_SUMMED_RIDGE = 2.0  # In rows for each tree, over the ratio of signal to noise: it damps the step.
_LEAST_SUMMED_TREES = 20  # Fewer cannot add up many weak effects, which is what they are for.
_LOGGED_DROPS = 5  # Of columns, and of pairs: the best that fail are named, and the rest counted.


class Selection(NamedTuple):
    """The parts that won, with the pilot's blend to answer until the cells have learned."""

    keyed: Keyed | None
    summed: Summed | None
    fitted: Fitted


@dataclass(frozen=True)
class PartSelector:
    """nested : the nested lattices' prediction of the validation rows.
    lasting : whether the plan may have to learn many more rows than the sample has.
    kept : the keyed part of the plan before, whose cells go on.
    """

    sample: BlendSample
    requirements: Requirements
    effort: Effort
    nested: Floats2
    lasting: bool
    kept: Keyed | None

    def select(self, summed_name: str) -> Selection | None:
        """None if the nested lattices are best left alone."""
        context, log = self._context, self._context.log
        bound_to_blend = self.kept is not None or bool(context.directions)
        # A few events cannot judge a pilot, and sums of small trees make the most of them.
        bound_to_blend |= self.sample.has_few_events and self._suits_trees
        if not bound_to_blend and (reason := self._why_hopeless()):
            log.note(BLEND, False, reason)
            return None
        keyed = self._keyed()
        if not (keyed or bound_to_blend or (self._suits_trees and self.effort.summed_trees)):
            log.note(
                BLEND, False, "No column gains from keyed cells, and trees alone are not tried."
            )
            return None
        linear_log = log.aside()
        keyed, fitted = self._with_linear_cells_that_pay(keyed, linear_log)
        if not bound_to_blend and not self._is_promising(fitted):
            log.note(BLEND, False, _behind("A few trees and keyed cells have", fitted))
            return None
        summed = self._summed(summed_name)
        if summed:
            fitted = self._tried(keyed, summed)
            behind = fitted.boosted_loss > fitted.nested_loss
            if behind and keyed is None and self._growth > _FAR_GROWTH:
                log.note(
                    _SUMMED, False, "Far more rows are to come, which favours nested lattices."
                )
                log.note(BLEND, False, _behind("With summed lattices it has", fitted))
                return None
        self._log_keys(keyed)
        log.adopt(linear_log)
        if keyed or summed:
            log.note(BLEND, True, "It joins the keyed or summed cells to the nested ones.")
        return Selection(keyed, summed, fitted)

    def nested_repay(self, selection: Selection, nbytes: float) -> bool:
        """Whether nested lattices of this size add enough to the pilot to keep it."""
        fitted, requirements = selection.fitted, self.requirements
        cost = requirements.cost_of(nbytes, len(self._context.schema.kinds))
        if requirements.large:
            cost += _NESTED_COST
        at_stake = min(fitted.loss, self.sample.spread - fitted.loss)
        cost *= at_stake / max(fitted.boosted_loss, 1e-300)
        gain = Gain(fitted.boosted_loss - fitted.loss).over(fitted.boosted_loss)
        return self._context.log.weigh("nested lattices at full size", gain, cost)

    # What the trials share.

    @property
    def _context(self) -> FitContext:
        return self.sample.split.context

    @property
    def _suits_trees(self) -> bool:
        context = self._context
        return len(context.schema.kinds) <= _MOST_COLUMNS and context.n_outputs <= _MOST_OUTPUTS

    @property
    def _growth(self) -> float:
        return max(1.0, self.requirements.expected_rows / self.sample.n_train)

    @cached_property
    def _start(self) -> Floats2:
        sample = self.sample
        return starting_scores(sample.response, sample.prior, None, len(sample.rows))

    @cached_property
    def _codes(self) -> list[int]:
        return code_columns(self._errors(self._start), self._context.schema)

    @cached_property
    def _bins(self) -> Bytes2:
        """Without the IDs, of which trees would learn a few by heart."""
        axes = self.sample.axes
        many = {category.column for category in axes.signals.categories} - set(axes.few_categories)
        bins = self.sample.bins.copy()
        bins[np.isin(axes.columns, [*self._codes, *many])] = 0
        return bins

    @cached_property
    def _unit(self) -> float:
        return ordinary_weight(self.sample.single_weight)

    @cached_property
    def _plain(self) -> tuple[Floats2, Floats1]:
        """The scores of a few trees on the ordinary columns, and each column's gain."""
        sample = self.sample
        examples = sample.examples(self._bins, self._start, _PILOT_ROWS)
        trees, gains, _ = boost(examples, sample.response.loss, PILOT, sample.seed)
        return self._start + trees(self._bins), self._by_column(gains)

    def _by_column(self, gains: Floats1) -> Floats1:
        n_columns = self.sample.rows.X.shape[1]
        return np.bincount(self.sample.axes.columns, gains, n_columns).astype(float)

    def _errors(self, scores: Floats2) -> Errors:
        sample, n = self.sample, self.sample.n_train
        y, weight = (values[:n] for values in sample.targets)
        gradient, curvature = sample.response.loss.derivatives(scores[:n], y, np.ones(n))
        errors = gradient * (weight > 0)[:, None] / np.sqrt(curvature.mean() + 1e-300)
        whole, single = sample.rows.weight[:n] / self._unit, sample.single_weight[:n] / self._unit
        rate = sample.split.rate
        return Errors(sample.rows.X[:n], errors, whole, single, rate, self._growth)

    def _tried(self, keyed: Keyed | None, summed: Summed | None = None, threads: int = 0) -> Fitted:
        """The pilot, on cells that have learned the sample alone."""
        sample, tables = self.sample, dict[str, SumTable]()
        for part in filter(None, (keyed, summed)):
            tables |= {name: SumTable(w) for name, w in part.widths(sample.outputs.n).items()}
        if keyed:
            threads = threads or self._context.threads
            keyed.learn(tables.__getitem__, sample.rows, sample.outputs, threads)
        return fit_blend(sample, keyed, summed, tables, [self.nested], PILOT, _PILOT_ROWS)

    # The blend.

    def _why_hopeless(self) -> str:
        """Why not even keyed cells need be tried, or ""."""
        sample, response = self.sample, self.sample.response
        has_categories = CATEGORY in self._context.schema.kinds
        if not (self._suits_trees or has_categories):
            return "Trees do poorly with so many columns or outputs, and there are no categories."
        nested = sample.held_loss(response.covered(self.nested))
        if nested < sample.spread * _SOLVED_SHARE:
            return f"The nested lattices leave less than {_SOLVED_SHARE:.0%} of the loss."
        if has_categories or self._codes:
            return ""
        plain = sample.held_loss(response.loss.mean(self._plain[0][sample.n_train :]))
        if plain <= _HOPELESS_LOSS * nested:
            return ""
        ratio = plain / max(nested, 1e-300)
        return (
            f"A few trees have {ratio:.3g} times the nested lattices' loss, and there are no IDs."
        )

    def _is_promising(self, fitted: Fitted) -> bool:
        spread, nested, boosted = self.sample.spread, fitted.nested_loss, fitted.boosted_loss
        explains = spread - boosted > _NEAR_GAIN * (spread - nested)
        pools = fitted.loss < (1 - _POOLED_GAIN) * nested
        return pools or (explains and boosted < _NEAR_LOSS * nested)

    # Keyed lattices.

    @cached_property
    def _keys(self) -> KeyChoice:
        scores, gains = self._plain
        relevance, schema = gains / (gains.sum() or 1.0), self._context.schema
        errors = self._errors(scores)
        return choose_keys(errors, schema, self._codes, relevance, self.effort.most_pairs)

    def _keyed(self) -> Keyed | None:
        """The candidates, after those that go on."""
        response, kept = self.sample.response, self.kept
        lattices = [KeyedLattice(np.array(columns), KEY_BITS) for columns in self._keys.columns]
        if response.loss.n_scores == 1 and self.effort.linear_cells:
            lattices += self._linear_lattices()
        if kept:
            new = [lattice for lattice in lattices if lattice.name not in kept.by_name]
            if len(kept.lattices) + len(new) > MOST_KEYED_COLUMNS + self.effort.most_pairs:
                new = [one for one in new if one.kind == "keyed" and len(one.columns) == 1]
            return replace(kept, lattices=(*kept.lattices, *new))
        if not lattices:
            return None
        return Keyed(tuple(lattices), response.centre, response.scale, self._unit)

    def _linear_lattices(self) -> list[KeyedLinearLattice]:
        sample, keys, context = self.sample, self._keys, self._context
        singles = [key for key in keys.columns if len(key) == 1]
        ids = [key[0] for key in singles if keys.evidence[key].n_values > FEW_VALUES]
        numbers = [
            int(j)
            for j in np.argsort(-self._plain[1])
            if context.schema.kinds[j] == NUMBER and j not in (*ids, *context.directions)
        ]
        y, output = sample.targets[0][: sample.n_train, -1], sample.response.outputs[-1]
        return linear_lattices(keys.left, y, int(output), ids, numbers, sample.seed)

    def _with_linear_cells_that_pay(
        self, keyed: Keyed | None, log: Log
    ) -> tuple[Keyed | None, Fitted]:
        old = self.kept.by_name if self.kept else {}
        lattices = keyed.lattices if keyed else ()
        linear = {one.name: one for one in lattices if one.kind != "keyed" and one.name not in old}
        if keyed is None or not linear:
            return keyed, self._tried(keyed)
        simpler = replace(keyed, lattices=tuple(one for one in lattices if one.name not in linear))
        fitted, rival = in_threads(
            lambda part: self._tried(part, threads=1), [keyed, simpler], self._context.threads
        )
        names = ", ".join(self._context.column_name(one.columns[0]) for one in linear.values())
        gain = Gain(rival.boosted_loss - fitted.boosted_loss).over(rival.boosted_loss)
        if log.weigh(f"keyed linear cells for {names}", gain, _PART_COST):
            return keyed, fitted
        return simpler, rival

    def _log_keys(self, keyed: Keyed | None) -> None:
        context, lattices = self._context, keyed.lattices if keyed else ()
        final = {tuple(one.columns.tolist()) for one in lattices if one.kind == "keyed"}
        for size, others in ((1, "columns"), (2, "pairs")):
            n_dropped = 0
            for key, choice in self._keys.choices.items():
                if len(key) != size:
                    continue
                n_dropped += key not in final
                name = "keyed cells for " + " with ".join(map(context.column_name, key))
                if key in final and not choice.kept:
                    context.log.note(name, True, "Its cells go on from the plan before.")
                elif key not in final and choice.kept:
                    context.log.note(name, False, "The plan has as many as it may.")
                elif key in final or n_dropped <= _LOGGED_DROPS:
                    context.log.choices.append(
                        choice._replace(n_rows=context.log.n_rows, candidate=name)
                    )
            if n_dropped > _LOGGED_DROPS:
                reason = (
                    f"{n_dropped - _LOGGED_DROPS} more were tried, and gain no more than those."
                )
                context.log.note(f"keyed cells for other {others}", False, reason)

    # Summed lattices.

    def _summed(self, name: str) -> Summed | None:
        sample, loss, log = self.sample, self.sample.response.loss, self._context.log
        n, budget = sample.n_train, self.requirements.budget
        clarity = sample.signal_to_noise(self._plain[0][n:])
        schedule = self.effort.summed(n, loss.n_scores, clarity, budget)
        if reason := self._why_not_summed(schedule.n_trees):
            log.note(_SUMMED, False, reason)
            return None
        boosted = boost(sample.examples(self._bins, self._start), loss, schedule, sample.seed)
        gain = Gain(sample.spread - boosted.loss).over(sample.spread)
        if not log.weigh(_SUMMED, gain, _PART_COST, "a constant's loss"):
            return None
        trees, weight = boosted.trees.compacted(), sample.targets[1]
        axes = sample.axes.only(boosted.trees.axes)
        clarity = sample.signal_to_noise((self._start + boosted.trees(self._bins))[n:])
        bins = axes(sample.rows.X)
        summed = Summed(
            name,
            sample.response,
            axes,
            self._start[0],
            trees,
            self._by_column(boosted.gains),
            trees.leaf_weights(bins, weight),
            _SUMMED_RIDGE / clarity * len(trees) * float(weight.mean()),
            step=None,
        )
        return replace(summed, step=no_step(summed, bins, weight))

    def _why_not_summed(self, n_trees: int) -> str:
        if self._context.directions:
            return "They would not keep to monotonic_cst."
        if not self.lasting:
            return "The sample holds every row, so the blend's trees see them all."
        if self.sample.has_few_events:
            return "The sample holds every rare event, so the blend's trees see them all."
        if not self._suits_trees:
            return "Trees do poorly with so many columns or outputs."
        too_large = self.sample.bins.nbytes > self.requirements.budget / SUMMED_BUDGET_DIVISOR
        if too_large or n_trees < _LEAST_SUMMED_TREES:
            return "The effort or the memory allows too few of them."
        return ""


def _behind(subject: str, fitted: Fitted) -> str:
    ratio = fitted.boosted_loss / max(fitted.nested_loss, 1e-300)
    return f"{subject} {ratio:.3g} times the nested lattices' loss."
