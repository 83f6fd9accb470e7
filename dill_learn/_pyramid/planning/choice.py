"""Choosing the kinds of cell, each only as far as it pays on held-out rows."""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.calibration import PowerCalibrator
from dill_learn._pyramid.lattices.nested.ensemble import Mixture
from dill_learn._pyramid.planning.family import (
    Family,
    Requirements,
    blend_weights,
    blended,
    earns_its_place,
)
from dill_learn._pyramid.planning.holdout import Holdout
from dill_learn._pyramid.planning.landmarks import RbfSearch
from dill_learn._pyramid.planning.lattices import LinearSearch, vector_family
from dill_learn._pyramid.planning.noise import plain_intervals
from dill_learn._pyramid.planning.search import Search

_LATTICE_BYTES = 400_000  # Of budget for each lattice, so that plans stay small beside cells.
_VECTOR_COUNT = 12  # More lattices smooth more, and each costs every row the same again.
_VECTOR_STREAM_COUNT = 8  # A stream has to keep up with its source. Tiny samples get this many too.
_VECTOR_TINY_ROWS = 50  # Fewer rows than this cannot make many different lattices.
_VECTOR_LEAN_COUNT = 6  # When time or memory is short.
_VECTOR_LEAN_STREAM_COUNT = 4  # When it is short in a stream.
# Support is counted in cells of about this many rows, as finer ones are noisy.
_VECTOR_SUPPORT_ROWS = 16
_LINEAR_COUNT = 4  # Fewer than of vector cells, since a cell is far wider.
# A pair costs as much as all the vector lattices, so must about match their loss.
_LINEAR_LEAN_BAR = 1.02
# With several outputs, memory will keep its cells coarse, so it must beat them.
_LINEAR_WIDE_BAR = 0.9
_RBF_PILOT_RIVALS = 8  # The most lattices of each family that learn the pilot's rows to compare.
_RBF_PILOT_BAR = 2.3  # Times their loss. It is lax, since more landmarks will gain much.
# On large, narrow data lattices gain more from the rows, so it must win.
_RBF_LARGE_PILOT_BAR = 0.95
_RBF_MIDDLING_LANDMARKS = 500  # Shows what landmarks gain, at a fraction of the full cost.
# The middling cell must cut the pilot's loss to this for more to be tried.
_RBF_PROMISING_CUT = 0.9
# And the loss forecast for the full cell must be within this of its rivals'.
_RBF_PROMISING_BAR = 1.35
_RBF_SOLVED_RATIO = 200  # Rivals whose loss is the spread over this leave nothing worth gaining.
_RBF_OUTGROWN = 4  # With this many times the sample to come, lattices will improve the more.
_RBF_OUTGROWN_BAR = 0.9  # So in a lean plan the cell must then cut the loss to this.


