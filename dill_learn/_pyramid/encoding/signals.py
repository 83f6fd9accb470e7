"""Signals: the numbers that a table's columns stand for.

A number is its own signal. A category becomes the mean target of its rows in the sample. A
timestamp becomes the time of day, of week and of year; the latest one, the clock, also gives
the date itself, and the others their distance from it. A column with gaps adds a flag.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dill_learn._core.extremes import usual_ranges
from dill_learn._core.hashing import hash_coordinates
from dill_learn._core.index import Index, numbered
from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._pyramid.encoding.calendar import CYCLES, DAY, phase

_CYCLES = "day", "week", "year"
_DATE_BINS = 255


def _category_keys(values: Floats1) -> Keys1:
    return hash_coordinates(np.where(np.isnan(values), -1.0, values).astype(np.int64)[:, None])


@dataclass(frozen=True)
class Category:
    """Codes for one column. The last row of `codes` is for every category that has no key.

    closed : whether the sample seems to hold every category, so that any other is news.
    """

    column: int
    keys: Keys1
    codes: Floats2
    closed: bool

    @cached_property
    def index(self) -> Index:
        return Index(self.keys)

    def lacks(self, X: Floats2) -> np.ndarray:
        """Which rows have a category without a key."""
        return self.index.find(_category_keys(X[:, self.column])) < 0


@dataclass(frozen=True)
class Clock:
    """The timestamp that says when a row happened. Dates repeat every `span`, in a new epoch."""

    column: int
    start: float
    span: float


@dataclass(frozen=True)
class Expanded:
    """Signals, (n, signals); and for each row, or for none, hashes that set its cells apart.

    newcomers : of the row's categories that the plan never saw; 0 if it has none.
    epochs : of the clock's epoch.
    """

    values: Floats2
    newcomers: Keys1
    epochs: Keys1


@dataclass(frozen=True)
class Signals:
    """Signal j is column j, or its first code. `extras` follow, each (kind, column, detail)."""

    n_columns: int
    categories: tuple[Category, ...] = ()
    clock: Clock | None = None
    times: tuple[int, ...] = ()
    extras: tuple[tuple[str, int, int], ...] = ()

    @property
    def nbytes(self) -> int:
        return sum(c.codes.nbytes + c.index.nbytes for c in self.categories)

    @property
    def kinds(self) -> list[str]:
        """What each signal is: "number", "code", "date", "since", or the kind of an extra."""
        kinds = ["number"] * self.n_columns
        for category in self.categories:
            kinds[category.column] = "code"
        for column in self.times:
            kinds[column] = "date" if self.clock and column == self.clock.column else "since"
        return kinds + [kind for kind, _, _ in self.extras]

    @property
    def columns(self) -> list[int]:
        """The column behind each signal."""
        return [*range(self.n_columns), *(column for _, column, _ in self.extras)]

    @property
    def dated(self) -> np.ndarray:
        """Which signals tell the date, and so say nothing about dates that were not learned."""
        return np.isin(self.kinds, ("date", "fine date"))

    def expand(self, X: Floats2) -> Expanded:
        if X.shape[1] > self.n_columns:  # The table has gained columns since.
            X = np.ascontiguousarray(X[:, : self.n_columns])
        newcomers = epochs = np.empty(0, np.uint64)
        if not (self.categories or self.times or self.extras):
            return Expanded(X, newcomers, epochs)
        values = np.empty((len(X), self.n_columns + len(self.extras)))
        values[:, : self.n_columns] = X
        codes = {}
        for category in self.categories:
            keys = _category_keys(X[:, category.column])
            rows = category.index.find(keys)
            codes[category.column] = category.codes[rows]
            if category.closed and rows.min(initial=0) < 0:
                newcomers = newcomers if len(newcomers) else np.zeros(len(X), np.uint64)
                newcomers += np.where(rows < 0, keys * np.uint64(2 * category.column + 1), 0)
        numbers = self.fill(X, codes, values)
        if numbers is not None:
            epochs = _category_keys(numbers)
        return Expanded(values, newcomers, epochs)

    def fill(self, X: Floats2, codes: dict[int, Floats2], values: Floats2) -> Floats1 | None:
        """Complete `values`, which begin with X, given the codes of each category's column.
        Returns each row's epoch, if there is a clock."""
        epochs = None
        for column, column_codes in codes.items():
            values[:, column] = column_codes[:, 0]
        if self.clock:
            now = X[:, self.clock.column]
            for column in self.times:
                values[:, column] -= now
            spans = (now - self.clock.start) / self.clock.span
            values[:, self.clock.column] = _fraction(spans)
            epochs = np.floor(spans.clip(-1e15, 1e15))
        for j, (kind, column, detail) in enumerate(self.extras, self.n_columns):
            if kind == "code":
                values[:, j] = codes[column][:, detail]
            elif kind == "gap":
                values[:, j] = np.isnan(X[:, column])
            elif kind == "fine date":
                values[:, j] = _fraction(values[:, column] * _DATE_BINS)
            else:
                values[:, j] = phase(X[:, column], kind)
        return epochs


