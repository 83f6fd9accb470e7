"""The batches that a model holds, so that each can be known again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dill_learn._engine.checking.profile import Profile
from dill_learn._engine.model import Model
from dill_learn._engine.survey import Receipt
from dill_learn._engine.traces import N_MARKS

# The columns of `Journal.lines`. docs/format.md describes them.
BATCH, STATE, ROWS, CHECKSUM, DIGEST, OPENING, BEFORE, WHOLE, LASTING = range(9)
# The states of a part. The model holds some of a `DOUBTFUL` part's rows, and cannot say which.
HELD, REMOVED, STOPPED, DOUBTFUL = range(4)

# Each call copies the journal, so these keep a long stream of calls quick.
_MOST_PASSING_LINES = 20_000
_MOST_MARKED_LINES = 1000
_MOST_PROFILES = 16
_SHARE_OF_MEMORY = 1 / 64


class Saved(NamedTuple):
    """Where and when (ISO 8601) a model was saved or loaded, and its rows by then.

    version : of the generation that it was saved as, or loaded from.
    latest : the version of the checkpoint's latest generation at the time, if that was known.
    """

    location: str
    time: str
    generation: int
    rows: int
    version: str | None = None
    latest: str | None = None


@dataclass(frozen=True)
class Journal:
    """A line for each part of each batch, in arrays, so that thousands cost a save next to nothing.

    content : a checksum of all the rows that finished calls have left in the model.
    marks : for the latest lines, (n, 1 + N_MARKS): the checksum, and the keys of some of the rows.
    ids : the caller's name for a batch, by its number.
    done : how many rows of the stopped batch are in the cells.
    origins : stands for the model's first rows, and those of each model that was merged into it.
    profiles : of the first batch and of the latest ones, to compare new rows with.

    The rest holds for this process only, and no checkpoint has it.
    saves : the last save to, or load from, each place; the latest comes last.
    changed : whether any call has learned or unlearned rows. None if there has been no call.
    """

    content: int = 0
    lines: np.ndarray = field(default_factory=lambda: np.zeros((0, 9), np.uint64))
    marks: np.ndarray = field(default_factory=lambda: np.zeros((0, 1 + N_MARKS), np.uint64))
    ids: dict[int, str] = field(default_factory=dict)
    done: int = 0
    origins: tuple[int, ...] = ()
    profiles: tuple[Profile, ...] = ()
    saves: tuple[Saved, ...] = ()
    changed: bool | None = None

    @property
    def nbytes(self) -> int:
        profiles = sum(profile.nbytes for profile in self.profiles)
        return self.lines.nbytes + self.marks.nbytes + 128 * len(self.ids) + profiles

    @property
    def n_batches(self) -> int:
        """With those that have been forgotten."""
        return int(self.lines[-1, BATCH]) + 1 if len(self.lines) else 0

    @property
    def rows_left(self) -> int:
        """How many rows of the stopped batch are not in the cells."""
        return int(self.lines[self.having(STOPPED), ROWS].sum()) - self.done if self.stopped else 0

    @property
    def stopped(self) -> bool:
        """Whether the last call did not end."""
        return bool(len(self.lines) and self.lines[-1, STATE] == STOPPED)

    @property
    def only_holds(self) -> bool:
        return not self.lines[:, STATE].any()

    def having(self, state: int) -> np.ndarray:
        """A mask of the lines in this state."""
        return self.lines[:, STATE] == state

    def named(self, batch_id: str | None) -> np.ndarray:
        """A mask of the lines of the batches with this ID."""
        numbers = [number for number, name in self.ids.items() if name == batch_id]
        return np.isin(self.lines[:, BATCH], np.array(numbers, np.uint64))

    def noting(self, saved: Saved) -> "Journal":
        others = [save for save in self.saves if save.location != saved.location]
        return replace(self, saves=(*others[-63:], saved))

    def plus(self, other: "Journal") -> "Journal":
        """With the batches of another journal after its own."""
        first = self.n_batches
        lines = np.concatenate([self.lines, other.lines])
        lines[len(self.lines) :, BATCH] += np.uint64(first)
        return replace(
            self,
            content=(self.content + other.content) % 2**64,
            lines=lines,
            marks=np.concatenate([self.marks, other.marks]),
            ids=self.ids | {first + number: name for number, name in other.ids.items()},
            done=other.done,
            profiles=self.profiles + other.profiles,
        )

    def without(self, dropped: np.ndarray) -> "Journal":
        """`dropped` is a mask of lines. An ID goes with the last line of its batch."""
        if not dropped.any():
            return self
        lines = self.lines[~dropped]
        gone = set(np.setdiff1d(self.lines[dropped, BATCH], lines[:, BATCH]).tolist())
        ids = {number: name for number, name in self.ids.items() if number not in gone}
        marks = self.marks[np.isin(self.marks[:, 0], lines[:, CHECKSUM])]
        return replace(self, lines=lines, marks=marks, ids=ids)

    def given_up(self) -> "Journal":
        """The journal once the stopped call will never go on."""
        if not self.stopped:
            return self
        stopped, lines = self.having(STOPPED), self.lines.copy()
        rows = lines[:, ROWS] * stopped
        unreached = stopped & (np.cumsum(rows) - rows >= self.done)
        lines[stopped, STATE] = DOUBTFUL
        content = (self.content + int(lines[-1, WHOLE]) + self.done) % 2**64
        return replace(self, content=content, lines=lines, done=0).without(unreached)

    def within(self, max_memory: int) -> "Journal":
        """Without the oldest marks and profiles, and batches that came from memory with no ID."""
        room = int(max_memory * _SHARE_OF_MEMORY) // self.lines.itemsize
        n_marked = min(_MOST_MARKED_LINES, room // self.marks.shape[1])
        profiles = self.profiles
        if profiles:  # The first usually stands for a long history, with all of its seasons.
            n_profiles = min(_MOST_PROFILES, room * self.lines.itemsize // profiles[-1].nbytes)
            profiles = (profiles[:1] + profiles[max(len(profiles) - n_profiles + 1, 1) :])[
                :n_profiles
            ]
        journal = replace(self, marks=self.marks[-n_marked:], profiles=profiles)
        most = min(_MOST_PASSING_LINES, room // self.lines.shape[1])
        passing = (self.lines[:, LASTING] == 0) & (self.lines[:, BATCH] != self.lines[-1:, BATCH])
        if np.count_nonzero(passing) <= most + most // 8:  # They go in bulk.
            return journal
        oldest_kept = self.lines[passing, BATCH][-most]
        return journal.without(passing & (self.lines[:, BATCH] < oldest_kept))


_EMPTY = Journal()


def journal_of(model: Model) -> Journal:
    return model.journal or _EMPTY


def checksum_of(receipts: Sequence[Receipt]) -> int:
    """A fingerprint of the rows and their weights, in any order and any parts."""
    return sum(receipt.checksum for receipt in receipts) % 2**64


def digest_of(receipt: Receipt) -> int:
    """A fingerprint of a part's rows in their order."""
    return int(receipt.digest[:16], 16)


def marks_of(receipts: Sequence[Receipt]) -> np.ndarray:
    """Rows for `Journal.marks`. A mark is a row that its part holds once. Zeros fill a row up."""
    marks = []
    for receipt in receipts:
        keys, counts = np.unique(receipt.trace.least, return_counts=True)
        single = keys[counts == 1][:N_MARKS].tolist()
        if single and len(single) in (N_MARKS, receipt.n_rows):
            marks.append([receipt.checksum, *single, *[0] * (N_MARKS - len(single))])
    return np.array(marks, np.uint64).reshape(-1, 1 + N_MARKS)
