"""Writing a generation: records first, then their manifest, and last the root that commits it."""

import datetime as dt
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from dill_learn._checkpoint import lock
from dill_learn._checkpoint.documents import METADATA, seal
from dill_learn._checkpoint.folder import Folder, LocalFolder
from dill_learn._checkpoint.generation import (
    Generation,
    committed,
    manifest_name,
    needed,
    numbers_in,
    open_generation,
    surviving_root,
)
from dill_learn._checkpoint.record import Record, is_whole, write_record
from dill_learn._checkpoint.retention import Root
from dill_learn._core.warn import warn
from dill_learn._engine.shard import Shard
from dill_learn._format.errors import (
    CheckpointError,
    DamageError,
    DeleteRefusedError,
    UnconfirmedError,
)

# What writers make in a checkpoint's folder, beside the root's `zarr.json`.
_SAVED = re.compile(r"generation-\d{6,}|(head|predictor|training|shard-\d+|draft)-[0-9a-f]{12}")
_PASSING = re.compile(r"dill_learn\.lock|(draft|lock)-[0-9a-f]{12}")
_VERSIONED = ("dill_learn", "numpy", "sklearn", "zarr", "lightgbm", "xgboost")


@dataclass(frozen=True)
class ShardWriter:
    """Writes one shard, where the shard is. Each attempt has a folder of its own."""

    folder: Folder
    lock: str
    known: tuple[Record, ...]

    def __call__(self, shard: Shard, index: int, n_shards: int) -> Record:
        if self.folder.read(self.lock) is None:
            raise CheckpointError(
                f"A worker does not see the folder {self.folder.location} that is being saved to. "
                "Use a file system that the client and all workers share, or a URL such as s3://."
            )
        known = self.known[index : index + 1]
        return write_record(self.folder, f"shard-{index}", shard, known)


