"""Drawing an atlas from a sample.

Error on held-out rows says little about a stream that drifts, so nothing is tuned here: the judges
choose among depths, rates and families as rows come. One family cuts where the sample's targets
change. The other ignores them, and serves once other columns have come to matter.
"""

from dataclasses import replace

import numpy as np

from dill_learn._engine.batch import Batch
from dill_learn._engine.plan import Situation
from dill_learn._lattice.jit import Floats1, Floats2
from dill_learn._lattice.table import SumTable
from dill_learn._pyramid.axes import fit_encoding
from dill_learn._pyramid.fading.atlas import Atlas
from dill_learn._pyramid.family import Brief
from dill_learn._pyramid.geometry import Geometry
from dill_learn._pyramid.member import Targets
from dill_learn._pyramid.search import Search
from dill_learn._pyramid.trial import Trial, ranges

_FAMILY_SIZE = 8
_LATTICE_BYTES = 800_000  # Of budget for each pair of lattices, so that plans stay small.
_BLIND_DEPTH = 14.0  # Finer cells get too few rows to follow a change.
_SORTED = 0.95


def draw(
    sample: Batch, latest: Floats2, situation: Situation, brief: Brief, cell_width: int
) -> Atlas:
    """`sample` is in random order, with its targets scaled. `latest` is rows as they came."""
    targets = Targets(sample.y, sample.weight, situation.classify, situation.n_outputs)
    encoding = fit_encoding(situation.schema.kinds, sample.X, targets)
    view = encoding.view(sample.X, situation.threads)
    search = Search(Trial(view, targets, view, targets, situation.threads), brief, encoding)
    geometries = _grown(search, brief, cell_width)
    encoding, renumbered = encoding.only(np.concatenate([g.axes for g in geometries]), False)
    geometries = [
        replace(g, axes=renumbered[g.axes], newcomer_level=(len(g) + 1) // 2) for g in geometries
    ]
    low, high = _extent(sample.X, latest, situation.schema.kinds)
    return Atlas(encoding, tuple(geometries), low, high, brief.expected_rows)


def _grown(search: Search, brief: Brief, cell_width: int) -> list[Geometry]:
    count = brief.n_lattices or max(1, min(_FAMILY_SIZE, brief.budget // _LATTICE_BYTES))
    affordable = max(brief.budget, 0) / (count * SumTable.bytes_per_cell(cell_width))
    depth = float(np.log2(min(brief.expected_rows, affordable) + 1))
    spacing = 3.0 if brief.large else 2.0
    noise = search.random.standard_normal((len(search.trial.view), 1))
    blind = search.grow(count, min(depth, _BLIND_DEPTH), spacing, noise)
    search.gains[:] = 0.0
    # The first two show which axes are worth trying.
    guided = search.grow(min(2, count), depth, spacing)
    return guided + search.grow(count - len(guided), depth, spacing) + blind


def _extent(X: Floats2, latest: Floats2, kinds: tuple[str, ...]) -> tuple[Floats1, Floats1]:
    """Any value is beyond an empty column. None is beyond a category, a time or a counter."""
    low, high = ranges(X)
    empty = np.isnan(X).all(axis=0)
    low[empty], high[empty] = np.inf, -np.inf
    rises, falls = (latest[1:] > latest[:-1]).sum(axis=0), (latest[1:] < latest[:-1]).sum(axis=0)
    counter = np.maximum(rises, falls) > _SORTED * (rises + falls + 1)
    endless = counter | np.isin(kinds, ("category", "time"))
    low[endless], high[endless] = -np.inf, np.inf
    return low, high
