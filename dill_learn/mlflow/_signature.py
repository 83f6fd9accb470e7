"""The signature that a model is logged with."""

import warnings
from typing import Any

import pandas as pd

from dill_learn.mlflow._pyfunc import REGRESSOR_PARAMS, PyfuncModel, is_classifier


def signature_for(pyfunc: PyfuncModel, given: Any, example: Any) -> Any:
    """`given` is the user's, or False for none. `example` is their input example, as saved."""
    from mlflow.models import ModelSignature

    if given is False:
        return None
    signature = _inferred(pyfunc, example) if given is None else given
    return ModelSignature(
        _keeping_zones(signature.inputs, pyfunc), signature.outputs, signature.params
    )


def _inferred(pyfunc: PyfuncModel, example: Any) -> Any:
    """MLflow passes on only those `params` that a signature lists."""
    from mlflow.exceptions import MlflowException
    from mlflow.models import infer_signature

    params = {"predict_method": pyfunc.method}
    if not is_classifier(pyfunc.model):
        params |= REGRESSOR_PARAMS
    if example is not None:
        params |= example.inference_params or {}
        rows = example.inference_data
        answer = pyfunc.predict(rows, params)
        if isinstance(rows, pd.DataFrame):
            # MLflow knows no categorical type, and describes a column of answers only as a series.
            categories = rows.select_dtypes("category").columns
            rows = rows.astype(dict.fromkeys(categories, object)).infer_objects()
            answer = pd.Series(answer) if answer.ndim == 1 else answer
        try:
            return infer_signature(rows, answer, params)
        except MlflowException as error:
            warnings.warn(f"The signature lists no columns: {error.message}", stacklevel=4)
    return infer_signature(params=params)


def _keeping_zones(inputs: Any, pyfunc: PyfuncModel) -> Any:
    """MLflow turns a `datetime` with a zone into UTC without one, which the model would take for
    its own clock. A column of any type is passed on as it came."""
    from mlflow.types.schema import AnyType, ColSpec, DataType, Schema

    schema = pyfunc.schema
    if inputs is None or inputs.is_tensor_spec() or not schema.zones:
        return inputs
    zoned = [schema.labels[j] for j, _ in schema.zones]
    columns = []
    for position, column in enumerate(inputs.inputs):
        label = position if column.name is None else column.name
        if column.type == DataType.datetime and label in zoned:
            column = ColSpec(AnyType(), column.name, column.required)
        columns.append(column)
    return Schema(columns)
