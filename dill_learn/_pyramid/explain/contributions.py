"""The reader behind `contributions`: each column's part in one output of a graph."""

import numpy as np

from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.requests import Contributions
from dill_learn._pyramid.explain.breakdown import Breakdown, chosen
from dill_learn._pyramid.explain.rules import Crediting, log_total
from dill_learn._pyramid.graph.base import Node, Rows


def of_target(output: Node, rows: Rows, request: Contributions, floor: Floats1 | None) -> Floats2:
    """With a `floor`, effects multiply, and it is the prediction's logarithm that is explained."""
    k = int(np.argmax(request.preference))
    predicted = rows[output][:, k]
    whole = Crediting(rows).breakdown(output, np.full(len(rows), k))[0].settled(predicted)
    if floor is not None:
        whole = whole.through(lambda means: np.log(means.clip(floor[k])))
        whole = whole.settled(np.log(predicted))
    return np.column_stack([whole.moves, whole.base])


def of_classes(output: Node, rows: Rows, request: Contributions) -> Floats2:
    """Classes are followed as scores, whose softmax is close to the answer. What is missing, from
    clipping and from averaging probabilities, is settled at the end."""
    shares = rows[output].clip(1e-300)
    classes, logs = (shares * request.preference).argmax(axis=1), np.log(shares)
    whole, scores = Crediting(rows).breakdown(output, classes)
    if shares.shape[1] == 2:
        log_odds = 2 * chosen(logs, classes) - logs.sum(axis=1)
        whole = Breakdown(2 * whole.base, 2 * whole.moves).settled(log_odds)
    else:
        whole = whole.settled(chosen(logs, classes) + log_total(scores))
    return np.column_stack([whole.moves, whole.base])
