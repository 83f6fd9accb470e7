"""Class labels, regression targets and weights."""

import datetime
import uuid
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._data.arrays import factorize
from dill_learn._data.categories import printed
from dill_learn._data.columns import NUMBER, NUMERIC, TIME, plain, stored_kind, to_floats
from dill_learn._data.doubts import look_alike
from dill_learn._data.frames import as_table, is_sparse, pop_column, raw_column, shape_of
from dill_learn._data.numbers import EXACT
from dill_learn._data.text import text_codes

MAX_CLASSES = 4096
MAX_OUTPUTS = 4096

_NUMBERS = (int, float, np.number, np.bool_)
_LABEL_DTYPES = {"integer": np.int64, "boolean": np.bool_, "floating": np.float64}
_LABEL_DTYPES |= {"mixed-integer-float": np.float64, "decimal": np.float64}


def read_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, sorted and of their own type, and each row's position among them."""
    y = _label_vector(y)
    if isinstance(y, np.ndarray) and y.dtype.kind in NUMERIC and len(y) == 1:
        classes, inverse = y.copy(), np.zeros(1, np.int64)
    else:
        classes, inverse = _factorize(y)
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        refuse_missing(int(missing_targets(y).sum()), len(y))
    _check_classes(classes)
    if len(classes) < 2:
        return classes, inverse
    try:
        order = np.argsort(classes, kind="stable")
    except TypeError:
        types = " and ".join(sorted({type(label).__name__ for label in classes}))
        raise ValueError(f"Unknown label type: y mixes {types}. Give it one type.") from None
    return classes[order], np.argsort(order)[inverse]


def _label_vector(y: Any) -> Any:
    y = _target_table(y)
    shape = shape_of(y)
    if len(shape) == 2 and shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. It is read as one "
            "label for each row.",
            DataConversionWarning,
            stacklevel=4,
        )
        y = raw_column(y, 0)
    elif len(shape) != 1:
        raise ValueError(f"y should be a 1d array of labels, got shape {shape}.")
    if isinstance(y, pa.Array | pa.ChunkedArray):
        y = _to_pandas(y)
    return y.to_numpy() if isinstance(y, pd.Series) and isinstance(y.dtype, np.dtype) else y


def _to_pandas(y: Any) -> pd.Series:
    if getattr(y.type, "extension_name", "") == "arrow.uuid":  # Versions of Arrow disagree.
        return pd.Series([text and uuid.UUID(text) for text in plain(y).to_pylist()], dtype=object)
    return y.to_pandas()


