"""The two loops over rows: to answer, and to learn."""

import numpy as np

from dill_learn._core.index import prefetch
from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints1,
    Ints2,
    OutFloats1,
    OutFloats2,
    Rows1,
    Rows2,
    inline,
    kernel,
)
from dill_learn._pyramid.fading.cells import N_CUTS, N_FAMILIES, consult, teach_cells
from dill_learn._pyramid.fading.judges import (
    BLAME,
    WEIGHT,
    apportion,
    poll,
    report,
    teach_judges,
)


@inline
def _fetch(cells: Floats2, path: Rows1) -> None:
    width = cells.shape[1]
    for row in path:
        for column in range(0, min(width, 48), 8):
            prefetch(cells, np.int64(row) * width + column)


@inline
def _mix(opinions: Floats2, shares: Floats1, blend: OutFloats1) -> None:
    blend[:] = 0.0
    for e in range(len(shares)):
        for k in range(len(blend)):
            blend[k] += shares[e] * opinions[e, k]


@kernel
def read(
    cells: Floats2, paths: Rows2, judges: Floats2, benches: Rows2, lattices: Ints2, rates: Floats1
) -> tuple[Floats2, Floats2, Floats2]:
    """For each row: the output, each expert's share, and the recent mean squared errors.

    `paths` and `benches` are each row's cells and judges, or -1.
    """
    n, n_rates = len(paths), len(rates)
    n_outputs, n_experts = (cells.shape[1] - 1) // n_rates - 1, N_FAMILIES * N_CUTS * n_rates
    stamps, estimate = np.empty(n_rates), np.empty((n_rates, n_outputs))
    opinions = np.empty((N_FAMILIES * N_CUTS, n_rates, n_outputs))
    flat, verdict = opinions.reshape(n_experts, n_outputs), np.empty(judges.shape[1])
    blends, shares = np.empty((n, n_outputs)), np.empty((n, n_experts))
    errors = np.empty((n, len(verdict) - BLAME - n_experts))
    for i in range(n):
        _fetch(cells, paths[min(i + 1, n - 1)])
        consult(cells, paths[i], lattices, rates, stamps, estimate, opinions)
        poll(judges, benches[i], verdict)
        apportion(verdict, shares[i])
        _mix(flat, shares[i], blends[i])
        for k in range(errors.shape[1]):
            errors[i, k] = verdict[BLAME + n_experts + k] / max(verdict[WEIGHT], 1e-300)
    return blends, shares, errors


@kernel
def follow(
    cells: OutFloats2,
    paths: Rows2,
    judges: OutFloats2,
    benches: Rows2,
    lattices: Ints2,
    rates: Floats1,
    times: Ints1,
    targets: Floats2,
    weight: Floats1,
    step: int,
) -> None:
    """Learn rows in order. Those within `step` rows are all judged before any is learned."""
    n, n_rates, n_outputs = len(paths), len(rates), targets.shape[1]
    stamps, estimate = np.empty(n_rates), np.empty((n_rates, n_outputs))
    opinions = np.empty((N_FAMILIES * N_CUTS, n_rates, n_outputs))
    flat, verdict = opinions.reshape(-1, n_outputs), np.empty(judges.shape[1])
    shares, blend, first = np.empty(len(flat)), np.empty(n_outputs), 0
    for i in range(n):
        _fetch(cells, paths[min(i + 1, n - 1)])
        consult(cells, paths[i], lattices, rates, stamps, estimate, opinions)
        poll(judges, benches[i], verdict)
        apportion(verdict, shares)
        _mix(flat, shares, blend)
        report(flat, blend, targets[i], weight[i], verdict)
        teach_judges(judges, benches[i], float(times[i]), verdict)
        if i + 1 == n or times[i + 1] - times[first] >= step:
            for j in range(first, i + 1):
                _fetch(cells, paths[min(j + 1, i)])
                teach_cells(cells, paths[j], rates, float(times[j]), targets[j], weight[j], stamps)
            first = i + 1
