"""Who may use an estimator's model, and when. Readers see whole models; writers take turns.

In this process a call changes cells in place, in short steps. A step waits for the readers, and
readers wait for a step. A reader that comes between two steps cannot wait for a long call to
end, so it makes the estimator a copy of the cells as they were, and the call goes on alone.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from dill_learn._engine.model import Model
from dill_learn._engine.store import Store

T = TypeVar("T")


class Owner(Protocol):
    """An estimator. It has no `_model` until it has learned."""

    _model: Model

    def _keep(self, model: Model) -> None: ...


class Access:
    """The locks of one estimator.

    turn : held by a writer, for the whole of its call.
    writer : that writer's transaction, if it has one.
    """

    def __init__(self, owner: Owner) -> None:
        self._owner = weakref.ref(owner)
        self.turn = threading.RLock()
        self.writer: Any = None
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._pins: dict[int, Model | None] = {}  # By thread.
        self._waiting = 0
        self._stepping: int | None = None  # The thread that is changing cells.
        self._restore: Callable[[], Store] | None = None

    @property
    def published(self) -> Model | None:
        """The model as the last whole call left it. Only readers and writers may use its cells."""
        return getattr(self._owner(), "_model", None)

    @property
    def pinned(self) -> Model | None:
        """The model that this thread is reading, if any."""
        return self._pins.get(threading.get_ident())

    def read(self, function: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Call a function, during which `pinned` is one whole model. This may be nested."""
        thread = threading.get_ident()
        if thread in self._pins:
            return function(*arguments, **options)
        # Ctrl-C can land inside a clean-up, or an `__exit__`, but not inside two.
        try:
            self._pin(thread)
            result = function(*arguments, **options)
            self._unpin(thread)
        except BaseException:
            self._unpin(thread)
            raise
        return result

    def _pin(self, thread: int) -> None:
        with self._lock:
            if self._stepping not in (None, thread):
                self._wait_for_step()
            model = self.published
            if model and self._restore:
                model.store, self._restore = self._restore(), None
            self._pins[thread] = model

    def _unpin(self, thread: int) -> None:
        with self._lock:
            self._pins.pop(thread, None)
            if self._stepping is not None:
                self._changed.notify_all()

    def _wait_for_step(self) -> None:
        self._waiting += 1
        try:
            self._changed.wait_for(lambda: self._stepping is None)
        finally:
            self._waiting -= 1
            self._changed.notify_all()

    def begin_changes(self, patience: Callable[[], float], restore: Callable[[], Store]) -> bool:
        """Take the published cells for a first step, unless readers outlast `patience` seconds.

        `restore` must give those cells as they are now, whatever has been done to them since.
        """
        with self._lock:
            self._block_readers()
            if self._pins and not self._changed.wait_for(lambda: not self._pins, patience()):
                self._admit_readers()
                return False
            self._restore = restore
            return True

    def begin_step(self) -> bool:
        """Take the cells for a further step. Returns whether they are still the published ones."""
        with self._lock:
            if self._restore and self._stepping is None:
                self._block_readers()
            return self._restore is not None

    def end_step(self) -> None:
        with self._lock:
            self._admit_readers()

    def end_changes(self, model: Model | None) -> None:
        """Let readers in, to `model` if one is given, and otherwise to the published one."""
        with self._lock:
            owner = self._owner()
            if model and owner is not None:
                owner._keep(model)
            self._restore = None
            self._admit_readers()

    def _block_readers(self) -> None:
        if self._waiting:  # Those who waited for the last step go first.
            self._changed.wait_for(lambda: not self._waiting)
        self._stepping = threading.get_ident()

    def _admit_readers(self) -> None:
        self._stepping = None
        if self._waiting:
            self._changed.notify_all()


# Locks cannot be attributes: an estimator is cloned, pickled and compared by those.
_ACCESSES: "weakref.WeakKeyDictionary[Owner, Access]" = weakref.WeakKeyDictionary()


def access_to(owner: Owner) -> Access:
    return _ACCESSES.get(owner) or _ACCESSES.setdefault(owner, Access(owner))
