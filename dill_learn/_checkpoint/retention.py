"""The root's list of generations: which are kept, which have tags, and which is "previous"."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral
from typing import Any

from dill_learn._checkpoint.documents import METADATA, unseal
from dill_learn._checkpoint.folder import Folder
from dill_learn._format.errors import DamageError, parsing

KEEP = 2
_LONGEST_TAG = 100


def check_tag(tag: Any) -> None:
    fits = isinstance(tag, str) and 0 < len(tag) <= _LONGEST_TAG and tag.isprintable()
    if not fits or tag != tag.strip() or tag == "previous" or tag.isdecimal():
        raise ValueError(
            f"A tag is 1 to {_LONGEST_TAG} printable characters without spaces at its ends, and is "
            f"neither a whole number nor 'previous'. {tag!r:.120} will not do."
        )


def check_keep(keep: Any) -> None:
    if isinstance(keep, bool) or not isinstance(keep, Integral) or int(keep) < 1:
        raise ValueError(f"keep must be None, or 1 or more generations, not {keep!r}.")


@dataclass(frozen=True)
class Entry:
    """A committed generation.

    size, sha256 : of its manifest.
    partial : whether it was saved in the middle of a call.
    """

    number: int
    size: int
    sha256: str
    partial: bool = False


@dataclass(frozen=True)
class Root:
    """What a checkpoint holds.

    generations : oldest first.
    tags : the number of the generation that each names.
    keep : how many of the latest whole generations are kept, beside the tagged ones.
    previous : the last whole generation before the latest, whether or not it is kept.
    """

    generations: tuple[Entry, ...] = ()
    tags: dict[str, int] = field(default_factory=dict)
    keep: int = KEEP
    previous: int | None = None

    @classmethod
    def read(cls, folder: Folder) -> "Root | None":
        data = folder.read(METADATA)
        if data is None:
            return None
        body = unseal(data, METADATA)
        if "generations" not in body:
            raise DamageError(f"{METADATA} is swapped with another file")
        with parsing(METADATA):
            entries = tuple(Entry(**entry) for entry in body["generations"])
        root = cls.of(entries, body)
        return replace(root, previous=body.get("previous", root.previous))

    @classmethod
    def read_if_whole(cls, folder: Folder) -> "Root | None":
        with suppress(DamageError):
            return cls.read(folder)
        return None

    @classmethod
    def of(cls, entries: tuple[Entry, ...], policy: dict[str, Any]) -> "Root":
        """`policy` may have "tags" and "keep". A tag whose generation is gone is dropped."""
        numbers = {entry.number for entry in entries}
        with parsing("The list of tags"):
            tags = {tag: n for tag, n in policy.get("tags", {}).items() if n in numbers}
            keep = policy.get("keep", KEEP)
            check_keep(keep)
        return cls(entries, tags, keep, _last_whole(entries[:-1]))

    def body(self) -> dict[str, Any]:
        return asdict(self)

    def tagging(self, number: int, tag: str | None, replaces_latest: bool) -> dict[str, int]:
        """The tags, once generation `number` has been added."""
        moved = self.generations[-1].number if replaces_latest else None
        tags = {name: number if old == moved else old for name, old in self.tags.items()}
        return tags if tag is None else tags | {tag: number}

    def plus(self, entry: Entry, replaces_latest: bool) -> "Root":
        older = self.generations[:-1] if replaces_latest else self.generations
        previous = self.previous if replaces_latest else _last_whole(older)
        return replace(self, generations=(*older, entry), previous=previous).pruned()

    def pruned(self) -> "Root":
        whole = [entry.number for entry in self.generations if not entry.partial]
        kept = {*whole[-self.keep :], *self.tags.values()}
        # The latest but one stays for whoever is loading it just now, even if it is half a call.
        kept |= {entry.number for entry in self.generations[-2:] if entry.partial}
        return replace(self, generations=tuple(e for e in self.generations if e.number in kept))


def _last_whole(entries: tuple[Entry, ...]) -> int | None:
    return next((entry.number for entry in reversed(entries) if not entry.partial), None)