def _fraction(values: Floats1) -> Floats1:
    return values - np.floor(values)


def date_edges() -> Floats1:
    """Even bins for the date, so that "fine date" is the position within one."""
    return np.arange(1, _DATE_BINS) / _DATE_BINS


def fit_signals(kinds: tuple[str, ...], X: Floats2, targets: Floats2, weight: Floats1) -> Signals:
    """`targets` is (n, outputs): scaled values, or a column for each class."""
    filled = ~np.isnan(X)
    counts = np.count_nonzero(filled, axis=0)
    gappy, present = counts < len(X), counts > 0
    categories = tuple(
        _fit_category(j, X[:, j], targets, weight) if kind == "category" else _uncoded(j)
        for j, kind in enumerate(kinds)
        if kind in ("category", "tags")
    )
    extras = [("code", c.column, k) for c in categories for k in range(1, c.codes.shape[1])]
    extras += [
        ("gap", j, 0)
        for j, kind in enumerate(kinds)
        if gappy[j] and present[j] and kind != "category"
    ]
    times = tuple(j for j, kind in enumerate(kinds) if kind == "time" and present[j])
    clock = None
    spans = {j: usual_ranges(X[:, j : j + 1].copy())[:, 0].tolist() for j in times}
    for j in times:
        span = spans[j][1] - spans[j][0]
        # A phase that has come round only once is the date in disguise.
        extras += [(cycle, j, 0) for cycle in _CYCLES if span > 1.5 * CYCLES[cycle]]
    if times:
        j = max(times, key=lambda j: (round(filled[:, j].mean(), 1), np.nanmedian(X[:, j])))
        start, stop = spans[j]
        clock = Clock(j, start, (stop - start) * 1.001 or DAY)
        extras.append(("fine date", j, 0))
    return Signals(len(kinds), categories, clock, times, tuple(extras))


def _uncoded(column: int) -> Category:
    """Tags are learned one by one. A code for each set of them would say nothing of a new set."""
    return Category(column, np.empty(0, np.uint64), np.zeros((1, 1)), False)


def _fit_category(column: int, values: Floats1, targets: Floats2, weight: Floats1) -> Category:
    arrivals, distinct = numbered(_category_keys(values))
    keys, ranks = np.unique(distinct, return_inverse=True)
    inverse = ranks[arrivals]
    counts = np.bincount(inverse)
    totals = np.bincount(inverse, weight).clip(1e-300)  # A blend gives rare classes no weight.
    centred = targets - np.average(targets, axis=0, weights=weight)
    means = np.stack([np.bincount(inverse, weight * t) for t in centred.T], 1) / totals[:, None]
    # Empirical Bayes: a mean is trusted as far as categories differ by more than noise.
    spread = np.average((centred**2).sum(axis=1), weights=weight)
    between = np.average((means**2).sum(axis=1), weights=totals)
    within = (spread - between) * len(values) / max(len(values) - len(keys), 1)
    signal = max(spread - within, 1e-4 * spread) if len(keys) < len(values) else 0.0
    trust = counts * signal / (counts * signal + max(within, 0.0) + 1e-12)
    # A code holds a trace of its own rows' targets, so only a few may rest on thin evidence.
    common = np.argsort(np.argsort(-counts, kind="stable")) < max(24, len(values) // 200)
    coded = (common & ((counts > 1) | (len(keys) <= 24))) | ((trust > 0.7) & (counts > 2))
    means = means[coded] * np.maximum(trust[coded, None], 1e-3)
    if means.shape[1] > 1 and len(means):
        _, strengths, directions = np.linalg.svd(np.sqrt(totals[coded, None]) * means, False)
        directions = directions[: max(1, min(3, int((strengths > 0.2 * strengths[0]).sum())))]
        means = means @ directions.T
    means = means if len(means) else means[:, :1]
    # Categories with equal means must still be told apart: their effect may show in combination.
    means = means + 1e-6 * (keys[coded, None] / 2.0**64 - 0.5)
    unseen = max((counts == 1).sum(), counts[~coded].sum()) / len(values)
    return Category(column, keys[coded], np.pad(means, ((0, 1), (0, 0))), bool(unseen < 0.01))
