"""The checkpoint of a call: when it is saved, and whether it has learned the call before."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dill_learn._checkpoint import CheckpointError, Trust, Writer, encode, latest, open_folder
from dill_learn._core.warn import warn
from dill_learn._engine.journal import Call, journal_of, mark_of, repeated, unfinished
from dill_learn._engine.learner import Settings
from dill_learn._engine.model import Model
from dill_learn._engine.source import MemorySource, Source
from dill_learn._engine.store import LocalStore
from dill_learn._engine.transaction import Transaction
from dill_learn._estimators import snapshots

_LOG = logging.getLogger("dill_learn")
_LEAST_SECONDS = 5.0
_LEARNING_PER_SAVING = 9
# The first three leave the cells alone. The others are compared by what they come to.
_NOT_COMPARED = ("class_weight", "n_jobs", "progress", "max_memory", "random_state")
_AFRESH = "To start afresh, delete the checkpoint or choose another path."


@contextmanager
def saver_for(
    estimator: Any, transaction: Transaction, source: Source, settings: Settings, options: Any
) -> Iterator["CheckpointSaver"]:
    """`options` is a `Checkpoint`."""
    with snapshots.writer_for(open_folder(options.path, options.storage_options)) as writer:
        yield CheckpointSaver(estimator, transaction, source, settings, options, writer)


class CheckpointSaver:
    """A `Saver`. If the checkpoint has gone on from the draft, its model becomes the draft."""

    def __init__(
        self,
        estimator: Any,
        transaction: Transaction,
        source: Source,
        settings: Settings,
        options: Any,
        writer: Writer,
    ) -> None:
        self._estimator, self._transaction, self._writer = estimator, transaction, writer
        self._source, self._options, self._due = source, options, 0.0
        self.location, self.current = writer.folder.location, False
        self._where = f"The checkpoint at {self.location}"
        self._metadata: dict[str, Any] | None = None  # The checkpoint's, if its model is taken.
        self._abandoned: snapshots.Snapshot | None = None
        # This also finds what cannot be saved before any time is spent on learning.
        own_code, model = snapshots.own_code(estimator), transaction.model
        self.settings = self._digests(settings, model.head.reader.seed)
        self._fits = not settings.streaming
        generation, journal = latest(writer.folder), journal_of(model)
        if generation is None:
            model.journal = replace(journal, ahead=0)
        elif ours := [save for save in journal.saves if save.sha256 == generation.sha256]:
            self.current = ours[0].rows == model.head.n_rows and not journal.unsaved
        else:
            snapshot = snapshots.Snapshot(generation, Trust(options.trusted).including(own_code))
            if generation.sha256 == journal.abandoned:
                self._abandoned = snapshot
            else:
                self._join(snapshot)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, model: Model) -> None:
        started, every = time.monotonic(), self._options.every
        snapshots.write(self._writer, self._estimator, model, keep=self._options.keep)
        spent = time.monotonic() - started
        pause = max(_LEAST_SECONDS, _LEARNING_PER_SAVING * spent)
        self._due = started + spent + (pause if every is None else every)

    def _join(self, snapshot: snapshots.Snapshot) -> None:
        """Take the checkpoint's model, if it is the estimator's own with more learned."""
        own, saved = self._transaction.model, snapshot.without_cells
        calls, stopped = journal_of(saved).calls, unfinished(own)
        n_own = len(journal_of(own).calls)
        if mark_of(own) == mark_of(saved) and n_own == len(calls):
            return
        starts = calls.begun_at(stopped.before if stopped else mark_of(own))
        if not starts or own.head.reader.classify != saved.head.reader.classify:
            raise CheckpointError(
                f"{self._where} holds another model, of {saved.head.n_rows:,} rows, which this "
                "call would replace. To add rows to that one, use load(path).partial_fit(...); "
                f"to replace it, save(path). {_AFRESH}"
            )
        mine, theirs = own.head.reader.schema, saved.head.reader.schema
        widths = {len(own.kinds) - own.n_added for own in (mine, theirs)}
        if len(widths) > 1 or set(mine.first_names) != set(theirs.first_names):
            raise CheckpointError(
                f"{self._where} was learned from other columns: the input has changed. {_AFRESH}"
            )
        # After an `unlearn` a mark may come twice. The draft's own calls tell which is meant.
        start = next((i for i in starts if i >= n_own - bool(stopped)), starts[0])
        local = isinstance(self._source, MemorySource) and isinstance(own.store, LocalStore)
        model, self._metadata = snapshot.model(on_cluster=not local), snapshot.metadata
        model.journal = replace(model.journal, ahead=len(calls) - start)
        self._transaction.model, self.current = model, True

    def _digests(self, settings: Settings, seed: int) -> dict[str, str]:
        values = {
            name: type(value) if hasattr(value, "get_params") else value
            for name, value in self._estimator.get_params(deep=True).items()
            if name not in _NOT_COMPARED
        }
        values |= {
            "max_memory": settings.max_memory,
            "random_state": seed,
            "classes": None if settings.declared is None else settings.declared.tolist(),
            "fit or partial_fit": settings.streaming,
        }
        return {name: encode(value).digest()[:8] for name, value in values.items()}

    def recognised(self, call: Call) -> Call | None:
        if self._abandoned and call.repeats(journal_of(self._abandoned.without_cells).calls[-1]):
            self._join(self._abandoned)
        model = self._transaction.model
        journal = journal_of(model)
        if journal.ahead and not self.current:
            raise CheckpointError(
                f"{self._where} is ahead of this script, and since then the model has learned rows "
                "without checkpoint=. They may be in it twice: pass checkpoint= to every call."
            )
        position = repeated(model, call)
        if position is None or (self._fits and position):
            self._check_new(model, call)
            return None
        known = self._replay(model, call, position)
        if self._metadata is not None:
            self._estimator.metadata_ = self._metadata | vars(self._estimator).get("metadata_", {})
        return known

    def _replay(self, model: Model, call: Call, position: int) -> Call:
        journal = journal_of(model)
        known, later = journal.calls[position], len(journal.calls) - position - 1
        if later < journal.ahead:
            self._check_settings(call, known)
        elif position < journal.unlearned and not known.stopped:
            raise CheckpointError(
                f"{self._where} has learned these rows, but rows have been unlearned "
                "since. To learn them again, leave checkpoint= out, and then save(path)."
            )
        did = f"has {'unlearned' if call.unlearns else 'learned'} these rows"
        if known.stopped:
            _LOG.info("Resuming after %d of %d rows.", known.done, known.n_rows)
        elif self._metadata is not None and known.after != mark_of(model):
            warn(
                f"{self._where} {did} and more since ({later} later call(s)). "
                "The model now holds them all; calls that are made again will learn nothing."
            )
        elif journal.ahead or journal.unsaved or journal.replayed:
            _LOG.info("%s %s already.", self._where, did)
        else:
            undone = journal.calls.like(replace(call, unlearns=not call.unlearns))
            warn(
                f"{self._where} {did} already"
                + (", though a later call undid that" if undone and undone[-1] > position else "")
                + ". This is taken for a script that is run again, so calls that it holds change "
                "nothing. If the rows are new, leave checkpoint= out, and then save(path)."
            )
        replayed = () if journal.live else (*journal.replayed, position)
        model.journal = replace(journal, ahead=min(later, journal.ahead), replayed=replayed)
        return known

    def _check_new(self, model: Model, call: Call) -> None:
        """Refuse new rows where others are expected, and an input that has only grown."""
        journal = journal_of(model)
        calls = journal.calls
        expected = calls[len(calls) - journal.ahead] if journal.ahead else unfinished(model)
        if expected and (journal.ahead or expected.settings):
            self._check_settings(call, expected)
            raise self._changed(call, expected)
        if call.unlearns:
            return
        known, like = calls.have_learned(call.parts), calls.like(call)
        equal = (like or (journal.live and known.all())) and set(like).isdisjoint(calls.stopped)
        if known.any() and not equal:
            raise CheckpointError(
                f"{self._where} has already learned {known.sum()} of the {len(known)} parts "
                "of this input, so the input has changed since. Nothing was learned. "
                "Pass only the new rows."
            )

    def _check_settings(self, call: Call, known: Call) -> None:
        ours, theirs = call.settings, known.settings
        # A parameter that only one side has belongs to another class, or to another version.
        if changed := [name for name in ours if ours[name] != theirs.get(name, ours[name])]:
            raise CheckpointError(
                f"{self._where} was learned with other settings: {', '.join(changed)} changed. "
                f"Nothing was learned. Restore them to go on. {_AFRESH}"
            )

    def _changed(self, call: Call, expected: Call) -> CheckpointError:
        same = int(np.isin(call.parts[:, 0], expected.parts[:, 0]).sum())
        advice = (
            "To add rows to it, use load(path).partial_fit(...)."
            if not expected.stopped
            else f"That call stopped after {expected.done:,} rows: run it again on the same input, "
            "or give up its other rows with load(path).partial_fit(new rows) and save(path)."
        )
        return CheckpointError(
            f"{self._where} was learned from {expected.n_rows:,} rows in {len(expected.parts)} "
            f"part(s), and the input has changed: it has {call.n_rows:,} rows in "
            f"{len(call.parts)}, of which {same} are the same. Nothing was learned. "
            f"{advice} {_AFRESH}"
        )
