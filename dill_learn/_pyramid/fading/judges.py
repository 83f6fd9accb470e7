"""Judges: coarse cells that remember how each expert has fared on their last rows.

A judge is [stamp, visits, their age, their weight, each expert's blame, the blend's squared
errors]. All but the stamp are sums that lose a fixed share at each visit, so a judge that gets no
rows keeps its opinion. Blame is the slope of the blend's squared error toward the expert, which
makes the shares an exponentiated-gradient mixture.
"""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, OutFloats1, OutFloats2, Rows1, inline

MEMORY = 100.0  # In visits.
SHARPNESS = 30.0  # How hard shares follow blame, which is measured against the blend's own error.
LEAST_ERROR = 1e-3
TRUSTED_VISITS = 10.0

STAMP, VISITS, AGE, WEIGHT, BLAME = range(5)


def judge_width(n_experts: int, n_errors: int) -> int:
    return BLAME + n_experts + n_errors


@inline
def _absence(judge: Floats1, time: float) -> float:
    """How sure it is, from 0 to 1, that rows had stopped coming to this judge by `time`: it has
    had several, and then none for longer than the stretch that it remembers."""
    silence = max(time - judge[STAMP], 0.0) / (judge[AGE] / judge[VISITS] + 1)
    return (1 - np.exp(-judge[VISITS] / TRUSTED_VISITS)) * (1 - np.exp(-silence))


@inline
def poll(judges: Floats2, bench: Rows1, verdict: OutFloats1) -> None:
    """The sum of a row's judges, which begin with a root.

    If rows have stopped coming to one, the others have since been hearing about other places, and
    count for that much less.
    """
    verdict[:] = 0.0
    witness, surest = -1, -1.0
    for row in bench:
        if row >= 0 and judges[row, VISITS] > 0:
            absence = _absence(judges[row], judges[bench[0], STAMP])
            if absence > surest:
                witness, surest = row, absence
    for row in bench:
        if row >= 0 and judges[row, VISITS] > 0:
            bearing = 1 - _absence(judges[witness], judges[row, STAMP])
            for c in range(WEIGHT, len(verdict)):
                verdict[c] += bearing * judges[row, c]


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
def teach_judges(judges: OutFloats2, bench: Rows1, time: float, record: Floats1) -> None:
    kept = 1 - 1 / MEMORY
    for row in bench:
        judge = judges[row]
        judge[AGE] = kept * (judge[AGE] + judge[VISITS] * (time - judge[STAMP]))
        judge[STAMP], judge[VISITS] = time, kept * judge[VISITS] + 1
        for c in range(WEIGHT, len(record)):
            value = kept * judge[c] + record[c]
            judge[c] = value if abs(value) > 1e-200 else 0.0
