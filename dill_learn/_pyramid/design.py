"""Planning one generation from a sample, by held-out error."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Situation
from dill_learn._engine.reader import digest
from dill_learn._lattice.jit import Floats1
from dill_learn._pyramid.axes import fit_encoding
from dill_learn._pyramid.bins import N_BINS
from dill_learn._pyramid.choice import choose_blend
from dill_learn._pyramid.encoding import Encoding
from dill_learn._pyramid.family import Brief, earns_its_place
from dill_learn._pyramid.generation import Generation, Territory
from dill_learn._pyramid.geometry import MOST_LEVELS, MOST_STEPS, Geometry
from dill_learn._pyramid.member import Member, Targets
from dill_learn._pyramid.search import Search
from dill_learn._pyramid.trial import MOST_HELD, Trial, ranges, split, split_by_time
from dill_learn._pyramid.vector import VectorMember

_HELD_VALUES = 500_000


@dataclass(frozen=True)
class Design:
    """The sample of one planning, split."""

    situation: Situation
    learned: Batch
    held: Batch
    origin: str

    @classmethod
    def of(cls, sample: Batch, situation: Situation, seed: int) -> "Design":
        most_held = min(MOST_HELD, max(500, _HELD_VALUES // situation.n_outputs))
        origin = f"{digest(sample)}-{seed}"
        return cls(situation, *split(sample, seed, most_held, situation.threads), origin)

    def _targets(self, batch: Batch, centre: Floats1, scale: Floats1) -> Targets:
        classify = self.situation.classify
        y = batch.y if classify else (batch.y - centre) / scale
        return Targets(y, batch.weight, classify, self.situation.n_outputs)

    def _trial(self, encoding: Encoding, centre: Floats1, scale: Floats1) -> Trial:
        threads = self.situation.threads
        return Trial(
            encoding.view(self.learned.X, threads),
            self._targets(self.learned, centre, scale),
            encoding.view(self.held.X, threads),
            self._targets(self.held, centre, scale),
            threads,
        )

    def skill(self, generation: Generation) -> float:
        """The share of the held-out spread that the generation's lattices explain, from scratch."""
        trial = self._trial(generation.encoding, generation.centre, generation.scale)
        return 1 - _loss_of(trial, generation.blend.members) / (trial.spread + 1e-12)

    def generation(self, brief: Brief, prefix: str) -> Generation:
        y, weight, kinds = self.learned.y, self.learned.weight, self.situation.schema.kinds
        centre = np.average(y, axis=0, weights=weight)
        reach = np.abs(y - centre).max(axis=0).clip(1e-300)
        scale = reach * np.sqrt(np.average(((y - centre) / reach) ** 2, axis=0, weights=weight))
        scale = np.where(scale > 1e-12 * np.abs(centre), scale, np.maximum(np.abs(centre), 1.0))
        targets = self._targets(self.learned, centre, scale)
        encoding = fit_encoding(kinds, self.learned.X, targets, self.situation.threads)
        trial = self._trial(encoding, centre, scale)
        clock = encoding.signals.clock
        halves = clock and split_by_time(Batch.join([self.learned, self.held]), clock.column)
        brief = replace(brief, budget=brief.budget // 2) if halves else brief
        search = Search(trial, brief, encoding, dated=bool(halves))
        blend, loss = choose_blend(search)
        importances = _importances(encoding, search)
        territory = _territory(trial, encoding, importances, self.situation)
        origin = hashlib.sha256(f"{self.origin} {brief}".encode()).hexdigest()[:32]
        generation = Generation(origin, encoding, centre, scale, territory, importances, blend)
        if clock and halves:
            # Lattices for dates still to come are judged on the latest rows.
            late = Design(self.situation, *halves, self.origin)._trial(encoding, centre, scale)
            lighter = replace(brief, portion=brief.portion / 3)
            ahead = choose_blend(Search(late, lighter, encoding, ahead=True))[0]
            generation = replace(generation, blend=ahead)
            if earns_its_place(trial, brief, loss, _loss_of(trial, ahead.members)):
                calendar = _calendar(clock.column, brief.seed, trial.unit)
                generation = replace(generation, dated=blend, calendar=calendar)
        return _named(_pruned(generation), prefix)


def _loss_of(trial: Trial, members: Sequence[Member]) -> float:
    return trial.loss(trial.predict(trial.teach([m for m in members if m.weight])))


def _territory(
    trial: Trial, encoding: Encoding, importances: Floats1, situation: Situation
) -> Territory:
    low, high = ranges(trial.view.values)
    measured = np.isin(encoding.signals.kinds, ("number", "since"))
    # Leaving the range of a column that was seen not to matter, such as a row number, is no news.
    idle = (importances[encoding.signals.columns] < 0.3 * importances.mean()) & (high > low)
    margin = np.where(measured & ~idle, (high - low) / 4, np.inf)
    territory = Territory(low - margin, high + margin, situation.totals / situation.totals.sum())
    return replace(territory, strays=float(territory.beyond(trial.held.values).mean()))


def _importances(encoding: Encoding, search: Search) -> Floats1:
    """Each column's share of the search's gains. A score's gain goes to the columns in it."""
    gains = search.gains[: search.n_signals].copy()
    if encoding.scores:
        gains += encoding.scores.shares(search.mass)[: len(gains)] @ search.gains[len(gains) :]
    by_column = np.bincount(encoding.signals.columns, gains)
    return by_column / (by_column.sum() or 1.0)


def _calendar(axis: int, salt: int, unit: float) -> Member:
    bits = np.arange(N_BINS, dtype=np.uint64)[None] << np.uint64(MOST_STEPS - 8)
    steps = np.array([0, 8])
    geometry = Geometry(np.array([axis]), bits, steps, steps / 8, salt, MOST_LEVELS, True)
    return VectorMember("", 0.0, geometry, np.full(2, 1e-9 * unit))


def _pruned(generation: Generation) -> Generation:
    """Without the axes that no lattice has."""
    members, n_signals = generation.members, len(generation.encoding.bins)
    axes = np.concatenate([member.geometry.axes for member in members])
    scored = any(m.sources.max(initial=0) >= n_signals for m in members)
    encoding, renumbered = generation.encoding.only(axes, scored)
    return replace(generation, encoding=encoding).changed(
        lambda m: replace(m, geometry=replace(m.geometry, axes=renumbered[m.geometry.axes]))
    )


def _named(generation: Generation, prefix: str) -> Generation:
    numbers = iter(range(len(generation.members)))
    return generation.changed(lambda m: replace(m, name=f"{prefix}-{m.kind}-{next(numbers)}"))
