"""A call with `checkpoint=`: it saves as it learns, and knows what has been learned before."""

import copy
import logging
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dill_learn._checkpoint import CheckpointError, Trust, Writer, encode, latest, open_folder
from dill_learn._engine import learner
from dill_learn._engine.feed import Feed
from dill_learn._engine.model import Model
from dill_learn._engine.source import MemorySource, Source
from dill_learn._engine.store import LocalStore
from dill_learn._engine.survey import Survey
from dill_learn._estimators import snapshots
from dill_learn._estimators.journal import (
    Call,
    Journal,
    content_of,
    journal_of,
    mark_of,
    parts_of,
    unfinished,
)
from dill_learn._estimators.persistence import Checkpoint

_LOG = logging.getLogger("dill_learn")
_LEAST_SECONDS = 5.0
_LEARNING_PER_SAVING = 9
# The first three leave the cells alone. The others are compared by what they come to.
_NOT_COMPARED = ("class_weight", "n_jobs", "progress", "max_memory", "random_state")
_AFRESH = "To start afresh, delete the checkpoint or choose another path."


@contextmanager
def resumable(
    estimator: Any, model: Model, source: Source, options: Checkpoint
) -> Iterator["SavingCall"]:
    folder = open_folder(options.path, options.storage_options)
    with snapshots.writer_for(folder) as writer:
        yield SavingCall(estimator, model, source, options, writer)


