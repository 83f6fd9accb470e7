"""Finding a structural break: a time since which a forecast's errors are unlike those before."""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._data.columns import TIME
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.calendar import CYCLES
from dill_learn._pyramid.forecast import Forecast

_DEVIATIONS = 6.0  # Every time is tried at every update, and luck has heavy tails.
_STRETCHES = 6  # Fewer before a break cannot show how much they differ by chance.
# A storm or a holiday passes within about this time. A younger break must be so much the larger.
_SPELL = CYCLES["week"]


def find_break(
    forecast: Forecast, rows: Batch, scores: Floats2, kinds: tuple[str, ...]
) -> float | None:
    """The time since which the errors of these `scores` are clearly larger, or lean another way."""
    ticks, groups = np.unique(forecast.clock.ticks(rows.X), return_inverse=True)
    if len(ticks) < _STRETCHES + 2:
        return None
    loss, (y, weight) = forecast.response.loss, forecast.response.of(rows)
    means, times = loss.mean(scores), rows.X[:, forecast.clock.column]
    sizes = np.sqrt(loss.deviances(means, y).clip(0))  # So that a few wild rows count for less.
    totals, n_rows = np.bincount(groups, weight), np.bincount(groups)
    largest, found = _DEVIATIONS, None
    for values in (sizes, *(y - means).T):
        by_tick = (np.bincount(groups, weight * values) / totals).round(9)
        first = _likeliest_step(by_tick, n_rows)
        step, start = _in_deviations(by_tick, n_rows, first), float(times[groups == first].min())
        if values is not sizes:
            step = abs(step)
        if kinds[forecast.clock.column] == TIME:
            step *= min((times.max() - start) / _SPELL, 1.0)
        if step > largest:
            largest, found = step, start
    return found


def _likeliest_step(values: Floats1, n_rows: Ints1) -> int:
    """The tick from which the values differ most from those before. It is not the last, since a
    correction needs one tick to be fitted on and one to be judged by."""
    before = np.cumsum(n_rows)[:-2]
    sums = np.cumsum(n_rows * (values - np.average(values, weights=n_rows)))[:-2]
    gains = sums**2 / (before * (n_rows.sum() - before))
    return _STRETCHES + int(gains[_STRETCHES - 1 :].round(15).argmax())


def _in_deviations(values: Floats1, n_rows: Ints1, first: int) -> float:
    """The step at the tick `first`, over the deviation of earlier stretches of as many rows.

    Luck outlasts a tick, as a spell of weather does, so only those can show what is unusual.
    """
    before, since = np.split(np.repeat(values, n_rows), [n_rows[:first].sum()])
    count = max(len(before) // len(since), _STRETCHES)
    means = np.array([stretch.mean() for stretch in np.array_split(before, count)])
    return float((since.mean() - means.mean()) / (means.std(ddof=1) + 1e-9))
