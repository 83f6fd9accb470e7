"""Checks of the estimators' parameters, and what they come to."""

import functools
import re
from datetime import date
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from sklearn.utils import check_random_state

from dill_learn._engine.planner import Layout, Planner
from dill_learn._pyramid.layout import Pyramid

_LEAST_MEMORY = 250_000
_LONGEST_ID = 500
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@functools.lru_cache
def _bytes_in(text: str) -> float | None:
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]?)(i?)b?\s*", text.lower())
    return float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]] if match else None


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
