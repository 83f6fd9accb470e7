"""Choosing the kinds of nested cell. A costly kind is planned in full only after a small trial."""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._engine.planning_log import Log
from dill_learn._pyramid.calibration import PowerCalibrator
from dill_learn._pyramid.lattices.nested.ensemble import Mixture
from dill_learn._pyramid.planning.family import Family
from dill_learn._pyramid.planning.holdout import Holdout
from dill_learn._pyramid.planning.landmarks import WIDE_COLUMNS, RbfSearch
from dill_learn._pyramid.planning.lattices import LinearSearch, vector_family
from dill_learn._pyramid.planning.mixing import adds_enough, mixed, mixed_loss, say_of
from dill_learn._pyramid.planning.noise import plain_intervals
from dill_learn._pyramid.planning.search import Search

VECTOR, LINEAR, RBF = "nested vector cells", "nested linear cells", "an rbf cell"

_LATTICE_BYTES = 400_000  # Of budget for each lattice, so that plans stay small beside cells.
# More lattices smooth more, and each costs every row the same again. Half as many are planned when
# time or memory is short or a blend will smooth them, and two thirds for a noisy target or for a
# stream, which has to keep up with its source.
_N_LATTICES = 12
_TINY_ROWS = 50  # Fewer rows than this cannot make many different lattices either.
_N_LINEAR_LATTICES = 4  # Fewer than of vector cells, since a cell is far wider.
_SUPPORT_ROWS = 16  # Support is counted in cells of about this many rows, as finer ones are noisy.
# On large data, a pair of linear lattices costs as much as all the vector lattices, so it may have
# at most this many times their loss. With several outputs its cells stay coarse, and need the
# second, or in a long stream, where vector cells will catch up, the third.
_LINEAR_BAR, _WIDE_LINEAR_BAR, _WIDE_STREAM_BAR = 1.02, 0.9, 0.7
# The rbf pilot's bar is lax, since more landmarks will gain much. On narrow data it must win if the
# data is large, since lattices gain more from the rows, or noisy, since landmarks then gain little.
_RBF_BAR, _STRICT_RBF_BAR = 2.3, 0.95
# On noisy, narrow data, where vector cells would have less say than this in a blend, linear cells
# and an rbf cell have been seen to add next to nothing to it.
_LINEAR_SAY, _RBF_SAY = 1 / 2, 1 / 3
_OUTDONE = "The target is noisy, and trees and keyed cells do better than vector cells."
_MIDDLING_LANDMARKS = 500  # Shows what landmarks gain, at a fraction of the full cost.
_PROMISING_CUT = 0.9  # The middling cell must cut the pilot's loss to this for more to be tried.
_PROMISING_BAR = 1.35  # A full cell that is forecast to be further behind adds too little.
# With this many times the sample to come, lattices will improve the more, so in a lean plan the rbf
# cell must cut the loss to the same share.
_OUTGROWN = 4


