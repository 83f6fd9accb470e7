"""Which way a model's scores must go with each column."""

import numpy as np

from dill_learn._data.frames import listed
from dill_learn._engine.model import ModelState


def directions_of(state: ModelState) -> dict[int, int]:
    """1 or -1 for each constrained column of the matrix. Raises ValueError if none can be kept.

    Users mean the later of two labels in sorted order, and scores that which came later.
    """
    schema, classes, sign = state.reader.schema, state.classes, 1
    if not schema.monotonic:
        return {}
    for j in state.timing.columns(schema) if state.timing else ():
        if schema.input_of(j) in dict(schema.monotonic):
            raise ValueError(
                f"monotonic_cst names the column {schema.labels[j]!r}, which is the time column. "
                "Later times get the latest level, whichever way it went. Pass time=None."
            )
    if classes is not None:
        if len(classes) > 2:
            raise ValueError(
                f"monotonic_cst is for regression and two classes, and there would be "
                f"{len(classes)}: {listed(np.sort(classes.labels).tolist())}."
            )
        sign = -1 if classes.order[0] else 1
    return {schema.starts[at]: sign * direction for at, direction in schema.monotonic}
