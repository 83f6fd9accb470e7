"""Cells that fade, and the experts that read them.

A cell is [stamp, weight at each rate, each output's sum at each rate]. Its sums are as of row
`stamp`, the last that reached it: a row that came t rows earlier counts 2^(-t * rate).

A row's *region* is the finest of its cells that holds a few rows. Cells inside it are faded to its
stamp when read, so new rows nearby outweigh them. Nothing is faded to the present, so a region
that gets no rows keeps what it knows.

An *expert* is a family of lattices, read at one rate and down to one of `N_CUTS` depths.
"""

import numpy as np

from dill_learn._core.jit import (
    Floats1,
    Floats2,
    Ints2,
    OutFloats1,
    OutFloats2,
    OutFloats3,
    Rows1,
    inline,
)

N_FAMILIES = 2
N_CUTS = 3
REGION_WEIGHT = 3.5
SHRINKAGE = 0.3  # The weight of rows that a cell's parent counts for.
_GONE = 200.0  # Halvings after which a sum is dropped, long before it turns subnormal and slow.

# The columns of `lattices`, which has a row for each. The levels of the cuts follow.
FIRST, STOP, FAMILY, CUTS = range(4)


def cell_width(n_rates: int, n_outputs: int) -> int:
    return 1 + n_rates * (1 + n_outputs)


@inline
def _faded(halvings: float) -> float:
    """2^-halvings, at most 1, and 0 from `_GONE` on."""
    if halvings <= 0:
        return 1.0
    return np.exp(-0.6931471805599453 * halvings) if halvings < _GONE else 0.0


@inline
def update_cells(
    cells: OutFloats2,
    path: Rows1,
    rates: Floats1,
    time: float,
    target: Floats1,
    weight: float,
    factors: OutFloats1,
) -> None:
    """Fade each of a row's cells to `time`, and add the row.

    sum = sum * 2^(-(time - stamp) * rate) + weight * target, for each rate and output.

    cells : (cells, `cell_width`).
    path : (columns,), the row's cells.
    target : (outputs,).
    factors : (rates,), scratch.
    """
    n_rates = len(rates)
    for row in path:
        cell = cells[row]
        for r in range(n_rates):
            factors[r] = _faded((time - cell[0]) * rates[r]) if cell[1 + r] > 0 else 0.0
            cell[1 + r] = cell[1 + r] * factors[r] + weight
        for k in range(len(target)):
            at, added = 1 + n_rates * (1 + k), weight * target[k]
            for r in range(n_rates):
                value = cell[at + r] * factors[r] + added
                cell[at + r] = value if abs(value) > 1e-200 else 0.0
        cell[0] = time


@inline
def _region_stamps(cells: Floats2, path: Rows1, stamps: OutFloats1) -> None:
    """stamps[r] = the stamp of the finest cell on `path` with `REGION_WEIGHT` at rate r, or else of
    the root.
    """
    for r in range(len(stamps)):
        stamps[r] = cells[path[0], 0] if path[0] >= 0 else 0.0
    for row in path:
        if row < 0:
            break
        for r in range(len(stamps)):
            if cells[row, 1 + r] >= REGION_WEIGHT:
                stamps[r] = cells[row, 0]


@inline
def _descend(
    cell: Floats1, rates: Floats1, stamps: Floats1, shrinkage: float, estimate: OutFloats2
) -> None:
    """estimate = (faded sum + shrinkage * estimate) / (faded weight + shrinkage).

    `estimate` is (rates, outputs). The cell is faded to `stamps`, (rates,).
    """
    n_rates = len(rates)
    for r in range(n_rates):
        factor = _faded((stamps[r] - cell[0]) * rates[r])
        if factor * cell[1 + r] > 0:
            scale = 1 / (factor * cell[1 + r] + shrinkage)
            direct, inherited = factor * scale, shrinkage * scale
            for k in range(estimate.shape[1]):
                estimate[r, k] = (
                    direct * cell[1 + n_rates * (1 + k) + r] + inherited * estimate[r, k]
                )


@inline
def expert_outputs(
    cells: Floats2,
    path: Rows1,
    lattices: Ints2,
    rates: Floats1,
    stamps: OutFloats1,
    estimate: OutFloats2,
    experts: OutFloats3,
) -> None:
    """Every expert's output for one row, (families * cuts, rates, outputs).

    `path` is the row's cell at each level of each lattice, or -1.

    An expert is the mean, over its family's lattices, of `_descend` from the root to its cut.
    `stamps`, (rates,), and `estimate`, (rates, outputs), are scratch.
    """
    experts[:] = 0.0
    share = N_FAMILIES / len(lattices)
    for lattice in lattices:
        lattice_path = path[lattice[FIRST] : lattice[STOP]]
        _region_stamps(cells, lattice_path, stamps)
        estimate[:] = 0.0
        level = 0
        for cut in range(N_CUTS):
            while level <= lattice[CUTS + cut] and lattice_path[level] >= 0:
                _descend(
                    cells[lattice_path[level]], rates, stamps, SHRINKAGE if level else 0.0, estimate
                )
                level += 1
            expert = experts[lattice[FAMILY] * N_CUTS + cut]
            for r in range(len(rates)):
                for k in range(estimate.shape[1]):
                    expert[r, k] += share * estimate[r, k]
