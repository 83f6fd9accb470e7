"""Checks of the estimators' parameters, and what they come to."""

import functools
import math
import re
from contextlib import suppress
from datetime import date, timedelta
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from dill_learn._engine.planner import Layout, Planner
from dill_learn._engine.timing import AUTO, Timing
from dill_learn._pyramid.layout import Pyramid

_LEAST_MEMORY = 250_000
_LONGEST_ID = 500
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@functools.lru_cache
def _bytes_in(text: str) -> float | None:
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]?)(i?)b?\s*", text.lower())
    if not match:
        return None
    base = 1024 if match[3] else 1000
    return float(match[1]) * base ** _UNITS[match[2]]


def memory_bytes(max_memory: Any) -> int:
    size = None
    if isinstance(max_memory, str):
        size = _bytes_in(max_memory)
    elif isinstance(max_memory, Real) and 0 <= float(max_memory) < float("inf"):
        size = float(max_memory)
    if size is None:
        raise ValueError(
            f"max_memory must be a number of bytes or text such as '64MB', not {max_memory!r}."
        )
    if size < _LEAST_MEMORY:
        raise ValueError(f"max_memory must be at least 250kB, not {max_memory!r}.")
    return int(size)


def seed_of(random_state: Any) -> int:
    return int(check_random_state(0 if random_state is None else random_state).randint(2**31))


def drops_missing(missing_target: Any) -> bool:
    if missing_target not in ("error", "drop"):
        raise ValueError(f"missing_target must be 'error' or 'drop', not {missing_target!r}.")
    return missing_target == "drop"


def on_data_changes(data_changes: Any) -> str:
    if data_changes not in ("warn", "error"):
        raise ValueError(f"data_changes must be 'warn' or 'error', not {data_changes!r}.")
    return str(data_changes)


def batch_name(batch_id: Any) -> str | None:
    """An ID as text, so that Python and the command agree on it."""
    if batch_id is None:
        return None
    name = str(batch_id) if isinstance(batch_id, str | Integral | date | UUID) else ""
    if isinstance(batch_id, bool) or not (name.strip() and len(name) <= _LONGEST_ID):
        raise ValueError(
            f"batch_id must be text of 1 to {_LONGEST_ID} characters, a whole number, a date or a "
            f"UUID, not {batch_id!r:.80}."
        )
    return name


def first_planner(layout: Any, cell: Any, forgetting: Any, seed: int) -> Planner:
    if isinstance(layout, str) and layout == "auto":
        layout = Pyramid()
    if not isinstance(layout, Layout):
        raise ValueError(f"layout must be 'auto', a Pyramid or a Grid, not {layout!r}.")
    half_life = isinstance(forgetting, Real) and 0 < float(forgetting) < float("inf")
    if isinstance(forgetting, bool) or not (half_life or forgetting in (None, "auto")):
        raise ValueError(
            f"forgetting must be None, 'auto' or a half-life in rows, not {forgetting!r}."
        )
    return layout._start(cell, forgetting, seed)


def first_timing(time: Any, window: Any, planner: Planner, cell: Any) -> Timing | None:
    """None if the model has no use for time."""
    if time is None and window is not None:
        raise ValueError("window needs a time column, and time is None.")
    if isinstance(time, bool) or not (time is None or isinstance(time, str | Integral)):
        raise ValueError(
            f"time must be 'auto', a column's name or position, or None, not {time!r}."
        )
    asked = window is not None or time not in (None, AUTO)
    if asked and not planner.follows_time:
        raise ValueError(
            "time and window need a Pyramid of 'auto', 'vector', 'linear' or 'rbf' cells, without "
            "forgetting."
        )
    if time is None or not planner.follows_time or not (asked or cell == "auto"):
        return None
    return Timing(time if isinstance(time, str) else int(time), *window_length(window))


def window_length(window: Any) -> tuple[float, bool]:
    """The length, or NaN for none; and whether it is a duration, in seconds."""
    if window is None:
        return math.nan, False
    is_number = isinstance(window, Real) and not isinstance(window, bool | np.timedelta64)
    length = float(window) if is_number else math.nan
    # pandas would take a bare number in a text for nanoseconds.
    if isinstance(window, timedelta | np.timedelta64) or re.search("[a-zA-Z:]", str(window)):
        with suppress(ValueError, TypeError):
            length = length if is_number else pd.Timedelta(window).total_seconds()
    if not 0 < length < math.inf:
        raise ValueError(
            f"window must be a duration in days or less, such as '365D', or a number above 0, not "
            f"{window!r}."
        )
    return length, not is_number


def refuse_other_timing(time: Any, window: Any, timing: Timing | None) -> None:
    """Cells learned without a window, or by another column, cannot be made to suit a new one."""
    length = timing.length if timing else math.nan
    same_time = time in (None, AUTO) or (timing is not None and timing.time == time)
    if not same_time or not np.array_equal(window_length(window)[0], length, equal_nan=True):
        raise ValueError(
            "time or window has changed since the model was fitted. Set it back, or fit again."
        )
