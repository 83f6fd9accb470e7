"""The rule for repeats, as docs/checkpoints.md states it: which of a call's rows are new."""

import secrets
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dill_learn._core.errors import CheckpointError
from dill_learn._core.records import changed
from dill_learn._core.warn import warn
from dill_learn._engine import journal as log
from dill_learn._engine.journal import CHECKSUM, DOUBTFUL, HELD, REMOVED, STOPPED, Journal
from dill_learn._engine.overlap import Overlap, sought_keys
from dill_learn._engine.planner import Planner
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey
from dill_learn._engine.traces import N_MARKS, NO_KEYS

_EVENT_ROWS = 1000
_AGAIN = "To count them again, give a new batch_id."

#: Surveys a source, and looks out for these keys.
Surveying = Callable[[Source, np.ndarray], Survey]


class NewRows:
    """The rows of a call that are still to be learned or unlearned, and the journal without them.

    whole : the checksum of all the rows that were passed.
    is_event : whether those are so few that an earlier call could have had them by chance.
    stopped_at : how many rows the call before had learned, if it stopped.
    done : the same, if this call goes on with that one.
    """

    def __init__(
        self, source: Source, found: Survey, journal: Journal, batch_id: str | None
    ) -> None:
        self.source, self.found, self.journal, self.batch_id = source, found, journal, batch_id
        self.whole, self.n_skipped = log.checksum_of(found.receipts), 0
        self.stopped_at = journal.done if journal.stopped else None
        self.done: int | None = None
        short = not source.volatile and found.n_rows < _EVENT_ROWS
        self.is_event = short and len(set(found.receipts[0].trace.least.tolist())) < N_MARKS

    def recorded(self, state: int, done: int = 0) -> Journal:
        """The journal with these rows. An event without an ID leaves no line."""
        journal = self.journal
        receipts = [r for r in self.found.receipts if r.n_rows]
        checksum, event = log.checksum_of(receipts), self.is_event
        content = {HELD: checksum, REMOVED: -checksum, STOPPED: 0}[state]
        # Two models may well begin with equal events, and yet share nothing.
        origins = journal.origins or (secrets.randbits(63) if event else self.whole,)
        journal = changed(journal, changed=True, origins=origins)
        if event and state == HELD and self.batch_id is None:
            return changed(journal, content=(journal.content + content) % 2**64)
        lasting = self.source.volatile or self.batch_id is not None
        lines = []
        for receipt in receipts:
            opening = 0 if event else int(receipt.trace.opening.sum())
            part = [receipt.n_rows, receipt.checksum, log.digest_of(receipt), opening]
            lines.append([0, state, *part, journal.content, self.whole, lasting])
        ids = {} if self.batch_id is None else {0: self.batch_id}
        return journal.plus(
            Journal(content, np.array(lines, np.uint64), log.marks_of(receipts), ids, done)
        )

    def overlap(self, among: np.ndarray) -> Overlap:
        return Overlap(self.journal, among, self.source, self.found)

    def leave_out(
        self, known: Overlap | None, survey: Callable[[Source], Survey], did: str
    ) -> None:
        """Leave out the matched rows, or with None all of them, and say so."""
        n_rows = self.found.n_rows
        self.n_skipped = n_rows - (known.n_other_rows if known else 0)
        if not self.n_skipped:
            return
        if known and self.n_skipped < n_rows:
            warn(
                f"The model has {did} {self.n_skipped:,} of these {n_rows:,} rows already, "
                "and skips those."
            )
            source, self.source = self.source, known.other_rows()
            source.close()
            self.found = survey(self.source)
        else:
            rows = "these rows" if known else f"the batch {self.batch_id!r}"
            warn(f"The model has {did} {rows} already, so nothing changes. {_AGAIN}")
            self.found = replace(self.found, receipts=())


def to_learn(
    journal: Journal,
    source: Source,
    batch_id: str | None,
    survey: Surveying,
    *,
    guarded: bool,
    fits: bool,
) -> NewRows:
    """`guarded` is whether the model has a checkpoint. Without one, only an ID marks a repeat."""
    # A stream of single rows pays for nothing that it does not need.
    guarded = guarded and (fits or not source.has_fewer_rows(N_MARKS))
    plain = not guarded and journal.only_holds
    sought = NO_KEYS if plain else sought_keys(journal, ~journal.having(HELD) | guarded)
    found = survey(source, sought)
    new = NewRows(source, found, journal, batch_id)
    new.is_event = new.is_event and not fits
    if not found.n_rows or _named_before(new, HELD) or plain:
        return new
    if guarded and not new.is_event:
        _skip_held(new, lambda rest: survey(rest, sought))
    if not new.found.n_rows:
        return new
    stopped = journal.having(STOPPED)
    digests = [log.digest_of(receipt) for receipt in new.found.receipts if receipt.n_rows]
    if journal.lines[stopped, log.DIGEST].tolist() == digests:
        new.journal, new.done = new.journal.without(new.journal.having(STOPPED)), journal.done
    else:
        new.journal = new.journal.given_up()
        _refuse_doubtful(new)
    removed = new.journal.having(REMOVED)
    if removed.any():
        back = new.overlap(removed)
        # Marks prove that all the rows of a removal are back only where each row is a mark.
        few = new.journal.lines[:, log.ROWS] < N_MARKS // 2
        new.journal = new.journal.without(back.matched | (back.mixed & few))
    return new


