"""The rows that a blend is fitted on: their targets, weights and bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.columns import ColumnAxes
from dill_learn._pyramid.lattices.part import Outputs
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.planning.axes import fit_bins
from dill_learn._pyramid.planning.boosting import Examples
from dill_learn._pyramid.planning.holdout import ordinary_weight
from dill_learn._pyramid.planning.rarity import JUDGING_EVENTS, count_events, event_sizes
from dill_learn._pyramid.planning.sample_split import SampleSplit
from dill_learn._pyramid.planning.terms import (
    MOST_VALUES,
)

_HIDDEN_DATES = 4  # One learned row in so many has its date hidden.
_SIGNAL_TO_NOISE = (0.005, 1.0)  # Its bounds, since ridges are divided by it.
# 400 years, after which the calendar repeats: weekdays and seasons stay, and the date is new.
_AGES = 146_097 * 86_400.0


@dataclass(frozen=True)
class BlendSample:
    """The sample of a split as one run of rows: the learned ones, then the held-out ones.

    from_sample : whether the cells have learned these rows, as they are weighted here, and no
        others. Otherwise they have learned every row.
    """

    split: SampleSplit
    response: Response
    seed: int
    from_sample: bool = True

    @cached_property
    def rows(self) -> Batch:
        most = MOST_VALUES // self.split.context.n_outputs
        return Batch.join([self.split.train.slice(0, most), self.split.validation])

    @property
    def n_train(self) -> int:
        return len(self.rows) - len(self.split.validation)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.split.context.classify, self.split.context.n_outputs)

    @cached_property
    def targets(self) -> tuple[Floats2, Floats1]:
        return self.response.of(self.rows)

    @property
    def held_targets(self) -> tuple[Floats2, Floats1]:
        y, weight = self.targets
        return y[self.n_train :], weight[self.n_train :]

    @cached_property
    def prior(self) -> Floats1:
        y, weight = self.targets
        mean = weight @ y / weight.sum()
        return mean if self.response.loss_name == "squared" else mean.clip(1e-12)

    @cached_property
    def spread(self) -> float:
        """The held-out loss of the prior."""
        return self.held_loss(np.tile(self.prior, (len(self.split.validation), 1)))

    def held_loss(self, means: Floats2) -> float:
        y, weight = self.held_targets
        return float(self.response.loss.deviances(means, y) @ weight / weight.sum())

    def signal_to_noise(self, scores: Floats2) -> float:
        """How much one row tells: the variance of the held-out rows' `scores`, over that which a
        row of average weight leaves them with. Rare events make it small."""
        loss, (y, weight) = self.response.loss, self.held_targets
        gradient, curvature = loss.derivatives(scores, y, weight)
        signal = scores.var(axis=0) @ curvature.mean(axis=0) * curvature.sum()
        return float(np.clip(signal / ((gradient**2).sum() + 1e-300), *_SIGNAL_TO_NOISE))

    @cached_property
    def single_weight(self) -> Floats1:
        """The part of each row's weight that is its own. Further repeats count as other rows."""
        draw, shares = self.split.draw, self.split.shares(self.rows)
        weight = np.minimum(self.rows.weight, draw * shares) if draw else self.rows.weight
        return weight if self.from_sample else weight / shares

    def excess(self, rows: Batch) -> Floats1:
        """How much more of each row's weight in the cells the sample holds than of an ordinary one.

        It holds every rare event and few other rows. So to take a tenth of it out of the cells
        would lower their rate by a tenth, unless the other events made up for that.
        """
        if self.from_sample:
            return np.zeros(len(rows))
        return rows.weight * (1 / self.split.shares(rows) - 1)

    @cached_property
    def n_events(self) -> float | None:
        """As `count_events`."""
        return count_events(*self.targets) if self.response.loss.n_scores == 1 else None

    @property
    def has_few_events(self) -> bool:
        """Whether the held-out rows have too few rare events to show what was learned by heart."""
        held_share = len(self.split.validation) / len(self.rows)
        return self.n_events is not None and self.n_events * held_share < JUDGING_EVENTS

    @property
    def event_weight(self) -> float:
        """Of the rows in the cells, for each rare event; or 0."""
        if self.n_events is None:
            return 0.0
        y, weight = self.targets
        return float(weight.sum() / (weight @ (event_sizes(y) > 0))) * ordinary_weight(
            self.single_weight
        )

    @cached_property
    def axes(self) -> ColumnAxes:
        n, kinds = self.n_train, self.split.context.schema.kinds
        signals, bins, _ = fit_bins(
            kinds, self.rows.X[:n], *(values[:n] for values in self.targets)
        )
        wanted = np.array(signals.kinds) != "fine date"
        return ColumnAxes(signals, bins.only(np.flatnonzero(wanted)))

    @cached_property
    def bins(self) -> Bytes2:
        """With the dates of some learned rows hidden. With few events, so are the codes of IDs,
        which give away the rows that they were made from."""
        bins = self.axes(self.rows.X)
        bins[self.axes.dated, : self.n_train : _HIDDEN_DATES] = 0
        if self.has_few_events:
            coded = {category.column for category in self.axes.signals.categories}
            bins[np.isin(self.axes.columns, list(coded - set(self.axes.few_categories)))] = 0
        return bins

    @cached_property
    def ahead(self) -> Floats2 | None:
        """The held-out rows, at dates that were never learned. None if rows have no dates."""
        times = list(self.axes.signals.times)
        if not times:
            return None
        X = self.split.validation.X.copy()
        X[:, times] += _AGES
        return X

    def examples(self, bins: Bytes2, scores: Floats2, most_rows: int | None = None) -> Examples:
        n = self.n_train
        directions = self.axes.directions(self.split.context.directions)
        if most_rows is None or n <= most_rows:
            return Examples(bins, *self.targets, scores, n, directions)
        rows = np.r_[:most_rows, n : len(scores)]
        y, weight = self.targets
        bins = np.ascontiguousarray(bins[:, rows])
        return Examples(bins, y[rows], weight[rows], scores[rows], most_rows, directions)
