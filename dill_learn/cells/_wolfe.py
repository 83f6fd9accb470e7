"""A line search for a step that meets the strong Wolfe conditions (Nocedal and Wright)."""

import numpy as np

from dill_learn._core.jit import inline

TRIALS = 60
GROWTH = 1.5  # The first trial is this many times the last step taken.
_DECREASE, _CURVATURE = 1e-4, 0.9


@inline
def narrow(
    step: float, low: float, high: float, change: float, slope: float, first_slope: float
) -> tuple[float, float, float]:
    """The next trial and the bracket around it. A trial that is returned unchanged is accepted.

    `change` and `slope` are the loss's at `step`. The search starts with `low` 0, `high` infinite.
    """
    if not (change <= _DECREASE * step * first_slope and slope <= -_CURVATURE * first_slope):
        high = step
    elif slope < _CURVATURE * first_slope:
        low = step
    else:
        return step, low, high
    if high == np.inf:
        return 2 * step, low, high
    return (low + high) / 2 if low > 0 else high / 2, low, high
