"""A call from end to end, inside its transaction. `Call.learn` shows all of its steps."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from dill_learn._core.units import size_text
from dill_learn._core.warn import warn
from dill_learn._engine import arithmetic, repeats
from dill_learn._engine.checking.comparison import LEAST_ROWS, Comparison, with_outliers
from dill_learn._engine.journal import HELD, REMOVED, STOPPED, journal_of
from dill_learn._engine.learning import finishing, planning, summing, surveying
from dill_learn._engine.model import Model
from dill_learn._engine.progress import Progress, Watcher
from dill_learn._engine.reader import Reader
from dill_learn._engine.repeats import NewRows
from dill_learn._engine.settings import Settings
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey
from dill_learn._engine.transaction import Transaction

_MOST_TOLD = 5
_CHECKED_BATCHES, _CHECKED_EVERY = 40, 25_000


class Saver(Protocol):
    """The checkpoint of a call that has one."""

    location: str

    @property
    def due(self) -> bool:
        """Whether it is time to save, in the middle of the call."""

    def admit(self, new: NewRows) -> None:
        """Raise if the call would replace another model, or give up a stopped call."""

    def save(self, model: Model) -> None:
        """Save the model, unless the checkpoint holds it already."""


@dataclass
class Call:
    """One call of `fit`, `partial_fit` or `unlearn`.

    data_changes : what to do about rows that are unlike those learned.
    reading : gives the context in which a source is read for the first time.
    watch : gives those who follow the learning of so many rows.
    """

    transaction: Transaction
    source: Source
    reader: Reader
    settings: Settings
    batch_id: str | None = None
    saver: Saver | None = None
    data_changes: str = "warn"
    reading: Callable[[Source], AbstractContextManager[None]] = lambda _: nullcontext()
    watch: Callable[[int], Sequence[Watcher]] = lambda _: ()

    def learn(self) -> None:
        """Survey and check the rows, settle the plan, sum in rounds, finish, and commit."""
        transaction, settings = self.transaction, self.settings
        journal = journal_of(transaction.model)
        coarsened = transaction.model.state.coarsened
        guarded = bool(self.saver or journal.saves)
        fits = not settings.streaming
        try:
            new = repeats.to_learn(
                journal, self.source, self.batch_id, self._survey, guarded=guarded, fits=fits
            )
            found = self._begin(new)
            if found.n_rows:
                if new.done is None:
                    self._check(new)
                    planning.settle_plan(transaction, found, settings)
                self._sum(new)
                finishing.finish(transaction, found, settings)
                self._say_if_coarsened(coarsened)
            self._rest()
        except BaseException as error:
            self._stop(error)
            raise
        self._end(new, HELD)

    def unlearn(self) -> None:
        """Take the rows out, all or none, and commit."""
        model = self.transaction.model
        journal, planner = journal_of(model), model.state.planner
        try:
            new = repeats.to_unlearn(journal, planner, self.source, self.batch_id, self._survey)
            if self._begin(new).n_rows:
                arithmetic.subtract(self.transaction, new.source, new.found, self.settings)
            self._rest()
        except BaseException as error:
            self._stop(error)
            raise
        self._end(new, REMOVED)

    def __post_init__(self) -> None:
        self._new: NewRows | None = None  # Set once the rows may reach the cells.
        self._watchers: Sequence[Watcher] = ()
        self._done = self._saved = 0

    def _survey(self, source: Source, sought: np.ndarray) -> Survey:
        self.source, model = source, self.transaction.model
        with self.reading(source):
            return surveying.survey(model, self.reader, source, self.settings, sought=sought)

    def _begin(self, new: NewRows) -> Survey:
        """Bring the draft's cells to where the rows are learned."""
        model, found = self.transaction.model, new.found
        self._watchers, self._done = self.watch(found.n_rows), new.done or 0
        if self.saver:
            self.saver.admit(new)
        if not found.n_rows:
            return found
        self.transaction.move_to(new.source.home_for(model.store))
        self._new = new
        if new.done is None and journal_of(model).rows_left:
            model.state = replace(model.state, planner=model.state.planner.interrupted())
        if self._watchers:
            self._progress = Progress(model, found.n_rows, self._done)
            self._tell()
        return found

    def _check(self, new: NewRows) -> None:
        """Compare the rows with those learned, and keep a profile of them for the next call."""
        model, findings = self.transaction.model, []
        if new.found.n_rows >= LEAST_ROWS and self._check_is_due(new):
            comparison = Comparison(model, new.source, new.found, self.settings.threads)
            findings = comparison.findings()
            new.journal = replace(new.journal, profiles=comparison.profiles)
        if self.data_changes == "error":  # Otherwise planning warns, and says what became of them.
            findings = with_outliers(findings, model, new.found)
        if not findings:
            return
        said = " ".join(f"Column {one.column!r} {one.finding}." for one in findings[:_MOST_TOLD])
        if len(findings) > _MOST_TOLD:
            said += f" check lists {len(findings) - _MOST_TOLD:,} more."
        if self.data_changes == "error":
            raise ValueError(
                f"These rows differ from those learned. {said} Nothing was learned. If the "
                'change is real, learn them with data_changes="warn".'
            )
        warn(f"These rows differ from those learned. {said}")

    def _check_is_due(self, new: NewRows) -> bool:
        """A check takes as long as learning a thousand rows, so a long stream has fewer."""
        journal, n_rows = new.journal, self.transaction.model.state.n_rows
        if self.saver or journal.saves or self.data_changes == "error":
            return True
        return (
            journal.n_batches < _CHECKED_BATCHES
            or n_rows % _CHECKED_EVERY + new.found.n_rows >= _CHECKED_EVERY
        )

    def _sum(self, new: NewRows) -> None:
        """Learn the rows in rounds, and save now and then."""
        transaction = self.transaction
        found = new.found
        model = self.transaction.model
        origin = model.state.n_rows - self._done
        try:
            for done in summing.rounds(transaction, new.source, found, self._done, self.settings):
                self._done = done
                if self.saver and done < found.n_rows and self.saver.due:
                    self._record(new, STOPPED)
                    self.saver.save(model)
                    self._saved = done
                self._tell("learning", done)
        except BaseException:
            self._done = model.state.n_rows - origin  # Ctrl-C can come as a round ends.
            raise

    def _say_if_coarsened(self, before: tuple[str, ...]) -> None:
        coarsened = self.transaction.model.state.coarsened
        if coarsened and coarsened != before:
            warn(
                "The model was coarsened to stay within max_memory "
                f"({size_text(self.settings.max_memory)}): {coarsened[-1]}. "
                "It goes on learning; more memory keeps more detail."
            )

    def _record(self, new: NewRows, state: int) -> None:
        model = self.transaction.model
        journal = new.recorded(state, self._done if state == STOPPED else 0)
        if self.saver or journal.lines is not new.journal.lines:
            journal = replace(journal, saves=journal_of(model).saves)
            journal = journal.within(self.settings.max_memory)
        model.journal = journal

    def _rest(self) -> None:
        self.source.close()
        if self._new:
            self.transaction.model.store = self.transaction.model.store.rest()

    def _end(self, new: NewRows, state: int) -> None:
        model, n_rows = self.transaction.model, new.found.n_rows
        if n_rows:
            self._record(new, state)
        elif new.n_skipped:
            model.journal = replace(journal_of(model), changed=bool(journal_of(model).changed))
        self.transaction.commit()
        self._tell("learned", n_rows)
        if self.saver:
            try:
                self.saver.save(model)
            except BaseException as error:
                error.add_note(
                    f"The estimator has learned the whole call, of {n_rows:,} rows, but has not "
                    "been saved. Call save(path)."
                )
                raise

    def _stop(self, error: BaseException) -> None:
        """Commit whole rounds, or leave the call to be rolled back. The error says which."""
        self._rest()
        saver, new = self.saver, self._new
        if new is None:
            return
        if self._keeps_rounds(new, error):
            self._record(new, STOPPED)
            self.transaction.commit()
            again = "goes on from there" if self.settings.streaming or saver else "starts afresh"
            error.add_note(
                f"The call stopped after it had learned {self._done:,} of its "
                f"{new.found.n_rows:,} rows, and the model keeps those. The same call, made "
                f"again, {again}."
            )
            self._tell("stopped", self._done)
            if saver and not isinstance(error, Exception):
                saver.save(self.transaction.model)
            return
        if saver and self._saved:
            error.add_note(
                f"The estimator is as it was before the call. The checkpoint at {saver.location} "
                f"has learned {self._saved:,} of its {new.found.n_rows:,} rows, and the same call "
                "goes on from there."
            )
        self._tell("stopped", 0)

    def _keeps_rounds(self, new: NewRows, error: BaseException) -> bool:
        """Whether the call is long, and was interrupted or lost a file between two rounds.

        A short call is one that the planner has every row of. It is quick to make again, and
        half of it would leave the planner with a wrong idea of the cells.
        """
        long = self.saver or new.done is not None or len(new.found.picked) < new.found.n_rows
        lost = isinstance(error, OSError) and self.settings.streaming
        stopped = lost or not isinstance(error, Exception)
        return bool(long and stopped and self._done and not self.transaction.torn)

    def _tell(self, stage: str | None = None, done: int = 0) -> None:
        for watcher in self._watchers:
            watcher(self._progress.advance(stage, done) if stage else self._progress)
