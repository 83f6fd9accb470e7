"""Deciding on keyed and summed lattices and a blend, by a pilot: a rough blend of a few trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._data.columns import CATEGORY, NUMBER, TIME
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import Gain, Log
from dill_learn._pyramid.encoding.columns import FEW_VALUES
from dill_learn._pyramid.lattices.keyed.linear import KeyedLinearLattice
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS, KeyedLattice
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.summed import Summed
from dill_learn._pyramid.planning.blending import Fitted, fit_blend, pooled_with
from dill_learn._pyramid.planning.boosting import boost
from dill_learn._pyramid.planning.effort import PILOT, SUMMED_BUDGET_DIVISOR, Effort
from dill_learn._pyramid.planning.factors import linear_lattices
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.first_trees import FirstTrees
from dill_learn._pyramid.planning.keys import (
    MOST_KEYED_COLUMNS,
    KeyChoice,
    choose_keys,
)
from dill_learn._pyramid.planning.newton import no_step

BLEND, _SUMMED = "a blend of trees", "summed lattices"

_PART_COST = 0.002  # Of the loss. Keyed linear cells or summed lattices that remove less are idle.
# Of the loss, or of the part of it that is explained if that is less: what repays the time that
# nested lattices take to learn large data.
_NESTED_COST = 0.02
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
    """lasting : whether the plan may have to learn many more rows than the sample has.
    kept : the keyed part of the plan before, whose cells go on.
    """

    trees: FirstTrees
    requirements: Requirements
    effort: Effort
    lasting: bool
    kept: Keyed | None

    def rival(self) -> Floats2 | None:
        """What the pilot alone says of the validation rows, if that shows what nested lattices have
        to add. It does not where they will learn far more rows, or must answer for later dates."""
        trees, context = self.trees, self._context
        if self.requirements.large or not trees.are_suited or TIME in context.schema.kinds:
            return None
        if context.directions:  # Then the nested lattices have no say in any case.
            return None
        has_keys = CATEGORY in context.schema.kinds or trees.codes
        means = self._pilot[1].held_means if has_keys else trees.held_means
        return trees.sample.response.spread_over(means, context.n_outputs)

    def select(self, nested: Floats2, summed_name: str) -> Selection | None:
        """None if nested lattices that predict this of the validation rows are best left alone."""
        context, log = self._context, self._context.log
        bound_to_blend = self.kept is not None or bool(context.directions)
        # A few events cannot judge a pilot, and sums of small trees make the most of them.
        bound_to_blend |= self.trees.sample.has_few_events and self.trees.are_suited
        if not bound_to_blend and (reason := self._why_hopeless(nested)):
            log.note(BLEND, False, reason)
            return None
        if not (
            self._keyed or bound_to_blend or (self.trees.are_suited and self.effort.summed_trees)
        ):
            log.note(
                BLEND, False, "No column gains from keyed cells, and trees alone are not tried."
            )
            return None
        keyed, fitted, linear_log = self._pilot
        fitted = pooled_with(self.trees.sample, fitted, nested)
        if not bound_to_blend and not self._is_promising(fitted):
            log.note(BLEND, False, _behind("A few trees and keyed cells have", fitted))
            return None
        summed = self._summed(summed_name)
        if summed:
            fitted = pooled_with(self.trees.sample, self._tried(keyed, summed), nested)
            behind = fitted.boosted_loss > fitted.nested_loss
            if behind and keyed is None and self.trees.growth > _FAR_GROWTH:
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
        at_stake = min(fitted.loss, self.trees.sample.spread - fitted.loss)
        cost *= at_stake / max(fitted.boosted_loss, 1e-300)
        gain = Gain(fitted.boosted_loss - fitted.loss).over(fitted.boosted_loss)
        return self._context.log.weigh("nested lattices at full size", gain, cost)

    # What the trials share.

    @property
    def _context(self) -> FitContext:
        return self.trees.sample.split.context

    def _tried(self, keyed: Keyed | None, summed: Summed | None = None, threads: int = 0) -> Fitted:
        """The pilot, on cells that have learned the sample alone."""
        sample, tables = self.trees.sample, dict[str, SumTable]()
        for part in filter(None, (keyed, summed)):
            tables |= {name: SumTable(w) for name, w in part.widths(sample.outputs.n).items()}
        if keyed:
            threads = threads or self._context.threads
            keyed.learn(tables.__getitem__, sample.rows, sample.outputs, threads)
        return fit_blend(sample, keyed, summed, tables, [], PILOT, self.trees.n_rows)

    # The blend.

    def _why_hopeless(self, predicted: Floats2) -> str:
        """Why not even keyed cells need be tried, or ""."""
        sample, response = self.trees.sample, self.trees.sample.response
        has_categories = CATEGORY in self._context.schema.kinds
        if not (self.trees.are_suited or has_categories):
            return "Trees do poorly with so many columns or outputs, and there are no categories."
        nested = sample.held_loss(response.covered(predicted))
        if nested < sample.spread * _SOLVED_SHARE:
            return f"The nested lattices leave less than {_SOLVED_SHARE:.0%} of the loss."
        if has_categories or self.trees.codes:
            return ""
        plain = sample.held_loss(self.trees.held_means)
        if plain <= _HOPELESS_LOSS * nested:
            return ""
        ratio = plain / max(nested, 1e-300)
        return (
            f"A few trees have {ratio:.3g} times the nested lattices' loss, and there are no IDs."
        )

    def _is_promising(self, fitted: Fitted) -> bool:
        spread = self.trees.sample.spread
        nested = fitted.nested_loss
        boosted = fitted.boosted_loss
        explains = spread - boosted > _NEAR_GAIN * (spread - nested)
        pools = fitted.loss < (1 - _POOLED_GAIN) * nested
        return pools or (explains and boosted < _NEAR_LOSS * nested)

    # Keyed lattices.

    @cached_property
    def _keys(self) -> KeyChoice:
        scores, gains = self.trees.fitted
        relevance, schema = gains / (gains.sum() or 1.0), self._context.schema
        errors = self.trees.errors(scores)
        most_pairs = self.effort.pairs(self.requirements.expected_rows)
        return choose_keys(errors, schema, self.trees.codes, relevance, most_pairs)

    @cached_property
    def _keyed(self) -> Keyed | None:
        """The candidates, after those that go on."""
        response, kept = self.trees.sample.response, self.kept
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
        return Keyed(tuple(lattices), response.centre, response.scale, self.trees.unit)

    def _linear_lattices(self) -> list[KeyedLinearLattice]:
        sample, keys, context = self.trees.sample, self._keys, self._context
        singles = [key for key in keys.columns if len(key) == 1]
        ids = [key[0] for key in singles if keys.evidence[key].n_values > FEW_VALUES]
        numbers = [
            int(j)
            for j in np.argsort(-self.trees.fitted[1])
            if context.schema.kinds[j] == NUMBER and j not in (*ids, *context.directions)
        ]
        y = sample.targets[0][: sample.n_train, -1]
        output = sample.response.outputs[-1]
        return linear_lattices(keys.left, y, int(output), ids, numbers, sample.seed)

    @cached_property
    def _pilot(self) -> tuple[Keyed | None, Fitted, Log]:
        """The keyed lattices, less linear cells that do not pay; their blend; and that choice."""
        keyed, log = self._keyed, self._context.log.aside()
        old = self.kept.by_name if self.kept else {}
        lattices = keyed.lattices if keyed else ()
        linear = {one.name: one for one in lattices if one.kind != "keyed" and one.name not in old}
        if keyed is None or not linear:
            return keyed, self._tried(keyed), log
        simpler = replace(keyed, lattices=tuple(one for one in lattices if one.name not in linear))
        fitted, rival = in_threads(
            lambda part: self._tried(part, threads=1), [keyed, simpler], self._context.threads
        )
        names = ", ".join(self._context.column_name(one.columns[0]) for one in linear.values())
        gain = Gain(rival.boosted_loss - fitted.boosted_loss).over(rival.boosted_loss)
        if log.weigh(f"keyed linear cells for {names}", gain, _PART_COST):
            return keyed, fitted, log
        return simpler, rival, log

    def _log_keys(self, keyed: Keyed | None) -> None:
        context = self._context
        lattices = keyed.lattices if keyed else ()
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
        sample = self.trees.sample
        loss = self.trees.sample.response.loss
        log = self._context.log
        n, budget = sample.n_train, self.requirements.budget
        clarity = sample.signal_to_noise(self.trees.fitted[0][n:])
        schedule = self.effort.summed(n, loss.n_scores, clarity, budget)
        reason = self._why_not_summed(schedule.n_trees)
        if reason:
            log.note(_SUMMED, False, reason)
            return None
        boosted = boost(
            sample.examples(self.trees.bins, self.trees.start), loss, schedule, sample.seed
        )
        gain = Gain(sample.spread - boosted.loss).over(sample.spread)
        if not log.weigh(_SUMMED, gain, _PART_COST, "a constant's loss"):
            return None
        trees, weight = boosted.trees.compacted(), sample.targets[1]
        axes = sample.axes.only(boosted.trees.axes)
        clarity = sample.signal_to_noise((self.trees.start + boosted.trees(self.trees.bins))[n:])
        bins = axes(sample.rows.X)
        summed = Summed(
            name,
            sample.response,
            axes,
            self.trees.start[0],
            trees,
            self.trees.by_column(boosted.gains),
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
        if self.trees.sample.has_few_events:
            return "The sample holds every rare event, so the blend's trees see them all."
        if not self.trees.are_suited:
            return "Trees do poorly with so many columns or outputs."
        too_large = self.trees.sample.bins.nbytes > self.requirements.budget / SUMMED_BUDGET_DIVISOR
        if too_large or n_trees < _LEAST_SUMMED_TREES:
            return "The effort or the memory allows too few of them."
        return ""


def _behind(subject: str, fitted: Fitted) -> str:
    ratio = fitted.boosted_loss / max(fitted.nested_loss, 1e-300)
    return f"{subject} {ratio:.3g} times the nested lattices' loss."
