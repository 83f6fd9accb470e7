"""Making a new plan: nested lattices, and whichever other parts win a cheap trial."""

from dataclasses import replace
from functools import partial

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._pyramid.intervals import limits_of
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.lattices.nested.part import Nested
from dill_learn._pyramid.plan import PyramidPlan
from dill_learn._pyramid.planning.blend_sample import BlendSample
from dill_learn._pyramid.planning.effort import EFFORTS, Effort
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.first_trees import FirstTrees
from dill_learn._pyramid.planning.holdout import ordinary_weight
from dill_learn._pyramid.planning.noise import fit_intervals, widened_later
from dill_learn._pyramid.planning.responses import response_of, scaling_of
from dill_learn._pyramid.planning.sample_split import SampleSplit
from dill_learn._pyramid.planning.selection import BLEND, PartSelector, Selection
from dill_learn._pyramid.planning.words import idle_columns, word_lattices

_LEAST_BYTES = 2_000_000  # With less memory, every byte is better spent on nested cells.
_FLOOR_SHARE = 1e-3  # Of the mean: the least prediction under a loss that needs them positive.
# The budget of nested lattices that do not repay their size: enough for support and new classes.
_SPARE_BYTES = 1_000_000


def new_plan(
    split: SampleSplit,
    requirements: Requirements,
    effort: str,
    lasting: bool,
    kept: Keyed | None,
    prefix: str,
) -> tuple[PyramidPlan, Floats2]:
    """A plan with one ensemble, and that ensemble's prediction of the validation rows.

    `lasting` and `kept` are as for `PartSelector`.
    """
    context, selection = split.context, None
    log, nested_log = context.log, context.log.aside()
    spare = replace(requirements, cell="vector", budget=min(_SPARE_BYTES, requirements.budget))
    wanted = spare if context.directions else requirements
    floor = None if context.loss == "squared" else _floor(split)
    # Only nested lattices can show which columns of words pay, so with those they come first.
    selector_for = partial(_selector, split, requirements, EFFORTS[effort], lasting)
    selector = None if context.schema.words else selector_for(kept)
    rival = selector.rival() if selector else None
    ensemble, predicted, nbytes = split.ensemble(wanted, prefix, nested_log, rival)
    if context.schema.words:
        kept = _with_words(kept, split, predicted, not context.streaming or lasting)
        selector = selector_for(kept)
        all_idle = not (kept and kept.worded)
        rival = selector.rival() if selector and all_idle else None
        if rival is not None:  # The plan is then that of a table without words.
            nested_log = log.aside()
            ensemble, predicted, nbytes = split.ensemble(wanted, prefix, nested_log, rival)
    if selector:
        if floor is not None:
            predicted = np.maximum(predicted, floor)
        selection = selector.select(predicted, f"{prefix}-summed")
    plan = PyramidPlan(context.classify, context.n_outputs, (Nested((ensemble,)),), floor=floor)
    if not context.classify:
        validation, kinds = split.validation, context.schema.kinds
        intervals = fit_intervals(
            validation, predicted, kinds, requirements.budget, requirements.seed
        )
        intervals = widened_later(intervals, ensemble, validation, predicted)
        plan = replace(plan, intervals=intervals, limits=limits_of(split.train, validation))
    if selector is None or selection is None:
        log.adopt(nested_log)
        return plan.having(kept), predicted
    blend = selection.fitted.blend
    if _may_be_spare(selection, wanted, nbytes) and not selector.nested_repay(selection, nbytes):
        plan = plan.having(Nested((split.ensemble(spare, prefix, log.aside()).ensemble,)))
        blend = replace(blend, weights=np.array([[0.0, 1.0]] * 2))
        for choice in nested_log.choices:
            log.note(choice.candidate, False, "Even at their best, nested cells add too little.")
        log.note("spare nested lattices", True, "A few count support, and learn new classes.")
    else:
        log.adopt(nested_log)
    return plan.having(selection.keyed, selection.summed, blend), predicted


def _selector(
    split: SampleSplit,
    requirements: Requirements,
    effort: Effort,
    lasting: bool,
    kept: Keyed | None,
) -> PartSelector | None:
    """None, with the reason in the log, if the plan can have no blend."""
    log, response = split.context.log, response_of(split, kept)
    if response is None:
        log.note(BLEND, False, "There are too few rows, or too many outputs, to fit one.")
    elif requirements.cell != "auto":
        log.note(BLEND, False, f"Only {requirements.cell} cells were asked for.")
    elif not (kept or split.context.directions) and requirements.budget <= _LEAST_BYTES:
        log.note(BLEND, False, "So little memory is better spent on nested cells.")
    else:
        sample = BlendSample(split, response, requirements.seed)
        trees = FirstTrees(sample, requirements.expected_rows)
        return PartSelector(trees, requirements, effort, lasting, kept)
    return None


def _may_be_spare(selection: Selection, requirements: Requirements, nbytes: float) -> bool:
    """Whether spare nested lattices would save anything, and other cells would go on learning."""
    if requirements.n_lattices or requirements.cell != "auto":
        return False
    has_cells = selection.keyed is not None or selection.summed is not None
    return requirements.large or (has_cells and nbytes > 4 * _SPARE_BYTES)


def _with_words(
    kept: Keyed | None, split: SampleSplit, nested: Floats2, last: bool
) -> Keyed | None:
    """The keyed part that goes on, with a lattice for each column of words that pays."""
    columns = split.context.schema.words
    idle = idle_columns(split, response_of(split, kept, words=True), nested, last)
    kept = kept or Keyed((), *scaling_of(split), ordinary_weight(split.train.weight))
    old = [one for one in kept.lattices if one.kind != "words" or one.columns[0] not in idle]
    new = word_lattices([j for j in columns if j not in (*idle, *kept.worded)])
    return replace(kept, lattices=(*old, *new)) if old or new else None


def _floor(split: SampleSplit) -> Floats1:
    """Linear cells can predict 0 or less, whose deviance is infinite."""
    least = split.train.y.min(axis=0)
    share = _FLOOR_SHARE * split.scaling[0]
    return np.where(least > 0, np.minimum(least, share), share).clip(1e-300)
