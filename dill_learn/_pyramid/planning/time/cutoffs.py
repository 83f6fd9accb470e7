"""Finding what sampled rows' recent cells held before each row's own time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Fetch
from dill_learn._engine.planner import FitContext
from dill_learn._engine.shard import Shard
from dill_learn._pyramid.lattices.as_of import AsOf, fetched
from dill_learn._pyramid.lattices.part import Outputs
from dill_learn._pyramid.lattices.recent import RATES, TICKS, Recent, RecentLattice
from dill_learn._pyramid.lattices.tables import PartTables, period_name
from dill_learn._pyramid.planning.time.history import PastCells

# In ticks. A long call is taken for a run of updates, at each of these paces for a share of its
# rows, since it cannot be known how often the model will be updated or how late labels will come.
_PACES = np.array([3, 16, 64, 128])


def cutoffs_within(rows: Batch, ticks: Floats1, least: int = -1) -> Ints1:
    """For each row, a tick before its own at which there were rows; or else `least`."""
    paces = _PACES[(rows.keys >> np.uint64(20)) % np.uint64(len(_PACES))]
    wanted = (ticks.astype(np.int64) - 1) // paces * paces
    occupied = np.append(least, np.unique(ticks[ticks > least])).astype(np.int64)
    return occupied[np.searchsorted(occupied[1:], wanted, "right")]


def as_they_stand(recent: Recent, rows: Batch, cutoffs: Ints1, context: FitContext) -> PastCells:
    """The rows' cells now, left to fade until their `cutoffs`."""
    fading = np.exp2(recent.rates * (recent.now - cutoffs[:, None]) / TICKS)
    cells = {}
    for lattice in recent.lattices:
        width = lattice.width(context.n_outputs)
        sums = fetched(context.fetch, lattice.name, lattice.keys(rows.X), width)
        sums *= recent.discount_now(width) * np.tile(fading, width // len(RATES))
        cells[lattice.label] = _single(sums, recent)
    return PastCells(rows.keys, cutoffs, cells)


def with_sums(past: PastCells, X: Floats2, as_of: AsOf, fetch: Fetch, n_outputs: int) -> PastCells:
    """With what a call added to the cells before each row's cutoff."""
    cells, recent = dict(past.cells), as_of.recent
    for lattice, sums in as_of.sums(fetch, X, past.cutoffs, n_outputs):
        sums *= recent.discount(past.cutoffs, sums.shape[1])
        cells[lattice.label] = _single(sums, recent) + cells.get(lattice.label, 0)
    return replace(past, cells=cells)


def from_sample(
    recent: Recent,
    lattices: Sequence[RecentLattice],
    past: PastCells,
    X: Floats2,
    sample: Batch,
    outputs: Outputs,
) -> PastCells:
    """Where cells cannot tell any more how they stood, they are taken to have held the `sample`."""
    as_of = AsOf.of(replace(recent, lattices=tuple(lattices)), X, past.cutoffs)
    shard = Shard()
    PartTables([as_of], outputs).learn(shard, sample, 1)
    found = with_sums(replace(past, cells={}), X, as_of, shard.fetch, outputs.n)
    return replace(past, cells=past.cells | found.cells)


def without_periods(
    past: PastCells, X: Floats2, recent: Recent, periods: range, context: FitContext
) -> PastCells:
    """Less the sums of periods that are about to expire. Where those came after a row's cutoff,
    nothing is left."""
    cells = {}
    for lattice in recent.lattices:
        old, keys = past.cells[lattice.label], lattice.keys(X)
        width = old.shape[1]
        gone = sum(
            fetched(context.fetch, period_name(lattice.name, p), keys, width) for p in periods
        )
        left = old - _single(gone * recent.discount(past.cutoffs, width), recent)
        n_weights = width if lattice.classify else len(RATES)
        sound = left[:, :n_weights] > 1e-4 * old[:, :n_weights]
        cells[lattice.label] = left * np.tile(sound, width // n_weights)
    return replace(past, cells=cells)


def _single(sums: Floats2, recent: Recent) -> np.ndarray:
    """In ordinary rows' weights, so that single precision can hold them."""
    return (sums / recent.unit).clip(-1e30, 1e30).astype(np.float32)
