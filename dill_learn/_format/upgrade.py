"""Bringing a tree of an older format to the current one, a format at a time."""

from typing import Any

from dill_learn._format import format_1, format_2
from dill_learn._format.tree import Rewriter, build

_MIGRATIONS = (format_1.migrate, format_2.migrate)


class Upgrade:
    """Turns trees of one format into objects. Those from one file share what they shared there."""

    def __init__(self, version: int) -> None:
        self._steps = [Rewriter(step) for step in (*_MIGRATIONS[version - 1 :], build)]

    def __call__(self, tree: Any) -> Any:
        for step in self._steps:
            tree = step(tree)
        return tree
