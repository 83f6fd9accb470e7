"""A few trees on the ordinary columns: the yardstick by which other candidates are judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dill_learn._core.jit import Bytes2, Floats1, Floats2
from dill_learn._pyramid.blend import starting_scores
from dill_learn._pyramid.planning.blend_sample import BlendSample
from dill_learn._pyramid.planning.boosting import boost
from dill_learn._pyramid.planning.effort import PILOT
from dill_learn._pyramid.planning.holdout import ordinary_weight
from dill_learn._pyramid.planning.keys import (
    Errors,
    code_columns,
)

# Without IDs, trees lose to an rbf cell on wider tables, and are too slow for more outputs.
_MOST_COLUMNS, _MOST_OUTPUTS = 250, 16
# A pilot's trees learn this share of the rows, within these bounds. That is enough to tell whether
# they come near the nested lattices.
_PILOT_SHARE, _PILOT_ROWS = 1 / 3, (10_000, 30_000)


@dataclass(frozen=True)
class FirstTrees:
    """They are grown when first asked for. `expected_rows` is as in `Requirements`."""

    sample: BlendSample
    expected_rows: int

    @property
    def growth(self) -> float:
        """How many times the sample's rows the cells are to learn."""
        return max(1.0, self.expected_rows / self.sample.n_train)

    @property
    def n_rows(self) -> int:
        return int(np.clip(_PILOT_SHARE * self.sample.n_train, *_PILOT_ROWS))

    @property
    def are_suited(self) -> bool:
        context = self.sample.split.context
        return len(context.schema.kinds) <= _MOST_COLUMNS and context.n_outputs <= _MOST_OUTPUTS

    @cached_property
    def start(self) -> Floats2:
        sample = self.sample
        return starting_scores(sample.response, sample.prior, None, len(sample.rows))

    @cached_property
    def codes(self) -> list[int]:
        return code_columns(self.errors(self.start), self.sample.split.context.schema)

    @cached_property
    def bins(self) -> Bytes2:
        """Without the IDs, of which trees would learn a few by heart."""
        axes = self.sample.axes
        many = {category.column for category in axes.signals.categories} - set(axes.few_categories)
        bins = self.sample.bins.copy()
        bins[np.isin(axes.columns, [*self.codes, *many])] = 0
        return bins

    @cached_property
    def unit(self) -> float:
        return ordinary_weight(self.sample.single_weight)

    @cached_property
    def fitted(self) -> tuple[Floats2, Floats1]:
        """The scores of a few trees on the ordinary columns, and each column's gain."""
        sample = self.sample
        examples = sample.examples(self.bins, self.start, self.n_rows)
        trees, gains, _ = boost(examples, sample.response.loss, PILOT, sample.seed)
        return self.start + trees(self.bins), self.by_column(gains)

    def by_column(self, gains: Floats1) -> Floats1:
        n_columns = self.sample.rows.X.shape[1]
        return np.bincount(self.sample.axes.columns, gains, n_columns).astype(float)

    def errors(self, scores: Floats2) -> Errors:
        sample, n = self.sample, self.sample.n_train
        y, weight = (values[:n] for values in sample.targets)
        gradient, curvature = sample.response.loss.derivatives(scores[:n], y, np.ones(n))
        errors = gradient * (weight > 0)[:, None] / np.sqrt(curvature.mean() + 1e-300)
        whole = sample.rows.weight[:n] / self.unit
        single = sample.single_weight[:n] / self.unit
        rate = sample.split.rate
        return Errors(sample.rows.X[:n], errors, whole, single, rate, self.growth)

    @property
    def held_means(self) -> Floats2:
        """What they say of the held-out rows."""
        return self.sample.response.loss.mean(self.fitted[0][self.sample.n_train :])
