"""What a model has learned, call by call, so that a call can be known again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dill_learn._engine.model import Model
from dill_learn._engine.survey import Receipt

#: Tells one state of a model from another: `Journal.content`, and the rows learned.
Mark = tuple[int, int]

# The columns of `Calls.lines`.
_BEFORE, _ROWS_BEFORE, _CONTENT, _ROWS, _DONE, _PARTS, _SETTINGS, _UNLEARNS, _STOPPED = range(9)


def content_of(receipts: Sequence[Receipt]) -> int:
    """A fingerprint of the rows and their weights, in any order and any parts."""
    return sum(receipt.checksum for receipt in receipts) % 2**64


def parts_of(receipts: Sequence[Receipt]) -> np.ndarray:
    """The digest and the number of rows of each part that has any, (parts, 2)."""
    parts = [(int(r.digest[:16], 16), r.n_rows) for r in receipts if r.n_rows]
    return np.array(parts, np.uint64).reshape(-1, 2)


@dataclass(frozen=True)
class Call:
    """A call that was made with `checkpoint=`, or that stopped part of the way.

    before : the model's mark when the call began.
    settings : a digest of each setting that shapes the model; empty without a checkpoint.
    done : how many of its rows are in the cells.
    unlearns : whether it takes its rows out.
    stopped : whether work remains. Some does, after the last round too.
    """

    before: Mark
    content: int
    parts: np.ndarray
    settings: dict[str, str]
    done: int = 0
    unlearns: bool = False
    stopped: bool = False

    @property
    def n_rows(self) -> int:
        return int(self.parts[:, 1].sum())

    @property
    def after(self) -> Mark:
        sign = -1 if self.unlearns else 1
        return (self.before[0] + sign * self.content) % 2**64, self.before[1] + sign * self.done

    def repeats(self, other: "Call") -> bool:
        """Whether this has the rows of `other`. To go on with a call, its parts must match too."""
        if self.unlearns != other.unlearns:
            return False
        if other.stopped:
            return np.array_equal(self.parts, other.parts)
        return (self.content, self.n_rows) == (other.content, other.n_rows)


@dataclass(frozen=True)
class Calls:
    """A sequence of `Call`s, as arrays, so that thousands cost a save next to nothing.

    lines : (calls, 9), uint64. A line has the mark before (two numbers), the content, the rows,
        the rows done, the number of parts, a position in `settings`, `unlearns` and `stopped`.
    parts : (parts, 2), uint64: those of every call, one after another.
    settings : each distinct dict of settings.
    """

    lines: np.ndarray = field(default_factory=lambda: np.zeros((0, 9), np.uint64))
    parts: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.uint64))
    settings: tuple[dict[str, str], ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def nbytes(self) -> int:
        return self.lines.nbytes + self.parts.nbytes

    def __getitem__(self, position: int) -> Call:
        line, start = self.lines[position].tolist(), int(self.lines[:position, _PARTS].sum())
        return Call(
            (line[_BEFORE], line[_ROWS_BEFORE]),
            line[_CONTENT],
            self.parts[start : start + line[_PARTS]],
            self.settings[line[_SETTINGS]],
            line[_DONE],
            bool(line[_UNLEARNS]),
            bool(line[_STOPPED]),
        )

    @cached_property
    def stopped(self) -> list[int]:
        """The positions of the calls that did not end."""
        return np.flatnonzero(self.lines[:, _STOPPED]).tolist()

    def plus(self, call: Call) -> "Calls":
        settings = self.settings + (() if call.settings in self.settings else (call.settings,))
        line = [*call.before, call.content, call.n_rows, call.done, len(call.parts)]
        line += [settings.index(call.settings), call.unlearns, call.stopped]
        lines = np.concatenate([self.lines, np.array([line], np.uint64)])
        return Calls(lines, np.concatenate([self.parts, call.parts]), settings)

    def but_last(self) -> "Calls":
        n_parts = len(self.parts) - int(self.lines[-1, _PARTS])
        return Calls(self.lines[:-1], self.parts[:n_parts], self.settings)

    def like(self, call: Call) -> list[int]:
        """The positions of the calls that do the same with the same rows."""
        return self._where({_CONTENT: call.content, _ROWS: call.n_rows, _UNLEARNS: call.unlearns})

    def begun_at(self, mark: Mark) -> list[int]:
        return self._where({_BEFORE: mark[0], _ROWS_BEFORE: mark[1]})

    def _where(self, wanted: dict[int, int]) -> list[int]:
        equal = [self.lines[:, column] == np.uint64(value) for column, value in wanted.items()]
        return np.flatnonzero(np.logical_and.reduce(equal)).tolist()

    def have_learned(self, parts: np.ndarray) -> np.ndarray:
        """For each of these parts, whether any of its rows were learned and not taken out."""
        owner = np.repeat(np.arange(len(self)), self.lines[:, _PARTS].astype(np.intp))
        sizes, rows = self.parts[:, 1], self.lines[:, _ROWS]
        reached = np.cumsum(sizes) - sizes < (np.cumsum(rows) - rows + self.lines[:, _DONE])[owner]
        out = self.lines[owner, _UNLEARNS] != 0
        learned, unlearned = self.parts[reached & ~out, 0], self.parts[out, 0]
        return np.isin(parts[:, 0], learned) & ~np.isin(parts[:, 0], unlearned)


class Saved(NamedTuple):
    """Where and when (ISO 8601) a model was saved, and how many rows it had learned by then."""

    location: str
    time: str
    generation: int
    rows: int
    sha256: str


@dataclass(frozen=True)
class Journal:
    """`content` sums up the rows of every call, with or without a checkpoint.

    unlearned : how many of the first `calls` came before an `unlearn` that is not among them.

    The rest holds for this process only, and no checkpoint has it.
    saves : the last save to, or load from, each place; the latest comes last.
    ahead : how many of the last `calls` came from a checkpoint, and are yet to be made again.
    live : whether this process has added to `calls`. From then on, equal rows are new rows.
    replayed : until then, the position of each of `calls` that it has made again.
    unsaved : whether the last call ended in an error from its last save, and so may come again.
    abandoned : the SHA-256 of a generation that holds part of a call that was rolled back.
    """

    content: int = 0
    calls: Calls = field(default_factory=Calls)
    unlearned: int = 0
    saves: tuple[Saved, ...] = ()
    ahead: int = 0
    live: bool = False
    replayed: tuple[int, ...] = ()
    unsaved: bool = False
    abandoned: str | None = None

    def noting(self, saved: Saved) -> "Journal":
        others = [save for save in self.saves[-7:] if save.location != saved.location]
        return replace(self, saves=(*others, saved))

    @property
    def replaying(self) -> bool:
        """Whether a script is being run again, and the model holds calls that are yet to come."""
        return bool(self.ahead or (self.replayed and self.replayed[-1] < len(self.calls) - 1))


_EMPTY = Journal()


def journal_of(model: Model) -> Journal:
    return model.journal or _EMPTY


def mark_of(model: Model) -> Mark:
    return journal_of(model).content, model.head.n_rows


def unfinished(model: Model) -> Call | None:
    """The call that was stopped, if nothing has changed the model since."""
    calls = journal_of(model).calls
    if len(calls) - 1 in calls.stopped and calls[-1].after == mark_of(model):
        return calls[-1]
    return None


def repeated(model: Model, call: Call) -> int | None:
    """The position of the call that this one makes again, or None if its rows are new.

    Equal rows alone do not tell, since equal events are normal. A call that failed may be tried
    again. And a process that has added nothing yet may be a script that is run again: in that
    case the journal's calls come in their order, or else each comes once.
    """
    journal = journal_of(model)
    calls, last = journal.calls, len(journal.calls) - 1
    stopped = unfinished(model)
    like = [i for i in calls.like(call) if i not in calls.stopped]
    if stopped and call.repeats(stopped):
        like.append(last)
    if not like:
        return None
    if journal.ahead:
        made = len(calls) - journal.ahead
        return made if made in like else like[0]
    if not journal.live:
        if journal.replayed and journal.replayed[-1] + 1 in like:
            return journal.replayed[-1] + 1
        if set(like).isdisjoint(journal.replayed) and not (stopped and like[-1] == last):
            return like[0]
    return last if like[-1] == last and (stopped or journal.unsaved) else None
