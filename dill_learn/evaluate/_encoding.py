"""Tables as plain numbers, for learners that take nothing else."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

_MAX_CATEGORIES = 32


def encoded(train: Any, test: Any) -> tuple[Any, Any]:
    """Both tables, with numbers and times standardised, gaps at the mean, and text one-hot.

    Everything is fitted on `train`. A sparse matrix is only scaled, and stays sparse.
    """
    if sparse.issparse(train):
        encoder = MaxAbsScaler()
    else:
        frame = pd.concat([pd.DataFrame(train), pd.DataFrame(test)], ignore_index=True)
        frame = pd.DataFrame({j: _simple(frame.iloc[:, j]) for j in range(frame.shape[1])})
        train, test = frame.iloc[: len(train)], frame.iloc[len(train) :]
        numeric = (frame.dtypes == np.float64).to_numpy()
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        text = OneHotEncoder(
            max_categories=_MAX_CATEGORIES,
            handle_unknown="infrequent_if_exist",
            sparse_output=False,
        )
        encoder = make_column_transformer((numbers, numeric), (text, ~numeric))
    return encoder.fit_transform(train), encoder.transform(test)


def _simple(column: pd.Series) -> pd.Series:
    """The column as floats or as text."""
    column = column.convert_dtypes() if column.dtype == object else column
    if column.dtype.kind in "mM":
        return (column - column.min()).dt.total_seconds().astype(float)
    if column.dtype.kind in "biuf":
        return column.astype(float).replace([np.inf, -np.inf], np.nan)
    return column.astype(object).where(column.notna(), "").map(str).astype(object)
