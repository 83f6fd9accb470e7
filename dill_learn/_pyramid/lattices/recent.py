"""The recent part: keyed lattices whose cells know how recent their rows are.

A cell holds its sums at several half-lives, by forward decay (Cormode, Shkapenyuk, Srivastava and
Xu, 2009): a row's weight grows with its own timestamp, and reading divides by that of the present.
So the cells are still plain sums, which add, subtract and merge in any order.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from dill_learn._core.hashing import hash_coordinates
from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.calendar import whole_phase
from dill_learn._pyramid.lattices.keyed.means import KEY_BITS, KeyedLattice, folded, value_keys
from dill_learn._pyramid.lattices.keyed.part import KeyedPart
from dill_learn._pyramid.lattices.part import Outputs, Step

#: How many times a row's weight halves in one span of the clock, in each of a cell's sums. With a
#: year of history, the half-lives are for ever, two months, nine days and one day.
RATES = np.array([0.0, 6.0, 40.0, 320.0])
#: For a final plan, where `unlearn` is exact. A sum has only so many digits: with these, the latest
#: two fifths of the history can be taken out before the quickest is lost in their rounding.
FINAL_RATES = np.array([0.0, 6.0, 20.0, 64.0])
#: To a span. Cells tell the present, and what they held at any time, to the nearest tick.
TICKS = 1024
#: The table with the weight of the rows at each tick.
TIMES = "_ticks"
_DIGITS = 36  # In bits. After rows that weighed this much more are unlearned, sums are noise.
_MOST_DOUBLINGS = 900  # That a float has room for. Sums that old have faded to 0.
_MOST_STRAYS = 1024
_EPOCHS = 32  # How many the clock can pass in one call, with the cells carried over.


@dataclass(frozen=True)
class SpanClock:
    """Time in `column`, in spans of the history so far. It reads 0 at `start` and 1 a `span`
    later, and then slows as the history grows, until that is `longest`."""

    column: int
    start: float
    span: float
    longest: float = np.inf

    def __call__(self, times: Floats1) -> Floats1:
        spans, most = (times - self.start) / self.span, self.longest / self.span
        slowing = np.log(np.minimum(np.maximum(spans, 1.0), most))
        steady = 0.0 if most == np.inf else np.maximum(spans - most, 0.0) / most
        return np.minimum(spans, 1.0) + slowing + steady

    def ticks(self, X: Floats2) -> Floats1:
        """The first tick at or after each row's time. A row without one is before them all."""
        return np.nan_to_num(np.ceil(self(X[:, self.column]) * TICKS - 1e-9), nan=-1.0).clip(-1)


@dataclass(frozen=True)
class RecentLattice(KeyedLattice):
    """Its coordinates are the values of `columns`, and the phase of column `time` in some `cycles`.
    The lattice that has neither is the root: one cell, with the level of all rows.

    A cell has a run of sums, one for each rate, of the weight of each class; or of all weight
    and then of each target.

    epoch : the reading of the clock at which a row's weight is its own. It moves on, lest weights
        overflow.
    """

    kind: ClassVar[str] = "recent"

    time: int
    cycles: tuple[str, ...]
    classify: bool
    epoch: int = 0

    @property
    def label(self) -> str:
        """It stays the same from epoch to epoch."""
        return "-".join([self.kind, *map(str, self.columns), *self.cycles])

    @property
    def name(self) -> str:
        return f"{self.label}@{self.epoch}"

    @property
    def is_root(self) -> bool:
        return not (len(self.columns) or self.cycles)

    @property
    def read_columns(self) -> tuple[int, ...]:
        """Those that its coordinates come from. The root counts as the time's."""
        timed = self.cycles or self.is_root
        return (*self.columns.tolist(), *([self.time] if timed else []))

    def width(self, n_outputs: int) -> int:
        return len(RATES) * (n_outputs + (not self.classify))

    def coordinates(self, values: Floats2) -> Floats2:
        """From the values of `read_columns`."""
        n = len(self.columns)
        phases = [whole_phase(values[:, n:], cycle) for cycle in self.cycles]
        if self.is_root:
            return np.nan_to_num(values * 0.0)
        return np.hstack([values[:, :n], *phases])

    def keys(self, X: Floats2) -> Keys1:
        if self.cycles or self.is_root:
            values = np.ascontiguousarray(self.coordinates(np.asarray(X)[:, self.read_columns]))
            keys = value_keys(values, np.arange(values.shape[1]))
        else:
            keys = value_keys(X, self.columns)
        return folded(keys, self.bits) if 0 < self.bits < KEY_BITS else keys


def tick_keys(ticks: np.ndarray) -> Keys1:
    return hash_coordinates(ticks.astype(np.int64).reshape(-1, 1))


