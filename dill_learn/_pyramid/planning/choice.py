"""Choosing the kinds of cell, each only as far as it pays on held-out rows."""

from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._pyramid.calibration import PowerCalibrator
from dill_learn._pyramid.lattices.nested.ensemble import Mixture
from dill_learn._pyramid.planning.constants import LINEAR, RBF, SIZE, VECTOR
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


def _count(requirements: Requirements, n_rows: int) -> int:
    """More lattices smooth more, which few rows need and many rows make costly. A stream
    has to keep up with its source as well."""
    if requirements.n_lattices:
        return requirements.n_lattices
    if requirements.lean:
        count = VECTOR.lean_stream_count if requirements.streaming else VECTOR.lean_count
    else:
        fewer = requirements.streaming or n_rows < VECTOR.tiny_rows
        count = VECTOR.stream_count if fewer else VECTOR.count
    return max(1, min(count, requirements.budget // SIZE.lattice_bytes))


def choose_mixture(search: Search) -> tuple[Mixture, Floats2]:
    """The best mixture that the search finds, and its prediction of the held-out rows."""
    holdout, requirements = search.holdout, search.requirements
    count = _count(requirements, len(holdout.view))
    vectors = vector_family(search, count if requirements.allows("vector") else min(count, 2))
    families = [vectors] if requirements.allows("vector") else []
    if requirements.allows("linear"):
        families += _linear_families(
            search, families, requirements.n_lattices or min(count, LINEAR.count)
        )
    if requirements.allows("rbf"):
        families += _rbf_families(search, families)
    lattices, predicted = blended(holdout, requirements, families or [vectors])
    if all(lattice.kind == "rbf" for lattice in lattices):
        # Support is counted in these.
        lattices += [replace(lattice, weight=0.0) for lattice in vectors.lattices[:2]]
    weight = holdout.held_targets.weight
    support_depth = max(1.0, float(np.log2(requirements.expected_rows / VECTOR.support_rows)))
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
        bar = LINEAR.lean_bar if narrow else LINEAR.wide_bar
        return [linear.family()] if small.loss(predicted) < bar * rival else []
    if others and not earns_its_place(
        holdout, requirements, *_with_and_without(holdout, others, predicted)
    ):
        return []
    return [linear.family()]


def promising(loss: float, cut: float, rivals: float, wide: bool) -> bool:
    """Whether to try the full rbf cell. The middling one has `loss`, `cut` times the pilot's, and
    the next step is taken to gain as much. Wide data always gains from more landmarks."""
    cut = min(cut, RBF.promising_cut) if wide else cut
    return cut <= RBF.promising_cut and cut * loss < RBF.promising_bar * rivals


def _rbf_families(search: Search, others: list[Family]) -> list[Family]:
    """The full cell is costly, so it is approached in steps: a pilot against lattices that have
    learned as few rows, and then a cell of middling size against the lattices as they are."""
    holdout, requirements, rbf = search.holdout, search.requirements, RbfSearch(search)
    if not len(rbf.sources) or (others and requirements.trickle and not rbf.wide):
        return []
    small = rbf.small
    losses = [
        small.loss(small.predict(small.teach(family.lattices[: RBF.pilot_rivals])))
        for family in others
    ]
    bar = RBF.large_pilot_bar if requirements.large and not rbf.wide else RBF.pilot_bar
    predicted = rbf.pilot(min(losses, default=np.inf) * bar)
    if predicted is None:
        return []
    family = rbf.family(min(rbf.most_landmarks, RBF.middling_landmarks))
    if rbf.most_landmarks > RBF.middling_landmarks:
        loss = holdout.loss(family.predicted)
        rivals = min((holdout.loss(other.predicted) for other in others), default=np.inf)
        cut = small.loss(family.predicted[: len(predicted)]) / (small.loss(predicted) + 1e-12)
        if promising(loss, cut, rivals, rbf.wide) and rivals > holdout.spread / RBF.solved_ratio:
            family = rbf.family(rbf.most_landmarks)
    # The rows still to come will do more for lattices, whose memory and time this cell takes.
    if others and requirements.lean and search.growth > RBF.outgrown:
        loss, loss_without = _with_and_without(holdout, others, family.predicted)
        if loss > RBF.outgrown_bar * loss_without:
            return []
    return [family]
