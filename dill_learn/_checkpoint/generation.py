"""Generations: each save of a model, as a manifest of records. Finding and reading them."""

import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from dill_learn._checkpoint.documents import METADATA, sha256, unseal, verified
from dill_learn._checkpoint.folder import Folder
from dill_learn._checkpoint.record import Record, read_record
from dill_learn._checkpoint.retention import Entry, Root
from dill_learn._core.hashing import N_BUCKETS
from dill_learn._engine.shard import Shard, positions_by_owner
from dill_learn._format import format_1
from dill_learn._format.errors import CheckpointError, DamageError, parsing
from dill_learn._format.names import Trust

PARTS = ("predictor", "training")


def manifest_name(number: int) -> str:
    return f"generation-{number:06}/{METADATA}"


def numbers_in(names: list[str]) -> list[int]:
    found = (re.fullmatch(r"generation-(\d{6,})", name) for name in names)
    return sorted(int(match[1]) for match in found if match)


def _present(folder: Folder) -> list[int]:
    """The numbers of the generations in a folder. Without a listing, only the root can tell."""
    if folder.lists:
        return numbers_in(folder.names())
    root = Root.read_if_whole(folder)
    return [entry.number for entry in root.generations] if root else []


@dataclass(frozen=True)
class Generation:
    """One save. Shard i of n holds the cells that `shard_of(keys, n)` gives to i.

    size, sha256 : of the manifest.
    time : when it was saved, in ISO 8601.
    parts : the records "predictor" and "training", or in format 1 the one record "head".
    summary : "rows", "cells", "nbytes", "notes" and "partial", for listings, and the journal's
        "content" and a token of the "writer". Format 1 has none.
    policy : the root's "tags" and "keep" at the time, in case the root is damaged.
    """

    folder: Folder
    number: int
    size: int
    sha256: str
    time: str
    versions: dict[str, str]
    parts: dict[str, Record]
    shards: tuple[Record, ...]
    summary: dict[str, Any]
    policy: dict[str, Any]

    @classmethod
    @parsing("a manifest")
    def parse(cls, folder: Folder, number: int, data: bytes) -> "Generation":
        body = unseal(data, manifest_name(number))
        if body.get("generation") != number or "shards" not in body:
            raise DamageError(f"{manifest_name(number)} is swapped with another file")
        return cls(
            folder,
            number,
            len(data),
            sha256(data),
            body["time"],
            body["versions"],
            {name: Record(**body[name]) for name in ("head", *PARTS) if name in body},
            tuple(Record(**record) for record in body["shards"]),
            dict(body.get("summary", {})),
            dict(body.get("policy", {})),
        )

    @property
    def partial(self) -> bool:
        """Whether it was saved in the middle of a call."""
        return self.summary.get("partial", False)

    @property
    def version(self) -> str:
        """The same for two generations only if they hold the same model, notes included."""
        return sha256(" ".join(record.content for record in self.records).encode())

    @property
    def entry(self) -> Entry:
        return Entry(self.number, self.size, self.sha256, self.partial)

    @property
    def records(self) -> tuple[Record, ...]:
        return *self.parts.values(), *self.shards

    @parsing("The checkpoint's predictor or training state")
    def read(self, trust: Trust, parts: tuple[str, ...] = PARTS) -> dict[str, Any]:
        """The entries of these records, as one dict.

        Every record's types are checked, so that all the untrusted ones are named at once.
        """
        trust.resolve({name for record in self.records for name in record.names})
        with _explained(self.folder, self.number):
            if "head" in self.parts:
                found = format_1.records(read_record(self.folder, self.parts["head"], trust))
            else:
                found = {name: read_record(self.folder, self.parts[name], trust) for name in parts}
        return {key: value for name in parts for key, value in found[name].items()}

    def loader(self, index: int, n_shards: int, trust: Trust) -> "ShardLoader":
        """What reads shard `index` of `n_shards`, however many were saved."""
        first, stop = (-(-i * N_BUCKETS // n_shards) for i in (index, index + 1))
        saved = len(self.shards)
        records = self.shards[first * saved // N_BUCKETS : (stop - 1) * saved // N_BUCKETS + 1]
        share = None if saved % n_shards == 0 else (index, n_shards)
        return ShardLoader(self.folder, self.number, records, share, trust)

    def loaders(self, trust: Trust) -> list["ShardLoader"]:
        """A loader for each shard. Saves from this process keep the generation while one lives."""
        n_shards = len(self.shards)
        loaders = [self.loader(index, n_shards, trust) for index in range(n_shards)]
        _LOADERS.update(loaders)
        return loaders


@dataclass(frozen=True, eq=False)
class ShardLoader:
    """Reads one shard. It is small, and travels to a worker.

    share : the shard's index and the number of shards, if the records hold others' cells too.
    """

    folder: Folder
    generation: int
    records: tuple[Record, ...]
    share: tuple[int, int] | None
    trust: Trust

    @parsing("A shard of the checkpoint")
    def __call__(self) -> Shard:
        whole = Shard()
        for record in self.records:
            with _explained(self.folder, self.generation):
                tables = read_record(self.folder, record, self.trust).tables
            for name in list(tables):  # Each table is let go as soon as it has been taken in.
                table = tables.pop(name)
                if self.share is not None:
                    table = table.take(positions_by_owner(table.keys, self.share[1])[self.share[0]])
                    if not len(table):
                        continue
                if name in whole.tables:
                    whole.tables[name].include(table)
                else:
                    whole.tables[name] = table
        return whole


# A loader lives as long as a cluster's store, or a lazy prediction, may have to call it.
_LOADERS: "weakref.WeakSet[ShardLoader]" = weakref.WeakSet()


def needed(folder: Folder) -> set[int]:
    """The generations that something in this process may still read."""
    return {one.generation for one in list(_LOADERS) if one.folder.location == folder.location}


@contextmanager
def _explained(folder: Folder, number: int | None) -> Iterator[None]:
    """Turn damage to a file into an error that says where, and what is left."""
    try:
        yield
    except DamageError as error:
        present = _present(folder)
        others = [n for n in present if n != number]
        if number is not None and others and min(present) > number:
            message = (
                f"Generation {number} of the checkpoint at {folder.location} has been replaced by "
                "later saves. Load it again."
            )
        else:
            message = f"The checkpoint at {folder.location} is damaged: {error}."
            if others:
                message += f" Try another generation: load(path, generation={others[-1]})."
            elif not present:
                message += " Every worker must see the same folder at that path."
        raise DamageError(message) from None


def committed(folder: Folder, entry: Entry) -> Generation:
    data = verified(folder, manifest_name(entry.number), entry.size, entry.sha256)
    return Generation.parse(folder, entry.number, data)


def surviving_root(folder: Folder) -> Root:
    """The root or, if that is damaged, what the manifests remember of it."""
    root = Root.read_if_whole(folder)
    if root is not None:
        return root
    found = []
    for number in _present(folder):
        with suppress(DamageError):
            found.append(open_generation(folder, number))
    return Root.of(tuple(one.entry for one in found), found[-1].policy if found else {})


def kept(folder: Folder) -> list[tuple[Generation, list[str]]]:
    """The generations that are worth listing, oldest first, each with its tags."""
    root = surviving_root(folder)
    last = open_generation(folder).number
    found = []
    for entry in root.generations:
        tags = sorted(tag for tag, number in root.tags.items() if number == entry.number)
        if tags or entry.number == last or not entry.partial:
            with suppress(DamageError):  # A writer may have removed it since.
                found.append((committed(folder, entry), tags))
    return found


def latest(folder: Folder) -> Generation | None:
    """The last committed generation, or None if nothing has been saved here."""
    present = _present(folder)
    try:
        root = Root.read(folder)
    except DamageError:
        if not present:
            return None
        with _explained(folder, None):
            raise
    if root is None and present:
        with _explained(folder, None):
            raise DamageError(f"{METADATA} is missing")
    if root is None or not root.generations:
        return None
    with _explained(folder, root.generations[-1].number):
        return committed(folder, root.generations[-1])


def open_generation(folder: Folder, generation: int | str | None = None) -> Generation:
    """The latest generation, the "previous" one, a tagged one, or one by number.

    Only the latest needs the root to be whole.
    """
    if generation is None:
        found = latest(folder)
        if found:
            return found
        raise _nothing_at(folder)
    if isinstance(generation, bool) or not isinstance(generation, Integral | str):
        raise ValueError(f"generation must be a number, a tag or 'previous', not {generation!r}.")
    present = _present(folder)
    if not present:
        raise _nothing_at(folder)
    number = _named(folder, generation, present) if isinstance(generation, str) else generation
    if number is None or number not in present:
        tags = sorted(surviving_root(folder).tags)
        raise CheckpointError(
            f"The checkpoint at {folder.location} has no generation {generation!r}, only {present}"
            + (f" and the tags {tags}." if tags else ".")
        )
    with _explained(folder, number):
        data = folder.read(manifest_name(number))
        if data is None:
            raise DamageError(f"{manifest_name(number)} is missing")
        return Generation.parse(folder, int(number), data)


def _named(folder: Folder, name: str, present: list[int]) -> int | None:
    root = surviving_root(folder)
    if name != "previous":
        return root.tags.get(name)
    if root.generations and root.generations[-1].number < present[-1] and _lost(folder):
        last = root.generations[-1]  # The latest manifest is damaged too.
        return root.previous if last.partial else last.number
    return root.previous


def _lost(folder: Folder) -> bool:
    return Root.read_if_whole(folder) is None


def _nothing_at(folder: Folder) -> Exception:
    names = folder.names()
    if not names:
        return FileNotFoundError(f"There is no checkpoint at {folder.location}.")
    root = Root.read_if_whole(folder)
    if root and not root.generations:
        return FileNotFoundError(f"No save to {folder.location} has finished.")
    return CheckpointError(f"{folder.location} is not a dill_learn checkpoint.")
