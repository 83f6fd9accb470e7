"""Numbers that Dask has turned into text.

`from_pandas` writes every column of Python objects as text, unless "dataframe.convert-string" is
off. Decimals, times of day and booleans with gaps would then be categories here and numbers in
pandas. The frame that Dask was given still shows what they were.
"""

from contextlib import suppress
from typing import Any

import pandas as pd

from dill_learn._dask.internals import pandas_behind
from dill_learn._data.columns import NUMBER, describe, plain


def prototype_of(frame: Any) -> pd.DataFrame:
    """The frame's columns, with a value in each one of text that was made from numbers."""
    meta = frame._meta
    examples: dict[Any, Any] = {}
    given, assigned = pandas_behind(frame)
    if not isinstance(given, pd.DataFrame) or not (
        given.columns.is_unique and meta.columns.is_unique
    ):
        return meta
    for name in given.columns[given.dtypes == "object"]:
        if name in meta and name not in assigned:
            values = given[name].dropna()
            with suppress(ValueError):  # What cannot be read is named when the rows are.
                objects = len(values) and not isinstance(values.iloc[0], str)
                if objects and describe(plain(values))[0] == NUMBER:
                    examples[name] = values.iloc[0]
    table = meta.reset_index(drop=True).reindex([0]) if examples else meta
    for name, value in examples.items():
        table[name] = pd.Series([value], dtype=object)
    return table
