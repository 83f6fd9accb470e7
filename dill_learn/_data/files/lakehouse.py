"""Folders that are tables. Replaced files stay in them, and only a log says which are live."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from dill_learn._data.files.base import missing_extra
from dill_learn._data.files.options import Options
from dill_learn._data.files.paths import File, is_web
from dill_learn._data.files.versioned import VersionedTable

# What the folder of each format holds. Only the first two are read.
_MARKS = {
    "Delta": "_delta_log",
    "Iceberg": "metadata/*.metadata.json*",
    "Hudi": ".hoodie",
    "Paimon": "schema/schema-0",
    "Lance": "_versions/*.manifest",
}
_TABLE_SUFFIXES = {".parquet", ".orc", ".avro", ".puffin", ".bin", ".lance", ""}


class Lakehouse:
    """The tables that one call reads.

    learned : by identity, the version up to which a model has learned a table.
    versions : likewise, the version of each table that has been read whole.
    """

    def __init__(self, options: Options, learned: Mapping[str, int]) -> None:
        self._options, self._learned = options, learned
        self._formats: dict[tuple[Any, str], str | None] = {}
        self._live: dict[tuple[Any, str], dict[str, File]] = {}
        self.versions: dict[str, int] = {}

    def whole_table(self, fs: Any, path: str, name: str) -> list[File] | None:
        """The files of the table that a folder or an Iceberg metadata file is, if it is one."""
        if is_web(fs):
            return None
        path = path.rstrip("/")
        format_ = "Iceberg" if path.endswith(".metadata.json") else None
        if format_ is None and fs.isdir(path):
            format_ = self._format_of(fs, path)
        if format_ is None:
            return None
        with _naming(format_, name):
            table = self._opened(format_, fs, path, name)
            files = self._chosen(table, self._learned.get(table.identity))
            if table.version is not None:
                self.versions[table.identity] = table.version
            return files or [table.blank()]

    def only_live(self, files: list[File], notes: list[str]) -> list[File]:
        """The files without those that lie in a table's folder and are no longer part of it."""
        kept = []
        for file in files:
            root = self._root_above(file)
            if root is None:
                kept.append(file)
                continue
            format_ = str(self._format_of(file.fs, root))
            if (file.fs, root) not in self._live:
                with _naming(format_, root):
                    live = self._chosen(self._opened(format_, file.fs, root, root), None)
                self._live[file.fs, root] = {entry.path: entry for entry in live}
                notes.append(f"{root} is a {format_} table, so only its live rows are read.")
            if file.path in self._live[file.fs, root]:
                kept.append(self._live[file.fs, root][file.path])
        return kept

    def finish(self, found_files: bool) -> None:
        """Refuse a call in which a version, or all that was named, has come to nothing."""
        if not found_files:
            raise ValueError(
                "The files lie in the folder of a Delta or Iceberg table, and are not among its "
                "live files. Name the table's folder."
            )
        asked = self._options.table_version, self._options.since_version
        if asked != (None, None) and not (self.versions or self._live):
            raise ValueError("A version is named, but the data is not a Delta or Iceberg table.")

    def _chosen(self, table: VersionedTable, learned: int | None) -> list[File]:
        since = learned if self._options.since_version is None else self._options.since_version
        return table.files(table.version) if since is None else table.appended(since)

    def _opened(self, format_: str, fs: Any, root: str, name: str) -> VersionedTable:
        try:
            if format_ == "Delta":
                from dill_learn._data.files.delta import DeltaTable

                return DeltaTable(fs, root, name, self._options.table_version)
            if format_ == "Iceberg":
                from dill_learn._data.files.iceberg import IcebergTable

                return IcebergTable(fs, root, name, self._options.table_version)
        except ImportError:
            raise missing_extra(format_.lower()) from None
        raise ValueError(
            "that format is not read, and its files may hold deleted rows. Write the table out as "
            "Parquet, Delta or Iceberg"
        )

    def _root_above(self, file: File) -> str | None:
        path = PurePosixPath(file.path)
        if file.is_web or not (path.suffix in _TABLE_SUFFIXES or path.parent.name == "metadata"):
            return None
        # Partitions may be thousands, and are no tables.
        folders = [str(folder) for folder in path.parents[:-1] if "=" not in folder.name]
        return next((folder for folder in folders if self._format_of(file.fs, folder)), None)

    def _format_of(self, fs: Any, folder: str) -> str | None:
        if (fs, folder) not in self._formats:
            found = (name for name, mark in _MARKS.items() if _holds(fs, folder, mark))
            self._formats[fs, folder] = next(found, None)
        return self._formats[fs, folder]


def _holds(fs: Any, folder: str, mark: str) -> bool:
    first, _, pattern = mark.partition("/")
    try:
        if not fs.exists(f"{folder}/{first}"):
            return False
        names = fs.ls(f"{folder}/{first}", detail=False) if pattern else []
    except PermissionError:  # A user may have rights to a folder, and none to those above it.
        return False
    return not pattern or any(PurePosixPath(name).match(pattern) for name in names)


@contextmanager
def _naming(format_: str, name: str) -> Iterator[None]:
    """The libraries' errors have no common class."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().rstrip(".")
        raise ValueError(f"Cannot read the {format_} table {name}: {cause}.") from error