@dataclass(frozen=True)
class Recent(KeyedPart):
    """Like other keyed cells, these owe nothing to the plan, and outlive it.

    rates : `RATES` or `FINAL_RATES`.
    now : the tick of the latest row that the cells hold, at which they are read.
    peak : the latest that they have ever held. A row from beyond it has a wrong date, and counts as
        one from the peak.
    strays, stray_peaks : the keys of the last such rows, and the peak that each was learned at.
        It is unlearned at that peak too, however far time has come by then.
    """

    lattices: tuple[RecentLattice, ...]
    clock: SpanClock
    rates: Floats1
    now: int
    peak: int
    strays: Keys1 = field(default_factory=lambda: np.empty(0, np.uint64))
    stray_peaks: Floats1 = field(default_factory=lambda: np.empty(0))

    @property
    def epoch(self) -> int:
        return self.lattices[0].epoch

    def at(self, now: int) -> Self:
        """The part once the latest row is at this tick."""
        peak, lattices = max(self.peak, now), self.lattices
        if peak // TICKS > self.epoch:
            lattices = tuple(replace(lattice, epoch=peak // TICKS) for lattice in lattices)
        return replace(self, lattices=lattices, now=now, peak=peak)

    def noting_strays(self, rows: Batch) -> Self:
        """The part that is about to learn these rows."""
        keys = np.unique(rows.keys[self.clock.ticks(rows.X) > self.peak])
        return self._with_strays(keys, np.full(len(keys), float(self.peak)))

    def _with_strays(self, keys: Keys1, peaks: Floats1) -> Self:
        new = ~np.isin(keys, self.strays)
        if not new.any():
            return self
        return replace(
            self,
            strays=np.append(self.strays, keys[new])[-_MOST_STRAYS:],
            stray_peaks=np.append(self.stray_peaks, peaks[new])[-_MOST_STRAYS:],
        )

    def _peaks(self, batch: Batch) -> Floats1 | int:
        """The latest tick that each row may count as from."""
        if not len(self.strays):
            return self.peak
        order = np.argsort(self.strays)
        at = order[np.searchsorted(self.strays, batch.keys, sorter=order).clip(max=len(order) - 1)]
        return np.where(self.strays[at] == batch.keys, self.stray_peaks[at], self.peak)

    def discount(self, ticks: Any, width: int) -> Floats2:
        """What to multiply cells by, to read them at these ticks: (n, width)."""
        doublings = self.rates * (self.epoch - np.reshape(ticks, (-1, 1)) / TICKS)
        return np.tile(2.0 ** np.minimum(doublings, _MOST_DOUBLINGS), width // len(RATES))

    def discount_now(self, width: int) -> Floats1:
        """`discount` at the present, (width,). A half-life whose sums are noise is left out."""
        sound = self.rates * (self.peak - self.now) / TICKS < _DIGITS
        now = np.where(sound, self.now, self.peak)
        return np.tile(
            sound * 2.0 ** (self.rates * (self.epoch - now / TICKS)), width // len(RATES)
        )

    def values(self, batch: Batch, outputs: Outputs) -> Floats2:
        """What each row adds to its cells, (n, width)."""
        times = np.minimum(self.clock(batch.X[:, self.clock.column]), self._peaks(batch) / TICKS)
        growth = np.exp2(
            self.rates * np.nan_to_num(times - self.epoch, nan=-1e3).clip(-1e3)[:, None]
        )
        targets = self.targets(batch, outputs).dense()
        if not outputs.classify:
            targets = np.column_stack([np.ones(len(batch)), targets])
        weighted = batch.weight[:, None] * growth
        return (targets[:, :, None] * weighted[:, None]).reshape(len(batch), -1)

    def widths(self, n_outputs: int) -> dict[str, int]:
        return super().widths(n_outputs) | {TIMES: 1}

    def learn(
        self, table: Callable[[str], SumTable], batch: Batch, outputs: Outputs, threads: int
    ) -> None:
        values = self.values(batch, outputs)
        pairs = [(lattice, table(lattice.name)) for lattice in self.lattices if lattice.bits]
        in_threads(lambda pair: pair[1].add(pair[0].keys(batch.X), values), pairs, threads)
        if self.lattices[0].is_root:  # Lattices that join later learn the past without it.
            ticks = np.minimum(self.clock.ticks(batch.X), self._peaks(batch))
            table(TIMES).add(tick_keys(ticks), batch.weight[:, None].copy())

    def earlier_tables(self, name: str, n_outputs: int) -> Iterator[tuple[str, Floats1]]:
        lattice = self.by_name.get(name)
        if isinstance(lattice, RecentLattice):
            for epoch in range(max(self.epoch - _EPOCHS, 0), self.epoch):
                factors = np.exp2(self.rates * (epoch - self.epoch))
                repeats = lattice.width(n_outputs) // len(RATES)
                yield replace(lattice, epoch=epoch).name, np.tile(factors, repeats)

    def expected_cells(self, name: str, n_rows: int) -> float:
        return TICKS if name == TIMES else super().expected_cells(name, n_rows)

    def steps(self, n_outputs: int) -> list[Step]:
        root = self.lattices[0].name
        return [step for step in super().steps(n_outputs) if root not in step.tables]

    def keeps(self, name: str, table: SumTable) -> np.ndarray:
        if name == TIMES:
            return table.values[:, 0] > 1e-9 * self.unit
        classify = self.lattices[0].classify
        weights = table.values[:, :: len(RATES)].sum(axis=1) if classify else table.values[:, 0]
        return (weights > 1e-9 * self.unit) & (self.by_name[name].bits > 0)

    def rekeyed(self, name: str, keys: Keys1) -> Keys1:
        return keys if name == TIMES else super().rekeyed(name, keys)

    def same_tables(self, previous: Self) -> bool:
        return previous.lattices is self.lattices

    def shared_with(self, other: Self) -> Self | None:
        if self.clock != other.clock or not np.array_equal(self.rates, other.rates):
            return None
        peak, now = max(self.peak, other.peak), max(self.now, other.now)
        both = self._with_strays(other.strays, other.stray_peaks).at(peak).at(now)
        return KeyedPart.shared_with(both, other.at(peak))