def _skip_held(new: NewRows, survey: Callable[[Source], Survey]) -> None:
    journal = new.journal
    held = new.overlap(journal.having(HELD))
    if not held.starts:
        if new.batch_id is not None and len(set(journal.lines[held.matched, log.BATCH])) == 1:
            return
        removed = new.overlap(journal.having(REMOVED))
        checksums = (journal.lines[one.matched, CHECKSUM] for one in (held, removed))
        if not removed.starts and not np.isin(*checksums).any():  # They were unlearned in pieces.
            new.journal = journal.without(held.matched)
            return
    if held.starts and held.mixed.any() and new.batch_id is None:
        raise CheckpointError(
            f"These rows overlap with {_described(journal, held.mixed)}, but have another order or "
            "a few changes. Nothing was learned, since some would count twice. Pass only new rows, "
            f"or unlearn the old ones first. {_AGAIN}"
        )
    new.leave_out(held, survey, "learned")


def _refuse_doubtful(new: NewRows) -> None:
    doubtful = new.journal.having(DOUBTFUL)
    if new.batch_id is not None:
        doubtful &= new.journal.named(new.batch_id)
    if doubtful.any() and not new.is_event:
        overlap = new.overlap(doubtful)
        if (overlap.matched | overlap.mixed).any():
            raise CheckpointError(
                "The model holds some of these rows, and cannot tell which: a call with them "
                "stopped and was given up, or rows were unlearned before version 0.3. Nothing was "
                f"learned, since some would count twice. {_AGAIN}"
            )


def to_unlearn(
    journal: Journal, planner: Planner, source: Source, batch_id: str | None, survey: Surveying
) -> NewRows:
    sought = sought_keys(journal, ~journal.having(STOPPED))
    found = survey(source, sought)
    new = NewRows(source, found, journal, batch_id)
    new.journal = journal.given_up()
    if not found.n_rows or _named_before(new, REMOVED):
        return new
    held, removals = _held(new), new.journal.having(REMOVED)
    if not held.starts:  # These are whole batches. Only later removals can have taken from them.
        lines = new.journal.lines
        removals[: held.matched.argmax()] = False
        removals &= ~np.isin(lines[:, CHECKSUM], lines[held.matched, CHECKSUM])
    removed = new.overlap(removals)
    shared = removed.matched | removed.mixed
    if shared.any() and batch_id is None and not _still_holds(planner, new):
        if removed.starts and removed.mixed.any():
            raise CheckpointError(
                f"These rows overlap with {_described(new.journal, removed.mixed)}. Nothing was "
                f"unlearned, since those would count twice. Pass only the others. {_AGAIN}"
            )
        new.leave_out(removed, lambda rest: survey(rest, sought), "unlearned")
        held = _held(new)
    profiles = tuple(one for one in journal.profiles if one.checksum != new.whole)
    new.journal = replace(new.journal.without(held.matched), profiles=profiles)
    return new


def _held(new: NewRows) -> Overlap:
    """Of equal batches, an `unlearn` takes the one whose ID it has."""
    held = new.journal.having(HELD) | new.journal.having(DOUBTFUL)
    equal = new.journal.lines[:, log.WHOLE] == np.uint64(new.whole)
    named = held & equal & new.journal.named(new.batch_id)
    return new.overlap(named if named.any() else held)


def _still_holds(planner: Planner, new: NewRows) -> bool:
    """Whether these are equal events, of which a model that keeps all its rows has more."""
    rows = planner.every_row() if new.is_event else None
    return rows is not None and bool(np.isin(new.found.receipts[0].trace.least, rows.keys).all())


def _named_before(new: NewRows, state: int) -> bool:
    """Skip the call, if the journal has its ID."""
    journal = new.journal
    if new.batch_id is None:
        return False
    named = journal.named(new.batch_id) & journal.having(state)
    if not named.any():
        return False
    did = "learned" if state == HELD else "unlearned"
    if new.whole not in journal.lines[named, log.WHOLE].tolist():
        raise CheckpointError(
            f"The batch {new.batch_id!r} was {did} with other rows or weights. Nothing changes. "
            "Give these rows another batch_id; to correct a batch, unlearn it first."
        )
    new.leave_out(None, lambda _: new.found, did)
    return True


def _described(journal: Journal, mask: np.ndarray) -> str:
    lines = journal.lines[mask]
    did = "unlearned" if lines[0, log.STATE] == REMOVED else "learned"
    name = journal.ids.get(int(lines[0, log.BATCH]))
    where = "" if name is None else f" (in the batch {name!r})"
    return f"{int(lines[:, log.ROWS].sum()):,} that were {did} before{where}"


def joined(ours: Journal, theirs: Journal) -> Journal:
    """The journal of a merge, which is refused if both models hold some of the same rows."""
    ours, theirs = ours.given_up(), theirs.given_up()
    large = [
        one.lines[one.having(HELD) & (one.lines[:, log.ROWS] >= N_MARKS), CHECKSUM]
        for one in (ours, theirs)
    ]
    if set(ours.origins) & set(theirs.origins) or np.isin(*large).any():
        raise CheckpointError(
            "Both models hold some of the same rows: they come from one earlier model, learned "
            "the same batch, or were merged before. Nothing was merged, since those would count "
            "twice. Let each site learn only its own rows, starting from model.empty_copy()."
        )
    return replace(ours.plus(theirs), origins=ours.origins + theirs.origins, changed=True)
