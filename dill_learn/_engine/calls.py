"""A call from end to end, inside its transaction: what is journalled, kept, saved and said."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from dill_learn._core.records import changed
from dill_learn._core.units import size_text
from dill_learn._core.warn import warn
from dill_learn._engine import arithmetic, learner
from dill_learn._engine.journal import (
    Call,
    content_of,
    journal_of,
    mark_of,
    parts_of,
    unfinished,
)
from dill_learn._engine.model import Model
from dill_learn._engine.progress import Progress, Watcher
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey
from dill_learn._engine.transaction import Transaction


class Saver(Protocol):
    """The checkpoint of a call that has one.

    settings : a digest of each setting that shapes the model.
    current : whether it holds the draft as it is.
    due : whether it is time to save, in the middle of the call.
    """

    location: str
    settings: dict[str, str]
    current: bool

    @property
    def due(self) -> bool: ...

    def recognised(self, call: Call) -> Call | None:
        """The earlier call that this one repeats, or None. It may replace the draft."""

    def save(self, model: Model) -> None: ...


@dataclass
class Job:
    """One call of `fit`, `partial_fit` or `unlearn`, whose rows have been surveyed."""

    transaction: Transaction
    source: Source
    found: Survey
    settings: learner.Settings
    saver: Saver | None = None
    watchers: Sequence[Watcher] = ()

    def learn(self) -> None:
        """Learn the rows, or those that a stopped call has left, and commit."""
        known = self._recognised(unlearns=False)
        start = known.done if known else 0
        if self.watchers:
            self._progress = Progress(self.transaction.model, self.found.n_rows, start)
        if not self.found.n_rows or (known and not known.stopped):
            return self._nothing_new()
        model, self._saved = self._ready(known), 0
        self._journal, self._before, self._known = journal_of(model), mark_of(model), known
        self._origin, coarsened = model.head.n_rows - start, model.head.coarsened
        try:
            self._tell()
            self._rounds(start)
            if model.head.coarsened and model.head.coarsened != coarsened:
                warn(
                    "The model was coarsened to stay within max_memory "
                    f"({size_text(self.settings.max_memory)}): {model.head.coarsened[-1]}. "
                    "It goes on learning; more memory keeps more detail."
                )
        except BaseException as error:
            self._stop(error)
            raise
        self._note(stopped=False)
        self._end()

    def unlearn(self) -> None:
        """Take the rows out, all or none, and commit."""
        known = self._recognised(unlearns=True)
        if known or not self.found.n_rows:
            return self._nothing_new()
        model = self._ready(None)
        call, journal = self._call(mark_of(model), unlearns=True), journal_of(model)
        try:
            arithmetic.subtract(self.transaction, self.source, self.found, self.settings)
        finally:
            self._rest()
        if self.saver:
            call = replace(call, done=call.n_rows)
            journal = replace(journal, content=call.after[0], calls=journal.calls.plus(call))
            model.journal = replace(journal, ahead=0, live=True, replayed=(), unsaved=False)
        else:
            model.journal = replace(journal, unlearned=len(journal.calls), unsaved=False)
        self._end()

    def _call(self, before: tuple[int, int], unlearns: bool = False) -> Call:
        receipts, settings = self.found.receipts, self.saver.settings if self.saver else {}
        return Call(before, content_of(receipts), parts_of(receipts), settings, 0, unlearns)

    def _recognised(self, unlearns: bool) -> Call | None:
        model = self.transaction.model
        calls = journal_of(model).calls
        if not (self.found.n_rows and (self.saver or calls.stopped)):
            return None
        call = self._call(mark_of(model), unlearns)
        if self.saver:
            return self.saver.recognised(call)
        if (stopped := unfinished(model)) and call.repeats(stopped):
            return stopped
        if earlier := [i for i in calls.like(call) if i in calls.stopped]:
            raise ValueError(
                f"A call with these rows stopped after learning {calls[earlier[-1]].done:,} of "
                "them. It cannot go on, since the model has changed or the rows come in other "
                "parts. Nothing was learned: pass only the rows that came after those."
            )
        return None

    def _ready(self, resumed: Call | None) -> Model:
        """The draft, with its cells where the rows are learned."""
        model = self.transaction.model
        self.transaction.move_to(self.source.home_for(model.store))
        if not resumed and (stopped := unfinished(model)) and stopped.done < stopped.n_rows:
            model.head = replace(model.head, planner=model.head.planner.interrupted())
        return model

    def _rounds(self, start: int) -> None:
        transaction, found, settings = self.transaction, self.found, self.settings
        try:
            if not self._known:
                learner.settle_plan(transaction, found, settings)
            for done in learner.rounds(transaction, self.source, found, start, settings):
                if self.saver and done < found.n_rows and self.saver.due:
                    self._save_part()
                self._tell("learning", done)
            learner.finish(transaction, found, settings)
        finally:
            self._rest()

    def _rest(self) -> None:
        self.source.close()
        self.transaction.model.store = self.transaction.model.store.rest()

    @property
    def _done(self) -> int:
        return self.transaction.model.head.n_rows - self._origin

    def _note(self, stopped: bool) -> None:
        """Bring the draft's journal up to date."""
        model, journal, known = self.transaction.model, self._journal, self._known
        if not (self.saver or known or stopped):
            content = (journal.content + content_of(self.found.receipts)) % 2**64
            model.journal = changed(journal, content=content, unsaved=False)
            return
        call = self._call(known.before if known else self._before)
        settings = call.settings or (known.settings if known else {})
        call = replace(call, settings=settings, done=self._done, stopped=stopped)
        calls = journal.calls.but_last() if known else journal.calls
        model.journal = replace(
            journal,
            content=call.after[0],
            calls=calls.plus(call) if stopped or settings else calls,
            saves=journal_of(model).saves,
            unsaved=False,
        )
        if self.saver:
            model.journal = replace(model.journal, ahead=0, live=True, replayed=())

    def _save_part(self) -> None:
        assert self.saver
        self._note(stopped=True)
        self.saver.save(self.transaction.model)
        self._saved = self._done

    def _keeps_rounds(self, error: BaseException) -> bool:
        """Whether the call is long, and was interrupted or lost a file between two rounds.

        A short call is one that the planner has every row of. It is quick to make again, and
        half of it would leave the planner with a wrong idea of the cells.
        """
        long = self.saver or self._known or len(self.found.picked) < self.found.n_rows
        lost = isinstance(error, OSError) and self.settings.streaming
        stopped = lost or not isinstance(error, Exception)
        return bool(long and stopped and self._done and not self.transaction.torn)

    def _stop(self, error: BaseException) -> None:
        """Commit whole rounds, or leave the call to be rolled back. The error says which."""
        transaction, saver, n_rows = self.transaction, self.saver, self.found.n_rows
        if self._keeps_rounds(error):
            self._note(stopped=True)
            transaction.commit()
            again = "goes on from there" if self.settings.streaming or saver else "starts afresh"
            error.add_note(
                f"The call stopped after it had learned {self._done:,} of its {n_rows:,} rows, "
                f"and the model keeps those. The same call, made again, {again}."
            )
            self._tell("stopped", self._done)
            if saver and not isinstance(error, Exception):
                saver.save(transaction.model)
            return
        if saver and self._saved:
            error.add_note(
                f"The estimator is as it was before the call. The checkpoint at {saver.location} "
                f"has learned {self._saved:,} of its {n_rows:,} rows, and the same call goes on "
                "from there."
            )
            before = transaction.before
            if before and mark_of(before) == self._before:
                abandoned = journal_of(transaction.model).saves[-1].sha256
                before.journal = replace(journal_of(before), abandoned=abandoned)
        self._tell("stopped", 0)

    def _nothing_new(self) -> None:
        self.source.close()
        self._end(save=not (self.saver and self.saver.current))

    def _end(self, save: bool = True) -> None:
        self.transaction.commit()
        self._tell("learned", self.found.n_rows)
        if not (self.saver and save):
            return
        model = self.transaction.model
        try:
            self.saver.save(model)
        except BaseException as error:
            model.journal = replace(journal_of(model), unsaved=True)
            error.add_note(
                f"The estimator has learned the whole call, of {self.found.n_rows:,} rows, but "
                "has not been saved. The same call, made again, only saves it."
            )
            raise
        if model.journal.unsaved:
            model.journal = replace(model.journal, unsaved=False)

    def _tell(self, stage: str | None = None, done: int = 0) -> None:
        for watcher in self.watchers:
            watcher(self._progress.advance(stage, done) if stage else self._progress)
