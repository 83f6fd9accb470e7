"""The question behind `contributions`: which output it explains, and what its columns are."""

from typing import Any

import numpy as np
import pandas as pd

from dill_learn._data.frames import listed
from dill_learn._engine.explanation import BASE
from dill_learn._engine.outputs import ResultSpec
from dill_learn._engine.requests import Contributions


def contributions_spec(prediction: ResultSpec, n_outputs: int, output: Any) -> ResultSpec:
    """`prediction` is the question that `predict` asks."""
    plan, reader = prediction.plan, prediction.reader
    if not plan.answers(Contributions):
        raise NotImplementedError(
            "This model has no contributions. They follow a row from coarse cells to fine ones, "
            "and a Grid has one level, estimators as cells cannot be looked into, and a model that "
            "forgets mixes cells of several ages. Use a Pyramid with 'auto', 'vector', 'linear' or "
            "'rbf' cells and forgetting=None, or sklearn.inspection.permutation_importance."
        )
    preference = np.zeros(n_outputs)
    if prediction.labels is None or prediction.order is None:
        preference[_target(output, reader.schema.outputs or (), n_outputs)] = 1.0
    elif output is None and n_outputs != 2:
        preference[prediction.order] = prediction.class_weight
    else:
        preference[prediction.order[_class(output, prediction.labels.tolist())]] = 1.0
    request = Contributions(tuple(preference.tolist()))
    return ResultSpec(plan, reader, request, "contributions", columns=(*reader.schema.labels, BASE))


def contributions_frame(values: Any, X: Any, spec: ResultSpec) -> Any:
    """The answer to that question about `X`, as a frame that is lazy if the answer is."""
    names = list(spec.columns or ())
    if isinstance(values, np.ndarray):
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, names, copy=False)
    return values.to_dask_dataframe(columns=names) if hasattr(values, "chunks") else values


def _class(output: Any, labels: list[Any]) -> int:
    if output is not None and output not in labels:
        raise ValueError(f"output must be one of the classes, {listed(labels)}, not {output!r}.")
    return 1 if output is None else labels.index(output)


def _target(output: Any, names: tuple[str, ...], n_targets: int) -> int:
    if output in names:
        return names.index(output)
    if output in range(n_targets) or (output is None and n_targets == 1):
        return int(output or 0)
    raise ValueError(
        f"output must say which target to explain, one of {listed(names or range(n_targets))}, "
        f"not {output!r}."
    )
