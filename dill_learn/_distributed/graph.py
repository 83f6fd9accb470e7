"""Task graphs, built one call at a time."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key
from distributed import Future

from dill_learn._lattice.threads import blas_threads

PREFIX = "lattice-"

Ref = TaskRef | Future


def new_token() -> str:
    return uuid.uuid4().hex


class _OneBlasThread:
    """BLAS limits are per process, so the first task to start sets one and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._limit, self._tasks = threading.Lock(), ExitStack(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._tasks:
                self._limit.enter_context(blas_threads(1))
            self._tasks += 1
        try:
            yield
        finally:
            with self._lock:
                self._tasks -= 1
                if not self._tasks:
                    self._limit.close()


_one_blas_thread = _OneBlasThread()


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """A task has one of its worker's threads, and may use no more."""
    with _one_blas_thread():
        return function(*arguments)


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
        self.tasks[key] = Task(key, on_one_thread, function, *map(_argument, arguments))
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