def _n_lattices(search: Search) -> int:
    requirements, n_rows = search.requirements, len(search.holdout.view)
    if requirements.n_lattices:
        return requirements.n_lattices
    count = _N_LATTICES // 2 if requirements.lean or search.has_rival else _N_LATTICES
    if requirements.streaming or search.is_noisy or n_rows < _TINY_ROWS:
        count = 2 * count // 3
    return max(1, min(count, requirements.budget // _LATTICE_BYTES))


def choose_mixture(search: Search, log: Log) -> tuple[Mixture, Family]:
    """The best mixture that the search finds, and its lattices as one family."""
    holdout, requirements = search.holdout, search.requirements
    count = _n_lattices(search)
    vectors = vector_family(search, count if requirements.allows("vector") else min(count, 2))
    candidates = {VECTOR: vectors} if requirements.allows("vector") else {}
    narrow = search.n_signals <= WIDE_COLUMNS
    say = say_of(search, [vectors[0]]) if search.is_noisy and narrow else 1.0
    if say < _LINEAR_SAY:
        log.note(LINEAR, False, _OUTDONE)
    elif requirements.allows("linear"):
        n_linear = requirements.n_lattices or min(count, _N_LINEAR_LATTICES)
        candidates |= _linear_candidate(search, _largest(candidates), n_linear, log)
    if say < _RBF_SAY:
        log.note(RBF, False, _OUTDONE)
    elif requirements.allows("rbf"):
        candidates |= _rbf_candidate(search, _largest(candidates), log)
    family = mixed(search, candidates or {VECTOR: vectors}, log)
    lattices, predicted = tuple(family.lattices), family.predicted
    support_depth = max(1.0, float(np.log2(requirements.expected_rows / _SUPPORT_ROWS)))
    if all(lattice.kind == "rbf" for lattice in lattices):
        # Support is counted in these.
        lattices += tuple(replace(lattice, weight=0.0) for lattice in vectors[0].lattices[:2])
    weight = holdout.validation_targets.weight
    if holdout.targets.classify:
        calibration = PowerCalibrator.fit(predicted.clip(0), holdout.truth, weight)
        return Mixture(lattices, calibration, support_depth), family
    intervals = plain_intervals(predicted, holdout.truth, weight)
    return Mixture(lattices, None, support_depth, intervals), family


def _largest(candidates: dict[str, list[Family]]) -> list[Family]:
    return [sizes[0] for sizes in candidates.values()]


def _loss_on(holdout: Holdout, family: Family) -> float:
    """The family's loss, had it learned only this holdout's rows."""
    return holdout.loss(holdout.predict(holdout.fit(family.lattices)))


def _is_near(log: Log, candidate: str, loss: float, rival_loss: float, bar: float) -> bool:
    """Whether a small trial comes near enough to the cheaper kinds for a full one."""
    if loss < bar * rival_loss:
        return True
    ratio = min(loss / max(rival_loss, 1e-300), 999.0)
    reason = (
        f"In a small trial it has {ratio:.2f} times the loss of cheaper cells, not under {bar}."
    )
    return log.note(candidate, False, reason)


def _linear_candidate(
    search: Search, others: list[Family], count: int, log: Log
) -> dict[str, list[Family]]:
    holdout, linear = search.holdout, LinearSearch(search, count)
    pair, small = linear.pilot(), linear.small
    if not others:
        goes_on = True
    elif search.requirements.lean:
        narrow = holdout.targets.n_outputs <= 1 + holdout.targets.classify
        bar = _LINEAR_BAR if narrow else _WIDE_LINEAR_BAR
        if not narrow and search.is_long_stream:
            bar = _WIDE_STREAM_BAR
        goes_on = _is_near(log, LINEAR, small.loss(pair.predicted), _loss_on(small, others[0]), bar)
    else:
        trial = log.aside()
        goes_on = adds_enough(search, trial, LINEAR, pair, others)
        if not goes_on:
            log.adopt(trial)
    return {LINEAR: linear.family()} if goes_on else {}


def promising(loss: float, cut: float, rivals: float, wide: bool) -> bool:
    """Whether to try the full rbf cell. The middling one has `loss`, `cut` times the pilot's, and
    the next step is taken to gain as much. Wide data always gains from more landmarks."""
    cut = min(cut, _PROMISING_CUT) if wide else cut
    return cut <= _PROMISING_CUT and cut * loss < _PROMISING_BAR * rivals


def _rbf_candidate(search: Search, others: list[Family], log: Log) -> dict[str, list[Family]]:
    """The full cell is costly, so it is approached in steps: a pilot against lattices that have
    learned as few rows, and then a cell of middling size against the lattices as they are."""
    holdout = search.holdout
    requirements = search.requirements
    rbf = RbfSearch(search)
    if not len(rbf.sources):
        return {}
    if others and requirements.trickle and not rbf.wide:
        log.note(RBF, False, "Rows come a few at a time, and it would slow every call.")
        return {}
    small = rbf.small
    rival_loss = min((_loss_on(small, family) for family in others), default=np.inf)
    bar = _STRICT_RBF_BAR if (requirements.large or search.is_noisy) and not rbf.wide else _RBF_BAR
    pilot: Floats2 = rbf.pilot(bar * rival_loss)
    if not _is_near(log, RBF, small.loss(pilot), rival_loss, bar):
        return {}
    sizes = [rbf.family(min(rbf.most_landmarks, _MIDDLING_LANDMARKS))]
    if rbf.most_landmarks > _MIDDLING_LANDMARKS:
        predicted = sizes[0].predicted
        rivals = min((holdout.loss(other.predicted) for other in others), default=np.inf)
        cut = small.loss(predicted[: len(pilot)]) / (small.loss(pilot) + 1e-12)
        if promising(holdout.loss(predicted), cut, rivals, rbf.wide):
            sizes.insert(0, rbf.family(rbf.most_landmarks))
    if others and requirements.lean and search.growth > _OUTGROWN:
        loss = mixed_loss(holdout, [*others, sizes[0]])
        rival_loss = mixed_loss(holdout, others)
        if not _is_near(log, RBF, loss, rival_loss, _PROMISING_CUT):
            return {}
    return {RBF: sizes}
