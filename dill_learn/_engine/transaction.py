"""The transaction around a call: all of the call happens, or the model is as it was.

A call works on a draft, and `commit` makes that the estimator's model. Heads, journals and the
shards on a cluster are never changed, so a draft simply points to new ones. Cells in this process
and the planner's sample are changed in place, behind savepoints that keep what is overwritten.
"""

import copy
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from dill_learn._core.table import Savepoint
from dill_learn._engine.access import Access, Owner, access_to
from dill_learn._engine.model import Model
from dill_learn._engine.shard import Shard
from dill_learn._engine.store import LocalStore, Store

_PATIENCE_SECONDS = 0.1
_COPIED_BYTES_A_SECOND = 1e9


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends, so that a change in place is never half made."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals = []
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: signals.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if signals:
        handler(*signals[0])


def transact(owner: Owner, call: Callable[["Transaction"], None]) -> None:
    """Make a call in a writer's turn. Whatever it has not committed by its end is rolled back.

    This is no `with` block, since Ctrl-C can land in `__enter__` and leave a turn open for good.
    """
    access = access_to(owner)
    with access.turn:
        if access.writer is not None:
            raise RuntimeError("The model cannot be changed from within one of its own calls.")
        transaction = Transaction(access)
        try:
            transaction._begin()
            call(transaction)
            transaction._end()
        except BaseException as error:
            with uninterrupted():
                transaction._end()
                if isinstance(error, KeyboardInterrupt):
                    # It lands between any two lines, and a notebook keeps the traceback, whose
                    # variables would hold on to rows here and to tasks on a cluster.
                    traceback.clear_frames(error.__traceback__)
            raise


class Transaction:
    """One call's changes to a model.

    before : the estimator's model when the turn began, if it had one.
    model : the draft. At first it is a copy of `before`.
    torn : whether a step failed, so that the draft's cells are of no use.
    """

    model: Model

    def __init__(self, access: Access) -> None:
        self._access, self.before = access, access.published
        self._cells: dict[str, Savepoint] | None = None
        self._sample: list[Savepoint] = []
        self.torn = self._committed = False

    def _begin(self) -> None:
        self._access.writer = self
        before = self.before
        if before:
            self.model = Model(before.state, before.store, before.journal)
            self._sample = [table.savepoint() for table in before.state.planner.tables()]

    def _end(self) -> None:
        try:
            if not self._committed:
                self._roll_back()
        finally:
            self._access.writer = None

    def move_to(self, store: Store) -> None:
        """Keep the draft's cells in this store, which has the same ones as its present store."""
        published = self.before and store is self.before.store
        apart = published and not isinstance(store, LocalStore)
        self.model.store = store.snapshot() if apart else store

    def step(self, change: Callable[[], None], last: bool = False, brief: bool = False) -> None:
        """Change the draft's cells. After the `last` step, readers wait for the commit.

        Ctrl-C is held back, so that earlier rounds can be kept and no thread is left writing.
        A `brief` step has neither, and is simply rolled back.
        """
        with nullcontext() if brief else uninterrupted():
            self.torn = True
            self._take_cells()
            change()
            self.torn = False
            if not last:
                self._access.end_step()

    def commit(self) -> None:
        """Publish the draft. The turn goes on, but nothing more may be changed."""
        try:
            self._publish()
        except KeyboardInterrupt:  # Cheaper than holding it back, and as safe.
            self._publish()
            raise

    def _publish(self) -> None:
        self._access.end_changes(self.model)
        self._committed = True
        self._release()

    def _release(self) -> None:
        self._release_cells()
        for savepoint in self._sample:
            savepoint.release()
        self._sample = []

    def _release_cells(self) -> None:
        for savepoint in self._cells.values() if self._cells else ():
            savepoint.release()
        self._cells = None

    def _take_cells(self) -> None:
        store, access = self.model.store, self._access
        if self._cells is not None:
            if not access.begin_step():  # A reader has given the estimator a copy.
                self._release_cells()
        elif self.before and store is self.before.store and isinstance(store, LocalStore):
            if access.begin_changes(self._patience, self._cells_before):
                tables = store.owned().tables
                self._cells = {name: table.savepoint() for name, table in tables.items()}
            else:
                self.model.store = LocalStore(store.shard.copy())

    def _patience(self) -> float:
        """Waiting for readers is worth about as long as leaving them a copy would take."""
        return _PATIENCE_SECONDS + self.model.size()[1] / _COPIED_BYTES_A_SECOND

    def _cells_before(self) -> Store:
        assert self.before
        if self._cells is None:
            return self.before.store
        return LocalStore(Shard({name: point.table() for name, point in self._cells.items()}))

    def _roll_back(self) -> None:
        try:
            if self._cells is not None and self._access.begin_step():
                assert self.before
                self.model.store = self.before.store = LocalStore(
                    Shard({name: point.roll_back() for name, point in self._cells.items()})
                )
            for savepoint in self._sample:
                savepoint.roll_back()
        finally:
            self._access.end_changes(None)
            self._release()

    def sample_before(self) -> dict[int, object]:
        """Copies of the planner's tables as they were, by the `id` of each."""
        return {id(point.live): point.table() for point in self._sample}


@contextmanager
def whole_model(owner: Owner) -> Iterator[Model | None]:
    """The model with its training state, for saving. This takes a writer's turn.

    Within one of the estimator's own calls, as in a signal handler, it is the model before.
    """
    access = access_to(owner)
    with access.turn:
        model = access.read(lambda: access.pinned)
        tables = access.writer.sample_before() if model and access.writer else None
        if model and tables:
            planner = copy.deepcopy(model.state.planner, tables)
            model = replace(model, state=replace(model.state, planner=planner))
        yield model


def detached(owner: Owner, to_learn: bool = False) -> Model | None:
    """A model that the estimator's later calls leave alone.

    If it is `to_learn` as well, it may not even share the room that a planner appends rows to.
    """
    with whole_model(owner) as model:
        if model is None:
            return None
        planner = model.state.planner
        tables = {id(table): table.copy() for table in planner.tables()}
        if tables or to_learn:
            planner = copy.deepcopy(planner, tables)
        store = model.store.snapshot(lasting=True)
        return Model(replace(model.state, planner=planner), store, model.journal)


def snapshot(access: Access) -> Model | None:
    """A model to read, which stays whole for as long as it is held."""

    def take() -> Model | None:
        model = access.pinned
        if model is None:
            return None
        model.store = model.store.reachable()
        return Model(model.state, model.store.snapshot(), model.journal)

    return access.read(take)
