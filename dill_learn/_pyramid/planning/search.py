"""Growing candidate lattices on a holdout."""

from functools import cached_property

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.threads import in_threads
from dill_learn._pyramid.encoding.bins import bin_mass
from dill_learn._pyramid.encoding.view import Encoding
from dill_learn._pyramid.lattices.nested.geometry import MOST_LEVELS, Geometry
from dill_learn._pyramid.planning.axes import Scalings
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.halving import SearchData, Steps
from dill_learn._pyramid.planning.holdout import Holdout

# The most rows that one lattice is grown on, which bounds the time. Beside trees, which find the
# finer cuts, fewer do as well.
_MOST_ROWS, _MOST_BLENDED_ROWS = 30_000, 10_000
_NOISY_SHARE = 0.25  # Of a constant's loss. If trees leave more, most of it is beyond any model.
_CANDIDATES = 16  # Cuts tried at each step. More are greedier, slower and more alike.
_BASE_ODDS = 0.1  # Of an axis that has gained nothing yet, against 1 for the best: all get tried.
_CLIP_DEVIATIONS = 4  # Targets are clipped here, so that outliers do not choose the cuts.
# Of what an axis tells alone. In a wide table most axes are never cut, and cells still need them.
_MARGINAL_WEIGHT = 0.5
_MARGINAL_ROWS = 5000  # Enough to rank the axes by that.
_MARGINAL_AXES = 1024  # Ranked at a time, which bounds the memory on wide tables.


def _levelled(steps: Steps, spacing: float, depth: float, salt: int, dated: bool) -> Geometry:
    """A level about every `spacing` bits of depth, counted up from `depth`."""
    depths = np.append(0.0, steps.depths)
    finest = min(max(depth, 1.0), depths[-1])
    wanted = np.arange(finest, spacing / 2, -spacing)[: MOST_LEVELS - 1]
    chosen = np.unique([0, *(np.abs(depths - d).argmin() for d in [finest, *wanted])])
    chosen = chosen if len(chosen) > 1 else np.zeros(2, np.int64)
    geometry = Geometry(steps.axes, steps.bits, chosen, depths[chosen], salt, MOST_LEVELS, dated)
    return geometry.first(len(chosen))


class Search:
    """Grows lattices on a holdout, and learns which axes matter.

    dated : whether the date may be an axis.
    ahead : whether the validation rows are later than the rest, where detail is limited by drift
        and not by the number of rows.
    rival : what the trees that the lattices are to be blended with say of the validation rows.
    """

    def __init__(
        self,
        holdout: Holdout,
        requirements: Requirements,
        encoding: Encoding,
        dated: bool = False,
        ahead: bool = False,
        rival: Floats2 | None = None,
    ) -> None:
        self.holdout, self.requirements = holdout, requirements
        self.dated, self.ahead, self.rival = dated, ahead, rival
        self.random = np.random.default_rng([requirements.seed, dated])
        self.scalings = Scalings(holdout.view)
        self.n_signals = len(encoding.bins)
        self.mass = bin_mass(holdout.view.bins[:, :_MOST_ROWS])
        self._dates = np.append(encoding.signals.dated, np.zeros(len(encoding.score_bins), bool))
        self.varied = (self.mass > 0).sum(axis=1) > 1
        self._allowed = self.varied & (dated | ~self._dates)
        self._bins = np.ascontiguousarray(holdout.view.bins.T)
        self._weight = holdout.targets.weight / holdout.targets.weight.mean()
        self.gains = np.zeros(len(self._allowed))
        #: How many times the holdout's rows the lattices are to learn.
        self.growth = max(1.0, requirements.expected_rows / len(holdout.view))

    @property
    def has_rival(self) -> bool:
        return self.rival is not None

    @property
    def is_long_stream(self) -> bool:
        """Then each row's time counts, and plain lattices will catch up with costlier ones."""
        return self.requirements.streaming and self.requirements.large

    @cached_property
    def is_noisy(self) -> bool:
        holdout = self.holdout
        return self.rival is not None and holdout.loss(self.rival) > _NOISY_SHARE * holdout.spread

    def grow(
        self, count: int, depth: float, spacing: float, residuals: Floats2 | None = None
    ) -> list[Geometry]:
        """Lattices that separate the targets or, if given, `residuals`.

        Their levels are `spacing` apart, and staggered from one lattice to the next.
        """
        n_rows, n_candidates = len(self._bins), _CANDIDATES
        most_rows = _MOST_BLENDED_ROWS if self.has_rival else _MOST_ROWS
        odds = self._allowed * (np.sqrt(self.gains / (self.gains.max() or 1)) + _BASE_ODDS)

        def grown(seed: int) -> Steps:
            random = np.random.default_rng(seed)
            rows = np.flatnonzero(random.random(n_rows) < most_rows / n_rows)
            data = SearchData(self._bins, self.mass, *self._aim(residuals, random), self._weight)
            # Scores win nearly every early step; lattices that all began so would be too alike.
            lattice_odds = odds.copy()
            lattice_odds[self.n_signals :] *= seed % 2
            return data.grow(rows, lattice_odds, n_candidates, depth, seed)

        seeds = (2 * self.random.integers(2**61, size=count) + np.arange(count) % 2).tolist()
        lattices = in_threads(grown, seeds, self.holdout.threads)
        self.gains += sum(steps.gains / (steps.gains.sum() or 1) for steps in lattices)
        return [
            _levelled(
                steps, spacing, depth - spacing * self.random.random(), self.salt(), self.dated
            )
            for steps in lattices
        ]

    def _aim(
        self, residuals: Floats2 | None, random: np.random.Generator
    ) -> tuple[np.ndarray, Floats1]:
        targets = self.holdout.targets
        if residuals is None and targets.classify:
            return targets.y[:, 0].astype(np.int64), np.ones(len(targets.y))
        values = targets.y if residuals is None else residuals
        value = values @ random.standard_normal(values.shape[1])
        reach = _CLIP_DEVIATIONS * value.std()
        return np.zeros(len(value), np.int64), np.clip(value - value.mean(), -reach, reach)

    def forgo_scores(self) -> None:
        self._allowed[self.n_signals :] = self.varied[self.n_signals :] = False

    def salt(self) -> int:
        return int(self.random.integers(2**62))

    def useful(self, count: int, scores: bool) -> np.ndarray:
        """The signals, and perhaps scores, that lattices have gained the most from."""
        eligible = self.varied & ~self._dates
        eligible[self.n_signals :] &= scores
        relevance = self.relevance
        ranked = np.argsort(-relevance.round(9), kind="stable")
        return np.sort(ranked[eligible[ranked]][:count])

    @property
    def relevance(self) -> Floats1:
        """Each axis's share of what the cuts have gained, and of what the axes tell alone."""
        return self.gains / (self.gains.sum() or 1) + _MARGINAL_WEIGHT * self._marginal

    @cached_property
    def _marginal(self) -> Floats1:
        """What each axis tells alone, as a share of what all do."""
        small = self.holdout.smaller(_MARGINAL_ROWS, 0)
        t, blocks = small.targets.sketch(), []
        t = t - t.mean(axis=0)
        for start in range(0, len(small.view.bins), _MARGINAL_AXES):
            x = small.view.bins[start : start + _MARGINAL_AXES].T.astype(np.float64)
            x -= x.mean(axis=0)
            blocks.append(((x.T @ t) ** 2).sum(axis=1) / ((x**2).sum(axis=0) + 1e-9))
        explained = np.concatenate(blocks)
        return explained / (explained.sum() or 1)
