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
from dill_learn._pyramid.lattices.fading.cells import (
    N_CUTS,
    N_FAMILIES,
    expert_outputs,
    update_cells,
)
from dill_learn._pyramid.lattices.fading.gates import (
    GRADIENTS,
    WEIGHT,
    gate_shares,
    gate_update,
    pool_gates,
    update_gates,
)


@inline
def _fetch(cells: Floats2, path: Rows1) -> None:
    """Prefetch the start of each cell on `path`."""
    width = cells.shape[1]
    for row in path:
        for column in range(0, min(width, 48), 8):
            prefetch(cells, np.int64(row) * width + column)


@inline
def _mix(experts: Floats2, shares: Floats1, blend: OutFloats1) -> None:
    """blend = shares @ experts: (experts,) and (experts, outputs) -> (outputs,)."""
    blend[:] = 0.0
    for e in range(len(shares)):
        for k in range(len(blend)):
            blend[k] += shares[e] * experts[e, k]


@kernel
def read(
    cells: Floats2, paths: Rows2, gates: Floats2, gate_paths: Rows2, lattices: Ints2, rates: Floats1
) -> tuple[Floats2, Floats2, Floats2]:
    """For each row: the output, each expert's share, and the recent mean squared errors.

    `paths` and `gate_paths` are each row's cells and gates, or -1.

    They are (n, columns) and (n, gated columns). The results are (n, outputs), (n, experts) and
    (n, errors).
    """
    n, n_rates = len(paths), len(rates)
    n_outputs, n_experts = (cells.shape[1] - 1) // n_rates - 1, N_FAMILIES * N_CUTS * n_rates
    stamps, estimate = np.empty(n_rates), np.empty((n_rates, n_outputs))
    experts = np.empty((N_FAMILIES * N_CUTS, n_rates, n_outputs))
    flat, pooled = experts.reshape(n_experts, n_outputs), np.empty(gates.shape[1])
    blends, shares = np.empty((n, n_outputs)), np.empty((n, n_experts))
    errors = np.empty((n, len(pooled) - GRADIENTS - n_experts))
    for i in range(n):
        _fetch(cells, paths[min(i + 1, n - 1)])
        expert_outputs(cells, paths[i], lattices, rates, stamps, estimate, experts)
        pool_gates(gates, gate_paths[i], pooled)
        gate_shares(pooled, shares[i])
        _mix(flat, shares[i], blends[i])
        for k in range(errors.shape[1]):
            errors[i, k] = pooled[GRADIENTS + n_experts + k] / max(pooled[WEIGHT], 1e-300)
    return blends, shares, errors


@kernel
def follow(
    cells: OutFloats2,
    paths: Rows2,
    gates: OutFloats2,
    gate_paths: Rows2,
    lattices: Ints2,
    rates: Floats1,
    times: Ints1,
    targets: Floats2,
    weight: Floats1,
    step: int,
) -> None:
    """Learn rows in order. Those within `step` rows are all scored before any is learned.

    paths, gate_paths : (n, columns) and (n, gated columns), rows of `cells` and `gates`.
    times, weight : (n,), each row's number in the stream, and its weight.
    targets : (n, outputs), scaled or one-hot.
    """
    n, n_rates, n_outputs = len(paths), len(rates), targets.shape[1]
    stamps, estimate = np.empty(n_rates), np.empty((n_rates, n_outputs))
    experts = np.empty((N_FAMILIES * N_CUTS, n_rates, n_outputs))
    flat, pooled = experts.reshape(-1, n_outputs), np.empty(gates.shape[1])
    shares, blend, first = np.empty(len(flat)), np.empty(n_outputs), 0
    for i in range(n):
        _fetch(cells, paths[min(i + 1, n - 1)])
        expert_outputs(cells, paths[i], lattices, rates, stamps, estimate, experts)
        pool_gates(gates, gate_paths[i], pooled)
        gate_shares(pooled, shares)
        _mix(flat, shares, blend)
        gate_update(flat, blend, targets[i], weight[i], pooled)
        update_gates(gates, gate_paths[i], float(times[i]), pooled)
        if i + 1 == n or times[i + 1] - times[first] >= step:
            for j in range(first, i + 1):
                _fetch(cells, paths[min(j + 1, i)])
                update_cells(cells, paths[j], rates, float(times[j]), targets[j], weight[j], stamps)
            first = i + 1
