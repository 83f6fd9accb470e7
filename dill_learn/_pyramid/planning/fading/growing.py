"""Growing a forest from a sample.

Error on held-out rows says little about a stream that drifts, so nothing is tuned here: the gates
choose among depths, rates and families as rows come. One family cuts where the sample's targets
change. The other ignores them, and serves once other columns have come to matter.
"""

from dataclasses import replace

import numpy as np

from dill_learn._core.index import Index
from dill_learn._core.jit import Floats1, Floats2
from dill_learn._core.table import SumTable
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._pyramid.lattices.fading.forest import Forest
from dill_learn._pyramid.lattices.nested.base import Targets
from dill_learn._pyramid.lattices.nested.geometry import Geometry
from dill_learn._pyramid.planning.axes import fit_encoding
from dill_learn._pyramid.planning.family import Requirements
from dill_learn._pyramid.planning.holdout import Holdout, ranges
from dill_learn._pyramid.planning.search import Search

_FAMILY_SIZE = 8  # Lattices in each family. Each costs every row the same again.
_LATTICE_BYTES = 800_000  # Of budget for each pair of lattices, so that plans stay small.
_SPACING = 2.0  # Between levels, in bits.
_LARGE_SPACING = 3.0  # On large data, for fewer trips to memory.
# Of the family that ignores targets. Finer cells get too few rows to follow a change.
_BLIND_DEPTH = 14.0
_BLIND_SHARE = 1 / 8  # Of the cells that there is room for, since that family is only a reserve.
_SORTED_SHARE = 0.95  # Of its steps that go one way, in a column that counts rows or time.


def grow_forest(
    sample: Batch,
    latest: Floats2,
    context: FitContext,
    requirements: Requirements,
    cell_width: int,
) -> Forest:
    """`sample` is in random order, with its targets scaled. `latest` is rows as they came."""
    targets = Targets(sample.y, sample.weight, context.classify, context.n_outputs)
    encoding = fit_encoding(context.schema.kinds, sample.X, targets)
    view = encoding.view(sample.X, context.threads)
    search = Search(Holdout(view, targets, view, targets, context.threads), requirements, encoding)
    geometries = _grown(search, requirements, cell_width)
    encoding, renumbered = encoding.only(np.concatenate([g.axes for g in geometries]), False)
    geometries = [
        replace(g, axes=renumbered[g.axes], newcomer_level=(len(g) + 1) // 2) for g in geometries
    ]
    low, high = _extent(sample.X, latest, context.schema.kinds)
    return Forest(
        encoding,
        tuple(geometries),
        low,
        high,
        _chance(sample.X, low, high),
        requirements.expected_rows,
    )


def _grown(search: Search, requirements: Requirements, cell_width: int) -> list[Geometry]:
    count = requirements.n_lattices or max(
        1, min(_FAMILY_SIZE, requirements.budget // _LATTICE_BYTES)
    )
    cells = max(requirements.budget, 0) / SumTable.bytes_per_cell(cell_width)
    depth = float(np.log2(min(requirements.expected_rows, cells / count) + 1))
    spacing = _LARGE_SPACING if requirements.large else _SPACING
    noise = search.random.standard_normal((len(search.holdout.view), 1))
    blind = search.grow(count, min(depth, _BLIND_DEPTH), spacing, noise)
    search.gains[:] = 0.0
    # The first two show which axes are worth trying.
    guided = search.grow(min(2, count), depth, spacing)
    guided += search.grow(count - len(guided), depth, spacing)
    spare = _BLIND_SHARE * cells
    return _trimmed(search, guided, cells - spare) + _trimmed(search, blind, spare)


def _trimmed(search: Search, geometries: list[Geometry], cells: float) -> list[Geometry]:
    """Without the finest levels that would come to more than this many cells."""
    if sum(map(len, geometries)) * search.requirements.expected_rows <= cells:
        return geometries
    levels = []
    for geometry in geometries:
        for depth, keys in zip(geometry.depths, geometry.keys(search.holdout.view), strict=True):
            rows = np.bincount(Index().insert(keys))
            # By Good and Turing, the share of cells with one row is how fast new cells still come.
            levels.append((depth, len(rows) * search.growth ** np.mean(rows == 1)))
    depths, expected = np.array(sorted(levels)).T
    finest = depths[np.cumsum(expected) <= cells].max(initial=0.0)
    return [g.first(max(2, int((g.depths <= finest).sum()))) for g in geometries]


def _chance(X: Floats2, low: Floats1, high: Floats1) -> float:
    """The share of rows that lie beyond the range of all the others."""
    alone = [ends[:, ends.sum(axis=0) == 1].any(axis=1) for ends in (low == X, high == X)]
    return float(np.mean(alone[0] | alone[1]))


def _extent(X: Floats2, latest: Floats2, kinds: tuple[str, ...]) -> tuple[Floats1, Floats1]:
    """Any value is beyond an empty column. None is beyond a category, a time or a counter."""
    low, high = ranges(X)
    empty = np.isnan(X).all(axis=0)
    low[empty], high[empty] = np.inf, -np.inf
    rises = (latest[1:] > latest[:-1]).sum(axis=0)
    falls = (latest[1:] < latest[:-1]).sum(axis=0)
    counter = np.maximum(rises, falls) > _SORTED_SHARE * (rises + falls + 1)
    endless = counter | np.isin(kinds, ("category", "time"))
    low[endless], high[endless] = -np.inf, np.inf
    return low, high
