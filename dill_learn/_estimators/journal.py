"""What a model has learned, call by call, so that a call can be known again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dill_learn._engine.model import Model
from dill_learn._engine.survey import Receipt

#: Tells one state of a model from another: `Journal.content`, and the rows learned.
Mark = tuple[int, int]


def content_of(receipts: Sequence[Receipt]) -> int:
    """A fingerprint of the rows and their weights, in any order and any parts."""
    return sum(receipt.checksum for receipt in receipts) % 2**64


def parts_of(receipts: Sequence[Receipt]) -> np.ndarray:
    """The digest and the number of rows of each part that has any, (parts, 2)."""
    parts = [(int(r.digest[:16], 16), r.n_rows) for r in receipts if r.n_rows]
    return np.array(parts, np.uint64).reshape(-1, 2)


@dataclass(frozen=True)
class Call:
    """A call that was made with `checkpoint=`.

    before : the model's mark when the call began.
    settings : a digest of each setting that shapes the model.
    done : how many of its rows have been learned.
    """

    before: Mark
    content: int
    parts: np.ndarray
    settings: dict[str, str]
    done: int = 0

    @property
    def n_rows(self) -> int:
        return int(self.parts[:, 1].sum())

    @property
    def finished(self) -> bool:
        return self.done == self.n_rows

    @property
    def after(self) -> Mark:
        return (self.before[0] + self.content) % 2**64, self.before[1] + self.done

    @property
    def learned(self) -> np.ndarray:
        """The digests of the parts of which any row has been learned."""
        sizes = self.parts[:, 1]
        return self.parts[np.cumsum(sizes) - sizes < self.done, 0]

    def repeats(self, other: "Call") -> bool:
        """Whether this has the rows of `other`. To go on with a call, its parts must match too."""
        if other.finished:
            return (self.content, self.n_rows) == (other.content, other.n_rows)
        return np.array_equal(self.parts, other.parts)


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

    unlearned : how many of the first `calls` may have had rows taken back out.

    The rest holds for this process only, and is not stored.
    saves : the last save to, or load from, each place; the latest comes last.
    ahead : how many of the last `calls` came from a checkpoint, and are yet to be made again.
    doubtful : whether the last call failed in a way that may have cost cells.
    """

    content: int = 0
    calls: tuple[Call, ...] = ()
    unlearned: int = 0
    saves: tuple[Saved, ...] = field(default=(), compare=False)
    ahead: int = 0
    doubtful: bool = False

    def noting(self, saved: Saved) -> "Journal":
        others = [save for save in self.saves[-7:] if save.location != saved.location]
        return replace(self, saves=(*others, saved))


def journal_of(model: Model) -> Journal:
    return model.journal or Journal()


def mark_of(model: Model) -> Mark:
    return journal_of(model).content, model.head.n_rows


def note_unlearning(model: Model) -> None:
    journal = journal_of(model)
    model.journal = replace(journal, unlearned=len(journal.calls))


def unfinished(model: Model) -> Call | None:
    """The call that was stopped, if nothing has changed the model since."""
    calls = journal_of(model).calls
    if calls and not calls[-1].finished and calls[-1].after == mark_of(model):
        return calls[-1]
    return None
