"""A model as MLflow's `pyfunc` calls it, in Python and behind `mlflow models serve`."""

from typing import Any

import numpy as np
import pandas as pd

from dill_learn._data import Schema
from dill_learn._data.columns import TIME
from dill_learn.serving import Predictor

#: What a call's `params` may hold beside `predict_method`, with the defaults.
REGRESSOR_PARAMS: dict[str, Any] = {"coverage": 0.9, "quantiles": [0.1, 0.5, 0.9]}


def is_classifier(model: Any) -> bool:
    return hasattr(model, "classes_")


def methods_of(model: Any) -> list[str]:
    if is_classifier(model):
        return ["predict", "predict_proba", "contributions"]
    return ["predict", "predict_interval", "predict_quantiles", "contributions"]


class PyfuncModel:
    """`method` is the one that answers, unless a call names another as its `predict_method`."""

    def __init__(self, model: Any, method: str) -> None:
        self.model, self.method = model, method
        holder = model._export if isinstance(model, Predictor) else model._state
        self.schema: Schema = holder.reader.schema

    def get_raw_model(self) -> Any:
        return self.model

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> Any:
        params = {"predict_method": self.method, **REGRESSOR_PARAMS, **(params or {})}
        method, rows = params["predict_method"], self._as_sent(data)
        if method not in methods_of(self.model):
            raise ValueError(
                f"predict_method must be one of {methods_of(self.model)}, not {method!r}."
            )
        if method == "predict_interval":
            return self.model.predict_interval(rows, params["coverage"])
        if method == "predict_quantiles":
            return self.model.predict_quantiles(rows, params["quantiles"])
        return getattr(self.model, method)(rows)

    def _as_sent(self, data: Any) -> Any:
        """Undo what MLflow does to a request's JSON."""
        if isinstance(data, dict):
            return {name: _unwrapped(values) for name, values in data.items()}
        if isinstance(data, list) and all(isinstance(row, dict) for row in data):
            return [{name: _unwrapped(value) for name, value in row.items()} for row in data]
        if isinstance(data, pd.DataFrame) and len(data) == 1:
            # It takes columns that are all lists of text for one row of lists.
            row, kinds = data.iloc[0], self.schema.described()
            if all(isinstance(value, list) for value in row) and TIME in map(kinds.get, row.index):
                return row.to_dict()
        return data


def _unwrapped(value: Any) -> Any:
    """Without a signature, MLflow makes an array of each value, even of a single one."""
    if not isinstance(value, np.ndarray):
        return value
    if value.ndim == 0:
        return value.item()
    return [_unwrapped(item) for item in value] if value.dtype == object else value
