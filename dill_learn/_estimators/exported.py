"""An export as an estimator, so that the command predicts and scores with both in one way."""

from typing import Any, cast

import numpy as np

from dill_learn._engine.classes import Classes
from dill_learn._engine.model import Model, ModelState
from dill_learn._engine.store import LocalStore
from dill_learn._estimators.classifier import LatticeClassifier
from dill_learn._estimators.regressor import LatticeRegressor
from dill_learn._export import file


def estimator_of(path: str) -> LatticeClassifier | LatticeRegressor:
    """It has no planner and no sums, so it must be asked for nothing but predictions."""
    export, classes = file.read(file.mapped(path), path), None
    estimator: LatticeClassifier | LatticeRegressor = LatticeRegressor(loss=export.reader.loss)
    if export.labels is not None:
        classes = Classes(export.labels[np.argsort(cast(Any, export.order))])
        weights = zip(export.labels, cast(Any, export.class_weight), strict=True)
        estimator = LatticeClassifier(class_weight=dict(weights))
    n, plan = export.n_outputs, cast(Any, export)
    estimator.schema_changes = "error" if export.reader.strict else "warn"
    state = ModelState(
        export.reader,
        cast(Any, None),
        plan,
        classes,
        n,
        export.flat,
        np.ones(n),
        threshold=export.threshold,
    )
    estimator._keep(Model(state, LocalStore()))
    estimator.metadata_["command"] = export.command or {}
    return estimator
