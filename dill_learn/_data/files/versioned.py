"""What a table format provides: versions, each of which is a set of data files."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from dill_learn._data.files.paths import File


class Commit(NamedTuple):
    """`compacts` says that it moved rows to other files, and changed none."""

    version: int
    compacts: bool


class VersionedTable(ABC):
    """A table in the folder `root`, which messages call `name`.

    identity : stays with the table when it is moved.
    version : the one that is read. It is None for a table that nothing was written to.
    """

    format: ClassVar[str]
    identity: str
    version: int | None

    def __init__(self, fs: Any, root: str, name: str) -> None:
        self.fs, self.root, self.name = fs, root, name

    @abstractmethod
    def files(self, version: int | None) -> list[File]:
        """The live files, oldest first. A file's `version` changes when rows of it are deleted."""

    @abstractmethod
    def commits(self, since: int) -> list[Commit]:
        """Those after the version `since`, up to the one that is read, oldest first."""

    @abstractmethod
    def blank(self) -> File:
        """A file with the table's columns and no rows."""

    def appended(self, since: int) -> list[File]:
        """The files that hold exactly the rows added after the version `since`."""
        commits = self.commits(since)
        before, now = set(self.files(since)), self.files(self.version)
        if before <= set(now):
            return [file for file in now if file not in before]
        # Compaction mixes old rows with new ones, so those are read from the files they came in.
        new: list[File] = []
        for commit in commits:
            after = self.files(commit.version)
            removed = before - set(after)
            if removed <= set(new):
                new = [file for file in new if file not in removed]
                new += [file for file in after if file not in before]
            elif not commit.compacts:
                raise ValueError(
                    f"version {commit.version} changed or deleted rows, so what came after version "
                    f"{since} is not only appended rows. Fit again on the whole table, or pass "
                    f"--since-version {commit.version} to go on from there and leave the rest out"
                )
            before = set(after)
        return new

    def _file(self, path: str, version: Any, entry: Any) -> File:
        name = self.name.rstrip("/") + path.removeprefix(self.root)
        return File(self.fs, path, name, str(version), entry=entry)