class SavingCall:
    """`model` is the estimator's own, or the checkpoint's if that has gone on from it."""

    def __init__(
        self, estimator: Any, model: Model, source: Source, options: Checkpoint, writer: Writer
    ) -> None:
        self.model, self._estimator, self._writer = model, estimator, writer
        self._every, self._due = options.every, 0.0
        self._where = f"The checkpoint at {writer.folder.location}"
        self._seed = model.head.reader.seed
        self._metadata: dict[str, Any] | None = None  # The checkpoint's, if its model is taken.
        # This also finds what cannot be saved before any time is spent on learning.
        own_code = snapshots.own_code(estimator)
        self._current = False  # Whether the checkpoint holds `model` as it is.
        generation = latest(writer.folder)
        if generation is None:
            model.journal = replace(journal_of(model), ahead=0)
            return
        journal = journal_of(model)
        ours = next((save for save in journal.saves if save.sha256 == generation.sha256), None)
        if ours and not journal.doubtful:
            self._current = ours.rows == model.head.n_rows
        else:
            trust = Trust(options.trusted).including(own_code)
            self._join(snapshots.Snapshot(generation, trust), source, ours is not None)

    def _join(self, snapshot: snapshots.Snapshot, source: Source, ours: bool) -> None:
        """Take the checkpoint's model, if it is the estimator's own with more learned."""
        own, saved = self.model, snapshot.without_cells
        journal, calls = journal_of(own), journal_of(saved).calls
        failed = unfinished(own) if journal.doubtful else None
        mark = failed.before if failed else mark_of(own)
        starts = [i for i, call in enumerate(calls) if call.before == mark]
        if mark == mark_of(saved) and len(journal.calls) - bool(failed) == len(calls):
            if not journal.doubtful:
                return
            starts = [len(calls)]
        if ours and not starts:
            return
        if not starts or own.head.reader.classify != saved.head.reader.classify:
            raise CheckpointError(
                f"{self._where} holds another model, of {saved.head.n_rows:,} rows, which this "
                "call would replace. To add rows to that one, use load(path).partial_fit(...); "
                f"to replace it, save(path). {_AFRESH}"
            )
        mine, theirs = own.head.reader.schema, saved.head.reader.schema
        if len(mine.kinds) != len(theirs.kinds) or set(mine.names or ()) != set(theirs.names or ()):
            raise CheckpointError(
                f"{self._where} was learned from other columns: the input has changed. {_AFRESH}"
            )
        local = isinstance(source, MemorySource) and isinstance(own.store, LocalStore)
        self.model, self._metadata = snapshot.model(on_cluster=not local), snapshot.metadata
        self.model.journal = replace(self.model.journal, ahead=len(calls) - starts[0])
        self._current = True

    def learn(
        self,
        model: Model,
        source: Source,
        found: Survey,
        settings: learner.Settings,
        watchers: Sequence[learner.Watcher],
    ) -> None:
        receipts, digests = found.receipts, self._settings(settings)
        call = Call(mark_of(model), content_of(receipts), parts_of(receipts), digests)
        known = self._recognised(call, settings.streaming) if found.n_rows else call
        if self._metadata is not None:
            self._estimator.metadata_ = self._metadata | vars(self._estimator).get("metadata_", {})
        if known is not None and known.finished:
            if not self._current:
                self._save()
            return
        try:
            self._run(known or call, known is not None, source, found, settings, watchers)
        except OSError:
            if model.head.n_rows:  # A full disk must not cost what has been learned.
                self._estimator._keep(model)
            raise

    def _run(
        self,
        call: Call,
        begun: bool,
        source: Source,
        found: Survey,
        settings: learner.Settings,
        watchers: Sequence[learner.Watcher],
    ) -> None:
        """Learn a new call, or one that was `begun`, keeping the journal in step."""
        model, head, journal = self.model, self.model.head, journal_of(self.model)
        earlier = journal.calls[:-1] if begun else journal.calls
        # A stop tells the planner that rows are lost for good. Here they are only put off.
        planner = copy.copy(head.planner) if begun else None

        def note(doubtful: bool = False) -> None:
            now = replace(call, done=model.head.n_rows - call.before[1])
            calls, saves = (*earlier, now), journal_of(model).saves
            model.journal = Journal(
                now.after[0], calls, journal.unlearned, saves, doubtful=doubtful
            )

        def watch(feed: Feed, done: int) -> None:
            nonlocal planner
            planner = planner or copy.copy(model.head.planner)
            if done < feed.n_rows and time.monotonic() >= self._due:
                note()
                self._save()

        try:
            if begun:
                _LOG.info("Resuming after %d of %d rows.", call.done, call.n_rows)
                learner.resume(model, source, found, call.done, settings, [watch, *watchers])
            else:
                learner.learn(model, source, found, settings, [watch, *watchers])
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            if model.head is head and not begun:
                model.journal = journal  # Refused, and rolled back.
            elif planner is None and not interrupted:
                model.journal = replace(journal, doubtful=True)
            else:
                model.head = replace(model.head, planner=planner or model.head.planner)
                note(doubtful=not (interrupted or isinstance(model.store, LocalStore)))
                if interrupted and model.head.n_rows:
                    self._save()
            raise
        note()
        self._estimator._keep(model)
        self._save()

    def _save(self) -> None:
        started = time.monotonic()
        snapshots.write(self._writer, self._estimator, self.model)
        spent = time.monotonic() - started
        pause = max(_LEAST_SECONDS, _LEARNING_PER_SAVING * spent)
        self._due = started + spent + (pause if self._every is None else self._every)

    def _settings(self, settings: learner.Settings) -> dict[str, str]:
        values = {
            name: type(value) if hasattr(value, "get_params") else value
            for name, value in self._estimator.get_params(deep=True).items()
            if name not in _NOT_COMPARED
        }
        values |= {
            "max_memory": settings.max_memory,
            "random_state": self._seed,
            "classes": None if settings.declared is None else settings.declared.tolist(),
            "fit or partial_fit": settings.streaming,
        }
        digests = {name: encode(value).digest()[:8] for name, value in values.items()}
        calls = journal_of(self.model).calls
        # The same dict is stored once, however many calls share it.
        return calls[-1].settings if calls and calls[-1].settings == digests else digests

    def _recognised(self, call: Call, streaming: bool) -> Call | None:
        """The earlier call that this one repeats, or None if its rows are new."""
        journal = journal_of(self.model)
        calls, made = journal.calls, len(journal.calls) - journal.ahead
        if journal.ahead and not self._current:
            raise CheckpointError(
                f"{self._where} is ahead of this script, and since then the model has learned rows "
                "without checkpoint=. They may be in it twice: pass checkpoint= to every call."
            )
        for i, known in enumerate(calls if streaming else calls[:1]):
            if call.repeats(known) and (known.finished or known is unfinished(self.model)):
                if i >= made:
                    self._check_settings(call, known)
                    self.model.journal = replace(journal, ahead=len(calls) - i - 1)
                elif i < journal.unlearned:
                    raise CheckpointError(
                        f"{self._where} has learned these rows, but rows have been unlearned "
                        "since. To learn them again, leave checkpoint= out, and then save(path)."
                    )
                self._tell(known, len(calls) - i - 1)
                return known
        if expected := calls[made] if journal.ahead else unfinished(self.model):
            self._check_settings(call, expected)
            raise self._changed(call, expected)
        repeated = np.isin(call.parts[:, 0], np.concatenate([call.parts[:0, 0], *_learned(calls)]))
        if repeated.any():
            raise CheckpointError(
                f"{self._where} has already learned {repeated.sum()} of the {len(repeated)} parts "
                "of this input, so the input has changed since. Nothing was learned. "
                "Pass only the new rows."
            )
        return None

    def _tell(self, known: Call, later: int) -> None:
        if self._metadata is not None and known.after != mark_of(self.model):
            warnings.warn(
                f"{self._where} has learned these rows and more since ({later} later call(s)). "
                "The model now holds them all; calls that are made again will learn nothing.",
                stacklevel=7,
            )
        elif known.finished:
            _LOG.info("%s has learned these rows already.", self._where)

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
            if expected.finished
            else f"That call stopped after {expected.done:,} rows: run it again on the same input, "
            "or give up its other rows with load(path).partial_fit(new rows) and save(path)."
        )
        return CheckpointError(
            f"{self._where} was learned from {expected.n_rows:,} rows in {len(expected.parts)} "
            f"part(s), and the input has changed: it has {call.n_rows:,} rows in "
            f"{len(call.parts)}, of which {same} are the same. Nothing was learned. "
            f"{advice} {_AFRESH}"
        )


def _learned(calls: Sequence[Call]) -> list[np.ndarray]:
    return [call.learned for call in calls]
