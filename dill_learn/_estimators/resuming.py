"""The checkpoint of a call: when it is saved, and when its model takes the estimator's place."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dill_learn._checkpoint import CheckpointError, Trust, Writer, encode, latest, open_folder
from dill_learn._engine.journal import BEFORE, WHOLE, journal_of
from dill_learn._engine.model import Model
from dill_learn._engine.repeats import NewRows
from dill_learn._engine.settings import Settings
from dill_learn._engine.source import Source
from dill_learn._engine.store import LocalStore
from dill_learn._engine.transaction import Transaction
from dill_learn._estimators import parameters, snapshots

_LEAST_SECONDS = 5.0
_LEARNING_PER_SAVING = 9
# These leave the cells alone, or else are compared by what they come to.
_NOT_COMPARED = ("class_weight", "n_jobs", "progress", "data_changes", "max_memory", "random_state")
_ADVICE = (
    "Nothing was learned. To add rows to it, use load(path).partial_fit(...). To start afresh, "
    "delete the checkpoint or choose another path."
)


@contextmanager
def saver_for(
    estimator: Any, transaction: Transaction, source: Source, settings: Settings, options: Any
) -> Iterator["CheckpointSaver"]:
    """`options` is a `Checkpoint`."""
    with snapshots.writer_for(open_folder(options.path, options.storage_options)) as writer:
        saver = CheckpointSaver(estimator, writer, options, settings.streaming)
        local = not source.volatile and isinstance(transaction.model.store, LocalStore)
        transaction.model = saver.caught_up(transaction.model, on_cluster=not local)
        yield saver


class CheckpointSaver:
    """A `Saver`."""

    def __init__(self, estimator: Any, writer: Writer, options: Any, streaming: bool) -> None:
        self._estimator, self._writer, self._options = estimator, writer, options
        self._streaming, self._due = streaming, 0.0
        self.location = writer.folder.location
        self._where = f"The checkpoint at {self.location}"
        self._current = False  # Whether the checkpoint holds the draft as it is.
        self._taken: snapshots.Snapshot | None = None

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def caught_up(self, model: Model, on_cluster: bool) -> Model:
        """The draft, or the checkpoint's model if that is the draft with more learned."""
        # This also finds what cannot be saved before any time is spent on learning.
        trust = Trust(self._options.trusted).including(snapshots.own_code(self._estimator))
        generation, ours = latest(self._writer.folder), journal_of(model)
        if generation is None:
            return model
        if any(save.version == generation.version for save in ours.saves):
            self._current = generation.summary.get("content") == ours.content
            return model
        snapshot = snapshots.Snapshot(generation, trust)
        theirs = journal_of(snapshot.without_cells)
        if ours.origins and (ours.content, ours.done) == (theirs.content, theirs.done):
            snapshots.refuse_overwriting(generation, self._estimator, model)
            return model
        if ours.content not in (0, theirs.content, *theirs.lines[:, BEFORE].tolist()):
            raise self._another(snapshot)
        self._require_alike(model, snapshot)
        self._current, self._taken = True, snapshot
        return snapshot.model(on_cluster, generation)

    def _require_alike(self, model: Model, snapshot: snapshots.Snapshot) -> None:
        ours, theirs = model.state.reader, snapshot.without_cells.state.reader
        if ours.classify != theirs.classify:
            raise self._another(snapshot)
        widths = {len(one.schema.first_names) or one.schema.n_features for one in (ours, theirs)}
        if len(widths) > 1 or set(ours.schema.first_names) != set(theirs.schema.first_names):
            raise CheckpointError(f"{self._where} was learned from other columns. {_ADVICE}")
        now = _settings(self._estimator, ours.seed)
        then = _settings(snapshot.saved["estimator"](**snapshot.saved["parameters"]), theirs.seed)
        changed = [name for name in now if now[name] != then.get(name, now[name])]
        if changed:
            raise CheckpointError(
                f"{self._where} was learned with other settings: {', '.join(changed)} changed. "
                f"{_ADVICE}"
            )

    def admit(self, new: NewRows) -> None:
        taken, resumes = self._taken, new.done is not None
        if new.found.n_rows and new.stopped_at is not None and not resumes:
            raise CheckpointError(
                f"{self._where} holds a call that stopped after {new.stopped_at:,} rows, and the "
                "input has changed. Nothing was learned. Run that call again on the same input, "
                "or go back to before it with load(path, generation='previous').save(path)."
            )
        if taken:
            first = journal_of(taken.without_cells).lines[:1, WHOLE].tolist()
            if not (new.n_skipped or resumes) or not (self._streaming or first == [new.whole]):
                raise self._another(taken)
            current = vars(self._estimator).get("metadata_", {})
            self._estimator.metadata_ = taken.metadata | current
        self._current = self._current and not new.found.n_rows

    def _another(self, snapshot: snapshots.Snapshot) -> CheckpointError:
        return CheckpointError(
            f"{self._where} holds another model, of {snapshot.without_cells.state.n_rows:,} rows: "
            f"another writer has saved there, or the input has changed. {_ADVICE}"
        )

    def save(self, model: Model) -> None:
        if self._current:
            return
        started, every = time.monotonic(), self._options.every
        snapshots.write(self._writer, self._estimator, model, keep=self._options.keep)
        spent = time.monotonic() - started
        pause = max(_LEAST_SECONDS, _LEARNING_PER_SAVING * spent)
        self._due = started + spent + (pause if every is None else every)


def _settings(estimator: Any, seed: int) -> dict[str, Any]:
    """A digest of each setting that shapes the model."""
    digests = {
        name: encode(type(value) if hasattr(value, "get_params") else value).digest()
        for name, value in estimator.get_params(deep=True).items()
        if name not in _NOT_COMPARED
    }
    memory = parameters.memory_bytes(estimator.max_memory)
    return digests | {"max_memory": memory, "random_state": seed}
