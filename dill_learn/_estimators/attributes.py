"""What a fitted estimator says of its columns and its size."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from dill_learn._engine.planning_log import Choice
from dill_learn._estimators import parameters
from dill_learn._estimators.fitted import ModelHolder, reading


class Attributes(ModelHolder):
    """Every fitted attribute is read from the model."""

    max_memory: int | str

    @property
    def n_features_in_(self) -> int:
        return self._state.reader.schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._state.reader.schema.input_names
        if names is None:
            raise AttributeError("The model learned from columns without names.")
        return np.array(names, dtype=object)

    @property
    def target_name_(self) -> Hashable | None:
        """The column of `X` that `y` named, or None."""
        return self._state.reader.target

    @property
    def n_samples_seen_(self) -> int:
        return self._state.n_rows

    @property
    @reading
    def n_cells_(self) -> int:
        return self._fitted.size()[0]

    @property
    @reading
    def nbytes_(self) -> int:
        """All that the model holds, wherever it is: cells, plan, sample, names and journal."""
        return self._fitted.size()[1]

    @property
    @reading
    def n_parameters_(self) -> int:
        """How many numbers the cells hold."""
        model = self._fitted
        return model.plan.n_parameters(model.store.census(model.plan))

    @property
    def planning_log_(self) -> pd.DataFrame:
        """The planner's latest choices, oldest first, each with its reason and its figures."""
        choices = pd.DataFrame(list(self._state.log.choices), columns=list(Choice._fields))
        return choices.astype({"n_rows": int, "kept": bool}).rename(columns={"n_rows": "rows"})

    @reading
    def describe(self) -> dict[str, Any]:
        """The model's size, columns and plan, as plain text and numbers.

        Examples
        --------
        >>> from dill_learn import LatticeRegressor
        >>> trips = {"km": [1, 8], "mode": ["bus", "car"], "minutes": [5, 20]}
        >>> LatticeRegressor().fit(trips, "minutes").describe()["columns"]
        {'km': 'number', 'mode': 'category'}
        """
        model = self._fitted
        schema, (cells, nbytes) = model.state.reader.schema, model.size()
        return {
            "estimator": type(self).__name__,
            "rows": model.state.n_rows,
            "cells": cells,
            "nbytes": nbytes,
            "max_memory": parameters.memory_bytes(self.max_memory),
            "shards": len(model.store.loads()),
            "target": self.target_name_,
            "outputs": model.state.n_outputs,
            "columns": schema.described(),
            "plan": model.plan.describe(),
            "planning": model.state.log.summary(),
            "coarsened": list(model.state.coarsened),
        }
