"""Planning one ensemble from a sample, by validation error."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._core.extremes import magnitude
from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.planning_log import Log
from dill_learn._engine.reader import digest
from dill_learn._pyramid.calibration import PowerCalibrator
from dill_learn._pyramid.encoding.bins import N_BINS
from dill_learn._pyramid.encoding.view import Encoding
from dill_learn._pyramid.lattices.nested.base import Lattice, Targets
from dill_learn._pyramid.lattices.nested.ensemble import Domain, Ensemble
from dill_learn._pyramid.lattices.nested.geometry import MOST_LEVELS, MOST_STEPS, Geometry
from dill_learn._pyramid.lattices.nested.vector import VectorLattice
from dill_learn._pyramid.planning.axes import fit_encoding
from dill_learn._pyramid.planning.choice import choose_mixture
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.holdout import (
    MOST_VALIDATION_ROWS,
    Holdout,
    ranges,
    split,
    split_by_time,
)
from dill_learn._pyramid.planning.mixing import repays
from dill_learn._pyramid.planning.near_copies import without_near_copies
from dill_learn._pyramid.planning.search import Search
from dill_learn._pyramid.sample import Sample

_MOST_VALUES = 500_000  # Rows times outputs, which bounds the time with many classes.
_FLOOR_ROWS = 500  # What that bound always leaves, so that losses can still be compared.
# Below this share of the mean, a column cannot put a row outside the domain.
_IDLE_IMPORTANCE = 0.3
_DOMAIN_MARGIN = 0.25  # Of a column's range, on each side, since a sample misses the extremes.
_AHEAD_DIVISOR = 3  # Lattices for dates to come are this much smaller: drift limits their detail.


class PlannedEnsemble(NamedTuple):
    """predicted : for the validation rows, in the model's own terms.
    nbytes : what the cells that gave it should come to.
    """

    ensemble: Ensemble
    predicted: Floats2
    nbytes: float


@dataclass(frozen=True)
class SampleSplit:
    """The sample of one planning, split, with weights that undo its lean. `draw` is as in `Split`.

    has_copies : whether some rows stand for their near copies too.
    """

    context: FitContext
    sample: Sample
    train: Batch
    validation: Batch
    draw: float
    origin: str
    has_copies: bool = False

    @classmethod
    def of(
        cls, sample: Sample, context: FitContext, seed: int, stable: bool = False
    ) -> "SampleSplit":
        rows = sample.rows(context.threads)
        if sample.priority.times:
            rows = rows.take(sample.keeps(rows, recent=False))
        if context.bounds:
            rows = context.bounds.usual(rows)
        distinct = without_near_copies(rows)
        has_copies = len(distinct) < len(rows)
        if has_copies:
            reason = f"{len(rows):,} rows of the sample are near copies of {len(distinct):,}."
            context.log.note("validation by sets of near copies", True, reason)
        most_held = min(MOST_VALIDATION_ROWS, max(_FLOOR_ROWS, _MOST_VALUES // context.n_outputs))
        *sides, draw = split(distinct, seed, most_held, context.threads, sample.rate, stable)
        train, validation = (
            replace(side, weight=side.weight * sample.shares(side, recent=False)) for side in sides
        )
        return cls(context, sample, train, validation, draw, f"{digest(rows)}-{seed}", has_copies)

    @property
    def rate(self) -> float:
        return self.sample.rate

    @property
    def threads(self) -> int:
        return self.context.threads

    def shares(self, rows: Batch) -> Floats1:
        """What its rows' weights have been multiplied by."""
        return self.sample.shares(rows, recent=False)

    @property
    def tiny(self) -> bool:
        """Whether there are too few rows to split, so that both sides are the whole sample."""
        return np.array_equal(self.train.keys, self.validation.keys)

    @cached_property
    def scaling(self) -> tuple[Floats1, Floats1]:
        """The mean and the standard deviation of each target."""
        return mean_and_deviation(self.train)

    def _targets(self, batch: Batch, centre: Floats1, scale: Floats1) -> Targets:
        classify = self.context.classify
        y = batch.y if classify else (batch.y - centre) / scale
        return Targets(y, batch.weight, classify, self.context.n_outputs)

    def _holdout(self, encoding: Encoding, centre: Floats1, scale: Floats1) -> Holdout:
        threads = self.context.threads
        return Holdout(
            encoding.view(self.train.X, threads),
            self._targets(self.train, centre, scale),
            encoding.view(self.validation.X, threads),
            self._targets(self.validation, centre, scale),
            threads,
        )

    def skill(self, ensemble: Ensemble) -> float:
        """The share of the validation spread that the ensemble's lattices explain, from scratch."""
        holdout = self._holdout(ensemble.encoding, ensemble.centre, ensemble.scale)
        return 1 - _loss_of(holdout, ensemble.mixture.lattices) / (holdout.spread + 1e-12)

    def ensemble(
        self, requirements: Requirements, prefix: str, log: Log, rival: Floats2 | None = None
    ) -> PlannedEnsemble:
        """`rival` is what trees, which are to be blended with it, say of the validation rows."""
        (centre, scale), kinds = self.scaling, self.context.schema.kinds
        targets = self._targets(self.train, centre, scale)
        room = requirements.budget / 2
        encoding = fit_encoding(kinds, self.train.X, targets, self.context.threads, room)
        holdout = self._holdout(encoding, centre, scale)
        clock = encoding.signals.clock
        halves = clock and split_by_time(Batch.join([self.train, self.validation]), clock.column)
        if halves:
            requirements = replace(requirements, budget=requirements.budget // 2)
        if rival is not None and not self.context.classify:
            rival = (rival - centre) / scale
        search = Search(holdout, requirements, encoding, dated=bool(halves), rival=rival)
        choices = log.aside()
        mixture, (_, predicted, nbytes) = choose_mixture(search, choices)
        importances = _importances(encoding, search)
        domain = _domain(holdout, encoding, importances, self.context)
        origin = hashlib.sha256(f"{self.origin} {requirements}".encode()).hexdigest()[:32]
        ensemble = Ensemble(origin, encoding, centre, scale, domain, importances, mixture)
        if clock and halves:
            # Lattices for dates still to come are scored on the latest rows.
            by_time = replace(self, train=halves[0], validation=halves[1])
            late = by_time._holdout(encoding, centre, scale)
            lighter = replace(requirements, portion=requirements.portion / _AHEAD_DIVISOR)
            ahead = choose_mixture(Search(late, lighter, encoding, ahead=True), log)[0]
            ensemble = replace(ensemble, mixture=ahead)
            losses = holdout.loss(predicted), _loss_of(holdout, ahead.lattices)
            if repays(search, log, "nested lattices on the date", *losses, nbytes):
                calendar = _calendar(clock.column, requirements.seed, holdout.unit)
                ensemble = replace(ensemble, dated=mixture, calendar=calendar)
                log.adopt(choices, " on the date")
        else:
            log.adopt(choices)
        if isinstance(mixture.calibration, PowerCalibrator):
            predicted = mixture.calibration(predicted.clip(0))
        else:
            predicted = predicted * scale + centre
        return PlannedEnsemble(_named(_pruned(ensemble), prefix), predicted, nbytes)


def mean_and_deviation(rows: Batch) -> tuple[Floats1, Floats1]:
    """The mean and the standard deviation of each target. A constant is its own unit."""
    y, weight = rows.y, rows.weight / magnitude(rows.weight.max())
    centre = np.average(y, axis=0, weights=weight)
    reach = np.abs(y - centre).max(axis=0).clip(1e-300)
    scale = reach * np.sqrt(np.average(((y - centre) / reach) ** 2, axis=0, weights=weight))
    return centre, np.where(scale > 1e-12 * np.abs(centre), scale, np.maximum(np.abs(centre), 1.0))


def _loss_of(holdout: Holdout, lattices: Sequence[Lattice]) -> float:
    return holdout.loss(holdout.predict(holdout.fit([one for one in lattices if one.weight])))


def _domain(
    holdout: Holdout, encoding: Encoding, importances: Floats1, context: FitContext
) -> Domain:
    low, high = ranges(holdout.view.values)
    measured = np.isin(encoding.signals.kinds, ("number", "since"))
    # Leaving the range of a column that was seen not to matter, such as a row number, is no news.
    slight = importances < _IDLE_IMPORTANCE * importances.mean()
    idle = slight[encoding.signals.columns] & (high > low)
    margin = np.where(measured & ~idle, (high - low) * _DOMAIN_MARGIN, np.inf)
    return Domain(low - margin, high + margin, context.totals / context.totals.sum())


def _importances(encoding: Encoding, search: Search) -> Floats1:
    """Each column's share of the search's gains. A score's gain goes to the columns in it."""
    gains = search.gains[: search.n_signals].copy()
    if encoding.scores:
        gains += encoding.scores.shares(search.mass)[: len(gains)] @ search.gains[len(gains) :]
    by_column = np.bincount(encoding.signals.columns, gains)
    return by_column / (by_column.sum() or 1.0)


def _calendar(axis: int, salt: int, unit: float) -> Lattice:
    bits = np.arange(N_BINS, dtype=np.uint64)[None] << np.uint64(MOST_STEPS - 8)
    steps = np.array([0, 8])
    geometry = Geometry(np.array([axis]), bits, steps, steps / 8, salt, MOST_LEVELS, True)
    return VectorLattice("", 0.0, geometry, np.full(2, 1e-9 * unit))


def _pruned(ensemble: Ensemble) -> Ensemble:
    """Without the axes that no lattice has."""
    lattices, n_signals = ensemble.lattices, len(ensemble.encoding.bins)
    axes = np.concatenate([lattice.geometry.axes for lattice in lattices])
    scored = any(m.sources.max(initial=0) >= n_signals for m in lattices)
    encoding, renumbered = ensemble.encoding.only(axes, scored)
    return replace(ensemble, encoding=encoding).changed(
        lambda m: replace(m, geometry=replace(m.geometry, axes=renumbered[m.geometry.axes]))
    )


def _named(ensemble: Ensemble, prefix: str) -> Ensemble:
    numbers = iter(range(len(ensemble.lattices)))
    return ensemble.changed(lambda m: replace(m, name=f"{prefix}-{m.kind}-{next(numbers)}"))
