"""A pyramid that forgets: `forgetting=` as a half-life in rows, or "auto"."""

from typing import Any

from dill_learn._engine.planner import Planner
from dill_learn._pyramid.fading.atlas import MOST_LATTICES
from dill_learn._pyramid.fading.planner import FadingPlanner

__all__ = ["fading_planner"]

_AUTO = (16.0, 128.0, 1024.0, 8192.0, float("inf"))


def fading_planner(
    cell: Any,
    forgetting: float | str,
    n_lattices: int | None,
    sample_size: int,
    replan: bool,
    seed: int,
) -> Planner:
    """Check the settings, and return the planner for a new model that forgets."""
    if not (isinstance(cell, str) and cell in ("auto", "vector")):
        raise ValueError(
            f"forgetting={forgetting!r} needs cell='auto' or 'vector', not {cell!r}: "
            f"{_obstacle(cell)}."
        )
    if n_lattices is not None and 2 * n_lattices > MOST_LATTICES:
        raise ValueError(
            f"With forgetting, n_lattices may be {MOST_LATTICES // 2} at most, not {n_lattices}."
        )
    half_lives = _AUTO if forgetting == "auto" else (float(forgetting),)
    return FadingPlanner(half_lives, n_lattices, sample_size, replan, seed)


def _obstacle(cell: Any) -> str:
    if isinstance(cell, str) and cell in ("linear", "rbf"):
        return "as its sums faded, such a cell would have to be solved again for every row"
    return "only a cell of sums can give its old rows less weight"
