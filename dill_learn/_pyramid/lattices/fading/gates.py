"""The gates of a mixture of experts: coarse cells that track each expert's recent error.

A gate is [stamp, visits, their age, their weight, each expert's gradient, the mixture's squared
errors]. All but the stamp are sums that lose a fixed share at each visit, so a gate that gets no
rows stays as it is. A gradient is the slope of the mixture's squared error toward the expert,
which makes the shares an exponentiated-gradient mixture.
"""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, OutFloats1, OutFloats2, Rows1, inline

MEMORY = 100.0  # In visits.
SHARPNESS = 30.0  # How hard shares follow gradients, in units of the mixture's own error.
LEAST_ERROR = 1e-3
TRUSTED_VISITS = 10.0

STAMP, VISITS, AGE, WEIGHT, GRADIENTS = range(5)


def gate_width(n_experts: int, n_errors: int) -> int:
    return GRADIENTS + n_experts + n_errors


@inline
def _absence(gate: Floats1, time: float) -> float:
    """How sure it is, from 0 to 1, that rows had stopped coming to this gate by `time`: it has
    had several, and then none for longer than the stretch that it remembers.

    (1 - exp(-visits / TRUSTED_VISITS)) (1 - exp(-time since its stamp / (mean age + 1))).
    """
    silence = max(time - gate[STAMP], 0.0) / (gate[AGE] / gate[VISITS] + 1)
    return (1 - np.exp(-gate[VISITS] / TRUSTED_VISITS)) * (1 - np.exp(-silence))


@inline
def pool_gates(gates: Floats2, gate_path: Rows1, pooled: OutFloats1) -> None:
    """The sum of a row's gates, which begin with a root.

    If rows have stopped coming to one, the others have since been hearing about other places, and
    count for that much less.

    gates : (gates, `gate_width`).
    gate_path : the row's gates, or -1.
    pooled : (`gate_width`,), overwritten.
    """
    pooled[:] = 0.0
    stalest, surest = -1, -1.0
    for row in gate_path:
        if row >= 0 and gates[row, VISITS] > 0:
            absence = _absence(gates[row], gates[gate_path[0], STAMP])
            if absence > surest:
                stalest, surest = row, absence
    for row in gate_path:
        if row >= 0 and gates[row, VISITS] > 0:
            relevance = 1 - _absence(gates[stalest], gates[row, STAMP])
            for c in range(WEIGHT, len(pooled)):
                pooled[c] += relevance * gates[row, c]


@inline
def gate_shares(pooled: Floats1, shares: OutFloats1) -> None:
    """Each expert's share of the output.

    shares = softmax(-SHARPNESS * gradients / the mixture's error), (experts,).
    """
    gradients = pooled[GRADIENTS : GRADIENTS + len(shares)]
    error = pooled[GRADIENTS + len(shares) :].sum() + LEAST_ERROR * pooled[WEIGHT]
    least, slope = gradients.min(), SHARPNESS / error if error > 0 else 0.0
    for e in range(len(shares)):
        shares[e] = np.exp(max(slope * (least - gradients[e]), -100.0))
    shares /= shares.sum()


@inline
def gate_update(
    experts: Floats2, blend: Floats1, target: Floats1, weight: float, record: OutFloats1
) -> None:
    """What one row adds to its gates. Classes have one error between them.

    gradient[e] = 2 w (blend - target) · (experts[e] - blend), and error = w (blend - target)².

    experts : (experts, outputs).
    record : (`gate_width`,), overwritten from `WEIGHT` on.
    """
    errors = record[GRADIENTS + len(experts) :]
    record[WEIGHT], errors[:] = weight, 0.0
    for k in range(len(target)):
        errors[min(k, len(errors) - 1)] += weight * (blend[k] - target[k]) ** 2
    for e in range(len(experts)):
        slope = 0.0
        for k in range(len(target)):
            slope += (blend[k] - target[k]) * (experts[e, k] - blend[k])
        record[GRADIENTS + e] = 2 * weight * slope


@inline
def update_gates(gates: OutFloats2, gate_path: Rows1, time: float, record: Floats1) -> None:
    """gate = (1 - 1 / MEMORY) * gate + record, for each of a row's gates, and stamp them."""
    kept = 1 - 1 / MEMORY
    for row in gate_path:
        gate = gates[row]
        gate[AGE] = kept * (gate[AGE] + gate[VISITS] * (time - gate[STAMP]))
        gate[STAMP], gate[VISITS] = time, kept * gate[VISITS] + 1
        for c in range(WEIGHT, len(record)):
            value = kept * gate[c] + record[c]
            gate[c] = value if abs(value) > 1e-200 else 0.0
