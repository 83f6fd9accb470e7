"""Task graphs, built one call at a time."""

import uuid
from collections.abc import Callable
from typing import Any

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key
from distributed import Future

from dill_learn._dask.allowance import within_allowance

PREFIX = "lattice-"

Ref = TaskRef | Future


def new_token() -> str:
    return uuid.uuid4().hex


def itself(value: Any) -> Any:
    """For a task that only gives one of its arguments a key."""
    return value


def _argument(value: Any) -> Any:
    if isinstance(value, Future):
        return TaskRef(value.key)
    return List(*map(_argument, value)) if type(value) is list else value


class Graph:
    """Tasks, the workers they should run on, and the bytes of data written into them.

    What varies goes in a key's tail, since the scheduler remembers every name it has seen.
    """

    def __init__(self, token: str | None = None) -> None:
        self.token = token or new_token()
        self.tasks: dict[Key, Any] = {}
        self.pins: dict[Key, list[str]] = {}
        self.nbytes = 0

    def add(
        self,
        verb: str,
        function: Callable[..., Any],
        *arguments: Any,
        on: str | None = None,
        key: Key | None = None,
    ) -> TaskRef:
        """Call `function`. References, also within lists, are replaced by their values."""
        key = key or self._key(verb)
        self.tasks[key] = Task(key, within_allowance, function, *map(_argument, arguments))
        if on is not None:
            self.pins[key] = [on]
        return TaskRef(key)

    def put(self, verb: str, value: Any, nbytes: int) -> TaskRef:
        """A value that many tasks use. The scheduler keeps it, so it cannot be lost."""
        key = self._key(verb)
        self.tasks[key] = DataNode(key, value)
        self.nbytes += nbytes
        return TaskRef(key)

    def annotated(self) -> HighLevelGraph:
        annotations = {"workers": self.pins.get, "allow_other_workers": True}
        layer = MaterializedLayer(self.tasks, annotations=annotations)
        return HighLevelGraph({self.token: layer}, {self.token: set()})

    def _key(self, verb: str) -> Key:
        return PREFIX + verb, self.token, len(self.tasks)