class Writer:
    """The one writer of a checkpoint, for the length of a `with` block."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def __enter__(self) -> Self:
        _check_ours(self.folder)
        self._created = isinstance(self.folder, LocalFolder) and self.folder.create()
        self._lock = lock.acquire(self.folder)
        return self

    def __exit__(self, *error: Any) -> None:
        self._lock.release()
        if self._created:
            with suppress(OSError):
                Path(self.folder.root).rmdir()  # Only if nothing was saved.

    def save(
        self,
        parts: dict[str, Any],
        write_shards: Callable[[ShardWriter], Sequence[Record]],
        summary: dict[str, Any] | None = None,
        tag: str | None = None,
        keep: int | None = None,
    ) -> Generation:
        """Commit a generation. If this fails, the checkpoint is as it was, unless unconfirmed.

        A model that equals the latest leaves "previous" as it is: it is not saved or, to be tagged
        or to mend damage, takes the latest's place.
        """
        self._check_lock()
        if not self.folder.read(METADATA) and not numbers_in(self.folder.names()):
            self._commit(Root())  # From here on, the folder is known for a checkpoint.
        root, last = self._readable()
        try:
            records = {name: write_record(self.folder, name, parts[name]) for name in parts}
            known = last.shards if last else ()
            shards = write_shards(ShardWriter(self.folder, self._lock.name, known))
            contents = [record.content for record in (*records.values(), *shards)]
            same = bool(last and contents == [record.content for record in last.records])
            if (
                last
                and same
                and tag is None
                and keep in (None, root.keep)
                and self._is_sound(last, root)
            ):
                return last
            number = max(numbers_in(self.folder.names()), default=0) + 1
            root = replace(root, tags=root.tagging(number, tag, same), keep=keep or root.keep)
            generation = self._write_manifest(number, records, shards, summary or {}, root)
            self._commit(root.plus(generation.entry, same))
        except UnconfirmedError:
            raise
        except BaseException as error:
            with suppress(Exception):
                self.tidy()
            if isinstance(error, OSError):
                error.add_note(f"The save failed. What was at {self.folder.location} is unchanged.")
            raise
        return generation

    @property
    def tags(self) -> dict[str, int]:
        return surviving_root(self.folder).tags

    def add_tag(self, tag: str) -> None:
        """Name the latest generation."""
        root = surviving_root(self.folder)
        self._commit(replace(root, tags=root.tags | {tag: root.generations[-1].number}))

    def remove_tag(self, tag: str) -> None:
        root = surviving_root(self.folder)
        if tag not in root.tags:
            others = f"only {sorted(root.tags)}" if root.tags else "nor any other"
            raise CheckpointError(
                f"The checkpoint at {self.folder.location} has no tag {tag!r}, {others}."
            )
        tags = {name: number for name, number in root.tags.items() if name != tag}
        self._commit(replace(root, tags=tags).pruned())
        self.tidy()

    def tidy(self) -> None:
        """Delete old generations, and what failed saves have left. Others' files stay."""
        root = Root.read(self.folder)
        if root is None or not self._lock.held():
            return
        names = self.folder.names()
        listed = {entry.number for entry in root.generations}
        older = set(numbers_in(names)) - listed
        keep: set[str] = set()
        for number in listed | (older & needed(self.folder)):
            with suppress(DamageError):
                records = open_generation(self.folder, number).records
                keep |= {manifest_name(number).split("/")[0], *(r.folder for r in records)}
        for name in sorted(set(names) - keep):  # Manifests sort ahead of their records.
            if _SAVED.fullmatch(name):
                try:
                    self.folder.remove(name)
                except DeleteRefusedError as error:  # The save itself has succeeded.
                    warn(str(error))
                    return

    def _is_sound(self, last: Generation, root: Root) -> bool:
        whole = all(is_whole(self.folder, record) for record in last.records)
        return whole and Root.read_if_whole(self.folder) == root

    def _readable(self) -> tuple[Root, Generation | None]:
        """The root, up to its newest readable manifest. A save may be repairing the rest."""
        root = surviving_root(self.folder)
        while root.generations:
            with suppress(DamageError):
                return root, committed(self.folder, root.generations[-1])
            root = Root.of(root.generations[:-1], root.body())
        return root, None

    def _write_manifest(
        self,
        number: int,
        parts: dict[str, Record],
        shards: Sequence[Record],
        summary: dict[str, Any],
        root: Root,
    ) -> Generation:
        packages = {name.split(".")[0] for r in (*parts.values(), *shards) for name in r.names}
        packages |= set(_VERSIONED[:4])
        data = seal(
            {
                "generation": number,
                "time": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
                "versions": {
                    name: sys.modules[name].__version__
                    for name in _VERSIONED
                    if name in packages and name in sys.modules
                },
                **{name: asdict(record) for name, record in parts.items()},
                "shards": [asdict(record) for record in shards],
                "summary": summary,
                "policy": {"tags": root.tags, "keep": root.keep},
            }
        )
        self._check_lock()
        self.folder.write(manifest_name(number), data)
        self.folder.flush([manifest_name(number)])
        return Generation.parse(self.folder, number, data)

    def _commit(self, root: Root) -> None:
        self._check_lock()
        self.folder.replace(METADATA, seal(root.body()))

    def _check_lock(self) -> None:
        if not self._lock.held():
            raise CheckpointError(
                f"The lock on {self.folder.location} was lost: the folder was deleted, or another "
                "writer took this one for dead. Nothing was committed."
            )


def _check_ours(folder: Folder) -> None:
    """Refuse a folder that holds anything but a checkpoint, whole or damaged, of a known format."""
    names = folder.names()
    if Root.read_if_whole(folder) is not None:
        return
    others = sorted(name for name in names if not _PASSING.fullmatch(name))
    only_ours = all(_SAVED.fullmatch(name) or name == METADATA for name in others)
    damaged = only_ours and numbers_in(names) and any(n.startswith("shard-") for n in names)
    if others and not damaged:
        raise CheckpointError(
            f"{folder.location} is not a dill_learn checkpoint (it holds {others[0]!r}), so it "
            "will not be overwritten. Choose a new or empty folder."
        )