def _count(requirements: Requirements, n_rows: int) -> int:
    """More lattices smooth more, which few rows need and many rows make costly. A stream
    has to keep up with its source as well."""
    if requirements.n_lattices:
        return requirements.n_lattices
    if requirements.lean:
        count = _VECTOR_LEAN_STREAM_COUNT if requirements.streaming else _VECTOR_LEAN_COUNT
    else:
        fewer = requirements.streaming or n_rows < _VECTOR_TINY_ROWS
        count = _VECTOR_STREAM_COUNT if fewer else _VECTOR_COUNT
    return max(1, min(count, requirements.budget // _LATTICE_BYTES))


def choose_mixture(search: Search) -> tuple[Mixture, Floats2]:
    """The best mixture that the search finds, and its prediction of the held-out rows."""
    holdout, requirements = search.holdout, search.requirements
    count = _count(requirements, len(holdout.view))
    vectors = vector_family(search, count if requirements.allows("vector") else min(count, 2))
    families = [vectors] if requirements.allows("vector") else []
    if requirements.allows("linear"):
        families += _linear_families(
            search, families, requirements.n_lattices or min(count, _LINEAR_COUNT)
        )
    if requirements.allows("rbf"):
        families += _rbf_families(search, families)
    lattices, predicted = blended(holdout, requirements, families or [vectors])
    if all(lattice.kind == "rbf" for lattice in lattices):
        # Support is counted in these.
        lattices += [replace(lattice, weight=0.0) for lattice in vectors.lattices[:2]]
    weight = holdout.held_targets.weight
    support_depth = max(1.0, float(np.log2(requirements.expected_rows / _VECTOR_SUPPORT_ROWS)))
    if holdout.targets.classify:
        calibration = PowerCalibrator.fit(predicted.clip(0), holdout.truth, weight)
        return Mixture(tuple(lattices), calibration, support_depth), predicted
    intervals = plain_intervals(predicted, holdout.truth, weight)
    return Mixture(tuple(lattices), None, support_depth, intervals), predicted


def _with_and_without(
    holdout: Holdout, others: list[Family], added: Floats2
) -> tuple[float, float]:
    rivals = [family.predicted for family in others]
    return blend_weights(holdout, [*rivals, added])[1], blend_weights(holdout, rivals)[1]


def _linear_families(search: Search, others: list[Family], count: int) -> list[Family]:
    holdout, requirements, linear = search.holdout, search.requirements, LinearSearch(search, count)
    predicted, small = linear.pilot(), linear.small
    # A pair of these costs as much as all the vector lattices. On large data it must match them.
    if others and requirements.lean:
        rival = small.loss(small.predict(small.teach(others[0].lattices)))
        narrow = holdout.targets.n_outputs <= 1 + holdout.targets.classify
        bar = _LINEAR_LEAN_BAR if narrow else _LINEAR_WIDE_BAR
        return [linear.family()] if small.loss(predicted) < bar * rival else []
    if others and not earns_its_place(
        holdout, requirements, *_with_and_without(holdout, others, predicted)
    ):
        return []
    return [linear.family()]


def promising(loss: float, cut: float, rivals: float, wide: bool) -> bool:
    """Whether to try the full rbf cell. The middling one has `loss`, `cut` times the pilot's, and
    the next step is taken to gain as much. Wide data always gains from more landmarks."""
    cut = min(cut, _RBF_PROMISING_CUT) if wide else cut
    return cut <= _RBF_PROMISING_CUT and cut * loss < _RBF_PROMISING_BAR * rivals


def _rbf_families(search: Search, others: list[Family]) -> list[Family]:
    """The full cell is costly, so it is approached in steps: a pilot against lattices that have
    learned as few rows, and then a cell of middling size against the lattices as they are."""
    holdout, requirements, rbf = search.holdout, search.requirements, RbfSearch(search)
    if not len(rbf.sources) or (others and requirements.trickle and not rbf.wide):
        return []
    small = rbf.small
    losses = [
        small.loss(small.predict(small.teach(family.lattices[:_RBF_PILOT_RIVALS])))
        for family in others
    ]
    bar = _RBF_LARGE_PILOT_BAR if requirements.large and not rbf.wide else _RBF_PILOT_BAR
    predicted = rbf.pilot(min(losses, default=np.inf) * bar)
    if predicted is None:
        return []
    family = rbf.family(min(rbf.most_landmarks, _RBF_MIDDLING_LANDMARKS))
    if rbf.most_landmarks > _RBF_MIDDLING_LANDMARKS:
        loss = holdout.loss(family.predicted)
        rivals = min((holdout.loss(other.predicted) for other in others), default=np.inf)
        cut = small.loss(family.predicted[: len(predicted)]) / (small.loss(predicted) + 1e-12)
        if promising(loss, cut, rivals, rbf.wide) and rivals > holdout.spread / _RBF_SOLVED_RATIO:
            family = rbf.family(rbf.most_landmarks)
    # The rows still to come will do more for lattices, whose memory and time this cell takes.
    if others and requirements.lean and search.growth > _RBF_OUTGROWN:
        loss, loss_without = _with_and_without(holdout, others, family.predicted)
        if loss > _RBF_OUTGROWN_BAR * loss_without:
            return []
    return [family]
