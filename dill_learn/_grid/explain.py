"""Why a grid gave an answer: the points near a row, and where they stand in the user's units."""

from itertools import pairwise

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1, Keys1
from dill_learn._data.columns import TIME
from dill_learn._engine.explanation import Among, CellRange, Share, by_row, rounded
from dill_learn._engine.requests import Outline, Request
from dill_learn._grid import blending
from dill_learn._grid.rules import Rules
from dill_learn._grid.space import Space
from dill_learn.cells._adaptor import Adaptor

Opened = tuple[Ints1, Floats1, Floats1, Floats2, Floats1]  # As from `GridPlan._opened`.


def inspect(
    rules: Rules, space: Space, X: Floats2, keys: Keys1, opened: Opened, request: Request
) -> np.ndarray:
    starts, similarity, support, outputs, _ = opened
    if isinstance(request, Outline):
        if request.lattice > 0 or request.level > 0:
            raise ValueError("A Grid has one lattice and one level, both numbered 0.")
        return _outline(starts, similarity, np.where(support > 0, keys, 0))
    # Blending also gives the untrained cells the output that they stand in with.
    blended = blending.blend(*opened, rules.fallback == "mean")
    positions = space._positions(space.features.encode(X))
    points = rules.neighborhood._find(positions, rules.spacing).points
    kind = type(rules.cell.estimator if isinstance(rules.cell, Adaptor) else rules.cell).__name__
    explanations = []
    for i, (first, stop) in enumerate(pairwise(starts.tolist())):
        boxes = {p: _box(rules, space, X[i], positions[i], points[p]) for p in range(first, stop)}
        shares = [Share(0, 0, kind, support[p], similarity[p], outputs[p], boxes[p]) for p in boxes]
        reached = similarity[first:stop].sum() > 0
        explanations.append(shares if reached else [Share(0, 0, "fallback", 0, 1, blended[i], ())])
    return by_row(explanations)


def _outline(starts: Ints1, similarity: Floats1, keys: Keys1) -> Keys1:
    """The key of each row's most similar point."""
    counts = np.diff(starts)
    order = np.lexsort((-similarity, np.arange(len(counts)).repeat(counts)))
    nearest = np.zeros(len(counts), np.uint64)
    nearest[counts > 0] = keys[order[starts[:-1][counts > 0]]]
    return nearest


def _box(
    rules: Rules, space: Space, row: Floats1, position: Floats1, point: Ints1
) -> tuple[CellRange | Among, ...]:
    """The places that are nearer to this point than to any other, and the row's categories."""
    spacing = rules.spacing
    if space.transformer is not None:
        return tuple(
            _span(f"(projection {k + 1})", "number", p * spacing, spacing)._replace(at=position[k])
            for k, p in enumerate(point.tolist())
        )
    features = space.features
    axes = space.columns[~np.isin(space.columns, features.wide)]
    spans = [
        _span(
            j,
            "date" if features.kinds[j] == TIME else "number",
            features.origin[j] + p * spacing * features.unit[j],
            spacing * features.unit[j],
        )
        for j, p in zip(axes.tolist(), point.tolist(), strict=True)
        if j not in features.categories
    ]
    categories = np.intersect1d(space.columns, features.categories).tolist()
    return (*spans, *(_only(j, row[j]) for j in categories))


def _span(column: int | str, aspect: str, centre: float, width: float) -> CellRange:
    low, high = centre - width / 2, centre + width / 2
    if aspect == "date":
        return CellRange(column, aspect, low, high)
    return CellRange(column, aspect, rounded(low, width / 200), rounded(high, width / 200))


def _only(column: int, code: float) -> Among:
    return Among(column, lambda c: np.isnan(c) if np.isnan(code) else c == code, 1, False)
