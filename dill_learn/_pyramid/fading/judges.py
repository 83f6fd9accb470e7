"""Judges: coarse cells that remember how each expert has fared on their last rows.

A judge is [stamp, visits, their age, their weight, each expert's blame, the blend's squared
errors]. All but the stamp are sums that lose a fixed share at each visit, so a judge that gets no
rows keeps its opinion. Blame is the slope of the blend's squared error toward the expert, which
makes the shares an exponentiated-gradient mixture.
"""

import numpy as np

from dill_learn._lattice.jit import Floats1, Floats2, Ints2, OutFloats1, OutFloats2, Rows1, inline
from dill_learn._pyramid.fading.cells import JUDGED

MEMORY = 100.0  # In visits.
SHARPNESS = 30.0  # How hard shares follow blame, which is measured against the blend's own error.
LEAST_ERROR = 1e-3
TRUSTED_VISITS = 10.0

STAMP, VISITS, AGE, WEIGHT, BLAME = range(5)


def judge_width(n_experts: int, n_errors: int) -> int:
    return BLAME + n_experts + n_errors


@inline
def _bearing(judge: Floats1, parent_stamp: float) -> float:
    """How far the parent's opinion is about this cell: hardly, if the cell has been silent for
    longer than the stretch that it remembers."""
    silence = (parent_stamp - judge[STAMP]) / (judge[AGE] / judge[VISITS] + 1)
    trust = judge[VISITS] / (judge[VISITS] + TRUSTED_VISITS)
    return 1 - trust * (1 - np.exp(-silence))


@inline
def poll(judges: Floats2, path: Rows1, lattices: Ints2, verdict: OutFloats1) -> None:
    """The sum of a row's judges, each by its bearing. `path` has `JUDGED` of them per lattice."""
    verdict[:] = 0.0
    first = 0
    for lattice in lattices:
        bearing = 1.0
        for j in range(first + lattice[JUDGED] - 1, first - 1, -1):
            if path[j] < 0 or judges[path[j], VISITS] == 0:
                continue
            judge = judges[path[j]]
            for c in range(WEIGHT, len(verdict)):
                verdict[c] += bearing * judge[c]
            if j > first:
                bearing *= _bearing(judge, judges[path[j - 1], STAMP])
        first += lattice[JUDGED]


@inline
def apportion(verdict: Floats1, shares: OutFloats1) -> None:
    """Each expert's share of the output."""
    blame = verdict[BLAME : BLAME + len(shares)]
    error = verdict[BLAME + len(shares) :].sum() + LEAST_ERROR * verdict[WEIGHT]
    least, slope = blame.min(), SHARPNESS / error if error > 0 else 0.0
    for e in range(len(shares)):
        shares[e] = np.exp(max(slope * (least - blame[e]), -100.0))
    shares /= shares.sum()


@inline
def report(
    opinions: Floats2, blend: Floats1, target: Floats1, weight: float, record: OutFloats1
) -> None:
    """What one row adds to its judges. Classes have one error between them."""
    errors = record[BLAME + len(opinions) :]
    record[WEIGHT], errors[:] = weight, 0.0
    for k in range(len(target)):
        errors[min(k, len(errors) - 1)] += weight * (blend[k] - target[k]) ** 2
    for e in range(len(opinions)):
        slope = 0.0
        for k in range(len(target)):
            slope += (blend[k] - target[k]) * (opinions[e, k] - blend[k])
        record[BLAME + e] = 2 * weight * slope


@inline
def teach_judges(judges: OutFloats2, path: Rows1, time: float, record: Floats1) -> None:
    kept = 1 - 1 / MEMORY
    for row in path:
        judge = judges[row]
        judge[AGE] = kept * (judge[AGE] + judge[VISITS] * (time - judge[STAMP]))
        judge[STAMP], judge[VISITS] = time, kept * judge[VISITS] + 1
        for c in range(WEIGHT, len(record)):
            value = kept * judge[c] + record[c]
            judge[c] = value if abs(value) > 1e-200 else 0.0
