"""What a blend is to predict of a sample: which outputs, and on what scale."""

import numpy as np

from dill_learn._core.jit import Floats1
from dill_learn._data.columns import CATEGORY
from dill_learn._engine.batch import Batch
from dill_learn._engine.planner import FitContext
from dill_learn._pyramid.lattices.keyed.part import Keyed
from dill_learn._pyramid.losses import LOG
from dill_learn._pyramid.losses.response import Response
from dill_learn._pyramid.planning.sample_split import SampleSplit, mean_and_deviation

# Fewer rows leave too few held out to stop trees by, or to weigh two predictions.
_LEAST_ROWS = 800
_LEAST_CLASS_ROWS = 5  # A class with fewer rows is left to the nested lattices.
_MOST_OUTPUTS = 128  # The blend's time and memory go as rows times outputs.
# Nothing else can read keyed cells and words, so with those it takes on more.
_MOST_KEYED_OUTPUTS = 1024


def response_of(split: SampleSplit, keyed: Keyed | None, words: bool = False) -> Response | None:
    """The target of a blend on this sample, or None if there is too little to learn of it.

    Keyed cells that are there already keep their scale. Nothing but the blend reads `words`, so
    with those it makes do with any number of rows. Nothing else keeps constraints, so with
    those there is always one.
    """
    context, learned = split.context, split.train
    if context.directions:
        return _of_all_outputs(split, keyed)
    has_keys = keyed or words or CATEGORY in context.schema.kinds
    most_outputs = _MOST_KEYED_OUTPUTS if has_keys else _MOST_OUTPUTS
    if len(learned) < (2 if words else _LEAST_ROWS):
        return None
    if context.n_outputs > most_outputs and not (keyed and context.classify):
        return None
    if context.classify:
        rows = np.bincount(learned.y[:, 0].astype(np.intp))
        commonest = np.sort(np.argsort(-rows, kind="stable")[:most_outputs])
        classes = commonest[rows[commonest] >= (1 if split.tiny else _LEAST_CLASS_ROWS)]
        known = len(classes) > 1 and np.isin(split.validation.y, classes).any()
        return Response(LOG, classes, np.zeros(1), np.ones(1)) if known else None
    return _of_all_outputs(split, keyed)


def _of_all_outputs(split: SampleSplit, keyed: Keyed | None) -> Response:
    context = split.context
    centre, scale = (keyed.centre, keyed.scale) if keyed else scaling_of(split)
    loss_name = LOG if context.classify else context.loss
    return Response(loss_name, np.arange(context.n_outputs), centre, scale)


def scaling_of(split: SampleSplit) -> tuple[Floats1, Floats1]:
    """The `centre` and `scale` of a new response."""
    return scaling_for(split.train, split.context)


def scaling_for(rows: Batch, context: FitContext) -> tuple[Floats1, Floats1]:
    """`scaling_of`, from these rows."""
    if context.classify:
        return np.zeros(1), np.ones(1)
    centre, scale = mean_and_deviation(rows)
    if context.loss != "squared":
        return 0 * centre, np.where(centre > 0, centre, 1.0)
    return centre, scale