def _factorize(y: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        inverse, distinct = factorize(y)
    except TypeError:
        raise ValueError("Unknown label type: y holds lists or other containers.") from None
    if (inverse < 0).any():
        refuse_missing(int(missing_targets(y).sum()), len(y))
    classes = np.asarray(distinct)
    if isinstance(y, np.ndarray) and y.dtype.kind != "O":
        classes = classes.astype(y.dtype, copy=False)
    elif classes.dtype == object:
        classes = _typed(classes)
    return classes, inverse.astype(np.int64, copy=False)


def _typed(classes: np.ndarray) -> np.ndarray:
    """Objects in a NumPy type that holds them all exactly, if there is one."""
    dtype = _LABEL_DTYPES.get(pd.api.types.infer_dtype(classes), object)
    if dtype in (np.int64, np.float64) and EXACT <= max(map(abs, classes)) < np.inf:
        whole = [int(label) for label in classes]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
                return np.array(whole, dtype)
        return np.array(whole, object)
    return classes.astype(dtype)


def _check_classes(classes: np.ndarray) -> None:
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported as labels.")
    if classes.dtype.kind == "f" and (fractional := classes != np.floor(classes)).any():
        raise ValueError(
            f"Unknown label type: continuous. The target holds values such as "
            f"{classes[fractional][0]:g}, which are not classes. Learn it by regression."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"The target has {len(classes):,} distinct values, and the limit is {MAX_CLASSES:,} "
            "classes. If it is continuous, learn it by regression."
        )


def label_codes(classes: np.ndarray) -> np.ndarray:
    """A float for each label, the same in every batch and process: a number, or a hash."""
    classes = np.asarray(classes)
    if classes.dtype.kind in NUMERIC:
        codes = classes.astype(np.float64)
        if all(abs(code) < EXACT for code in codes.tolist()):
            return codes
    # The prefix gives the empty label a code too.
    codes = text_codes(pa.array([f":{_label_text(c)}" for c in classes], pa.large_string()))
    for i, label in enumerate(classes):
        is_number = isinstance(label, _NUMBERS) and not isinstance(label, np.timedelta64)
        if is_number and abs(float(label)) < EXACT:
            codes[i] = label
    return codes


def _label_text(label: Any) -> str:
    if isinstance(label, np.datetime64 | datetime.date):
        time = pd.Timestamp(label)
        return (time if time.tz is None else time.tz_convert("UTC")).isoformat()
    if isinstance(label, np.timedelta64 | datetime.timedelta):
        return pd.Timedelta(label).isoformat()
    return printed(label)


def require_one_type(known: np.ndarray, labels: np.ndarray) -> None:
    """Refuse labels of another type than the known ones."""
    if not (len(known) and len(labels)):
        return
    ours, theirs = family_of(known), family_of(labels)
    if ours != theirs:
        raise ValueError(
            f"The labels so far are {ours}, such as {_shown(known)}, and these are {theirs}, "
            f"such as {_shown(labels)}. Give them one type."
        )


def joined_labels(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Labels of one family, end to end, in a type that changes none of them."""
    if family_of(known) == "timestamps" and not known.dtype.kind == new.dtype.kind == "M":
        times = np.array([*known, *new], "M8[us]")
        days = type(known[0]) is datetime.date and (times == times.astype("M8[D]")).all()
        return (
            times
            if known.dtype.kind == "M"
            else times.astype("M8[D]" if days else times.dtype).astype(object)
        )
    both = np.concatenate([known, new])
    if both.dtype.kind == "f" and np.abs(both).max() >= EXACT:
        return _typed(np.array([*known.tolist(), *new.tolist()], object))
    return both


def family_of(labels: np.ndarray) -> str:
    """The type of some labels, in words. Labels of one family can be classes of one model."""
    kind, first = labels.dtype.kind, labels[0]
    if isinstance(first, datetime.date):
        return "zoned times" if getattr(first, "tzinfo", None) else "timestamps"
    if kind == "O" and type(first) is not int:
        return "text" if isinstance(first, str) else type(first).__name__
    return {"U": "text", "S": "bytes", "b": "booleans", "M": "timestamps"}.get(kind, "numbers")


def _shown(labels: np.ndarray) -> str:
    return repr(str(labels[0]) if labels.dtype.kind in "mM" else labels[:1].tolist()[0])


def label_notes(known: np.ndarray, new: list[Any]) -> list[str]:
    """What is likely wrong with labels that are not among the known ones."""
    if not new:
        return []
    notes = []
    pair = look_alike(known, new)
    if pair:
        notes.append(
            f"The labels {pair[0]!r} and {pair[1]!r} differ only in spelling, and count as "
            "different classes."
        )
    if any(isinstance(label, str) and not label.strip() for label in new):
        notes.append(
            "A label is the empty string, and counts as a class. If it marks a missing label, "
            "make it None."
        )
    return notes


def read_targets(y: Any) -> np.ndarray:
    """Regression targets as a C-contiguous float64 array, (n, outputs)."""
    targets = _as_numbers(_target_table(y), "y")
    targets = targets[:, None] if targets.ndim == 1 else targets
    if targets.ndim != 2 or targets.shape[1] == 0:
        raise ValueError(f"y should have shape (rows,) or (rows, outputs), got {targets.shape}.")
    finite = np.isfinite(targets)
    if not finite.all():
        refuse_missing(int((~finite.all(axis=1)).sum()), len(targets))
    return targets


def count_targets(y: Any) -> int:
    """The columns of a table, which may be lazy; 1 for anything else. Nothing is read."""
    shape: tuple[Any, ...] = getattr(y, "shape", ())
    return int(np.nan_to_num(shape[1], nan=1)) if len(shape) == 2 else 1


def refuse_wide_targets(count: int) -> None:
    if count > MAX_OUTPUTS:
        raise ValueError(
            f"y has {count:,} columns, and the limit is {MAX_OUTPUTS:,} outputs. Learn them in "
            "groups, or reduce them first, for example with PCA."
        )


def read_weights(w: Any, n: int) -> np.ndarray:
    """One finite, non-negative float64 weight for each of `n` rows."""
    if w is None:
        return np.ones(n)
    weights = np.full(n, float(w)) if isinstance(w, _NUMBERS) else as_table(w)
    if shape_of(weights) != (n,):
        raise ValueError(f"sample_weight has shape {shape_of(weights)}, expected {(n,)}.")
    weights = _as_numbers(weights, "sample_weight")
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        raise ValueError(
            f"sample_weight is negative, NaN or infinite in {n - valid.sum():,} of {n:,} rows."
        )
    return weights


def are_weights(classes: Any, X: Any, y: Any) -> bool:
    """Whether what was given as classes is a number for each row, and not a list of its labels."""
    if hasattr(classes, "__dask_graph__"):
        return True
    given = np.asarray(classes)
    if given.dtype.kind not in NUMERIC or given.ndim != 1:
        return False
    repeats = len(np.unique(given)) < len(given)
    if hasattr(X, "__dask_graph__") or hasattr(y, "__dask_graph__"):
        return repeats
    if isinstance(y, str | int) and not hasattr(X, "read_all"):  # A stream can be read only once.
        y = pop_column(X, y)[1]
    labels = np.asarray(y)
    if labels.shape != given.shape or (labels == given).all():
        return False
    return repeats or not set(labels.tolist()) <= set(given.tolist())


def missing_targets(y: Any) -> np.ndarray:
    """Whether each row's target, or any one of its targets, is missing or infinite."""
    y = _target_table(y)
    shape = shape_of(y)
    if len(shape) == 2:
        return np.any([missing_targets(raw_column(y, j)) for j in range(shape[1])], axis=0)
    if isinstance(y, pa.Array | pa.ChunkedArray):
        y = y.to_pandas()
    if isinstance(y.dtype, np.dtype) and y.dtype.kind in NUMERIC:
        return ~np.isfinite(np.asarray(y))
    missing = np.asarray(pd.isna(y))
    if y.dtype.kind in "fO" and not isinstance(y.dtype, pd.StringDtype):
        values = pd.Series(y).astype(object)
        missing = (values.isna() | values.isin([np.inf, -np.inf])).to_numpy()
    return missing


def _target_table(y: Any) -> Any:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = as_table(y)
    return y.toarray() if is_sparse(y) else y


def _as_numbers(values: Any, name: str) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype.kind in NUMERIC:
        return np.ascontiguousarray(values, np.float64)
    shape = shape_of(values)
    if len(shape) == 2 and shape[1]:
        return np.column_stack([_as_numbers(raw_column(values, j), name) for j in range(shape[1])])
    if len(shape) != 1:
        raise ValueError(f"{name} cannot have the shape {shape}.")
    try:
        column = plain(values)
    except ValueError as error:
        raise ValueError(f"{name} {error}.") from None
    try:
        return np.ascontiguousarray(to_floats(column, NUMBER), np.float64)
    except ValueError:
        found = "times" if stored_kind(column) == TIME else "text"
        advice = " Learn labels by classification." if name == "y" else ""
        raise ValueError(f"{name} must hold numbers, but it holds {found}.{advice}") from None


def refuse_missing(count: int, n: int) -> None:
    raise ValueError(
        f"The target is missing (NaN) or infinite in {count:,} of {n:,} rows. Remove those rows, "
        'or learn without them with missing_target="drop".'
    )
