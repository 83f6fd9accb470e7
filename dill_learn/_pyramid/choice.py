"""Choosing the kinds of cell, each only as far as it pays on held-out rows."""

from dataclasses import replace

import numpy as np

from dill_learn._lattice.jit import Floats2
from dill_learn._pyramid.calibration import Sharpening, Spread
from dill_learn._pyramid.family import Brief, Family, blend_weights, blended, earns_its_place
from dill_learn._pyramid.generation import Blend
from dill_learn._pyramid.landmarks import RbfSearch
from dill_learn._pyramid.lattices import LinearSearch, vector_family
from dill_learn._pyramid.search import Search
from dill_learn._pyramid.trial import Trial

_LATTICE_BYTES = 400_000  # Of budget for each lattice, so that plans stay small beside cells.
_MIDDLING_LANDMARKS = 500


def _count(brief: Brief, n_rows: int) -> int:
    """More lattices smooth more, which few rows need and many rows make costly. A stream
    has to keep up with its source as well."""
    if brief.n_lattices:
        return brief.n_lattices
    if brief.lean:
        count = 4 if brief.streaming else 6
    else:
        count = 8 if brief.streaming or n_rows < 50 else 12
    return max(1, min(count, brief.budget // _LATTICE_BYTES))


def choose_blend(search: Search) -> tuple[Blend, float]:
    """The best blend that the search finds, and its held-out loss."""
    trial, brief = search.trial, search.brief
    count = _count(brief, len(trial.view))
    vectors = vector_family(search, count if brief.allows("vector") else min(count, 2))
    families = [vectors] if brief.allows("vector") else []
    if brief.allows("linear"):
        families += _linear_families(search, families, brief.n_lattices or min(count, 4))
    if brief.allows("rbf"):
        families += _rbf_families(search, families)
    members, predicted = blended(trial, brief, families or [vectors])
    if all(member.kind == "rbf" for member in members):
        members += [replace(member, weight=0.0) for member in vectors.members[:2]]  # For support.
    weight = trial.held_targets.weight
    if trial.targets.classify:
        calibration: Sharpening | Spread = Sharpening.fit(predicted.clip(0), trial.truth, weight)
    else:
        calibration = Spread.fit(predicted, trial.truth, weight)
    support_depth = max(1.0, float(np.log2(brief.expected_rows / 16)))
    return Blend(tuple(members), calibration, support_depth), trial.loss(predicted)


def _with_and_without(trial: Trial, others: list[Family], added: Floats2) -> tuple[float, float]:
    rivals = [family.predicted for family in others]
    return blend_weights(trial, [*rivals, added])[1], blend_weights(trial, rivals)[1]


def _linear_families(search: Search, others: list[Family], count: int) -> list[Family]:
    trial, brief, linear = search.trial, search.brief, LinearSearch(search, count)
    predicted, small = linear.pilot(), linear.small
    # A pair of these costs as much as all the vector lattices. On large data it must match them.
    if others and brief.lean:
        rival = small.loss(small.predict(small.teach(others[0].members)))
        # With several outputs its cells are wide, and memory will keep them coarse.
        bar = 1.02 if trial.targets.n_outputs <= 1 + trial.targets.classify else 0.9
        return [linear.family()] if small.loss(predicted) < bar * rival else []
    if others and not earns_its_place(trial, brief, *_with_and_without(trial, others, predicted)):
        return []
    return [linear.family()]


def promising(loss: float, cut: float, rivals: float, wide: bool) -> bool:
    """Whether to try the full rbf cell. The middling one has `loss`, `cut` times the pilot's, and
    the next step is taken to gain as much. Wide data always gains from more landmarks."""
    cut = min(cut, 0.9) if wide else cut
    return cut <= 0.9 and cut * loss < 1.35 * rivals


def _rbf_families(search: Search, others: list[Family]) -> list[Family]:
    """The full cell is costly, so it is approached in steps: a pilot against lattices that have
    learned as few rows, and then a cell of middling size against the lattices as they are."""
    trial, brief, rbf = search.trial, search.brief, RbfSearch(search)
    if not len(rbf.sources) or (others and brief.trickle and not rbf.wide):
        return []
    small = rbf.small
    losses = [small.loss(small.predict(small.teach(family.members[:8]))) for family in others]
    predicted = rbf.pilot(
        min(losses, default=np.inf) * (0.95 if brief.large and not rbf.wide else 2.3)
    )
    if predicted is None:
        return []
    family = rbf.family(min(rbf.most_landmarks, _MIDDLING_LANDMARKS))
    if rbf.most_landmarks > _MIDDLING_LANDMARKS:
        loss = trial.loss(family.predicted)
        rivals = min((trial.loss(other.predicted) for other in others), default=np.inf)
        cut = small.loss(family.predicted[: len(predicted)]) / (small.loss(predicted) + 1e-12)
        if promising(loss, cut, rivals, rbf.wide) and rivals > trial.spread / 200:
            family = rbf.family(rbf.most_landmarks)
    # The rows still to come will do more for lattices, whose memory and time this cell takes.
    if others and brief.lean and search.growth > 4:
        loss, loss_without = _with_and_without(trial, others, family.predicted)
        if loss > 0.9 * loss_without:
            return []
    return [family]
