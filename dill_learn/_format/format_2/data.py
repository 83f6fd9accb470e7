"""The migrations of the kinds in `kinds/data.py`."""

from dill_learn._format.tree import Migration

MIGRATIONS: dict[str, Migration] = {}
