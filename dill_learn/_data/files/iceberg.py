"""Apache Iceberg. Its library plans the scan and reads each data file, through our file system."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import pandas as pd
import pyarrow as pa
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.io.fsspec import FsspecInputFile
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.schema import Schema, prune_columns
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import FileScanTask, StaticTable
from pyiceberg.table.snapshots import Operation, ancestors_of

from dill_learn._data.files.base import SourceFile, Span, flattened
from dill_learn._data.files.paths import File
from dill_learn._data.files.versioned import Commit, VersionedTable

_METADATA = re.compile(r"v?(\d+)[^/]*\.metadata\.json")


class _MovedFiles(FileIO):
    """The metadata has whole URLs. Those under `location` are read from where the table is now."""

    def __init__(self, fs: Any, location: str, root: str) -> None:
        super().__init__()
        self.fs, self.location, self.root = fs, location.rstrip("/"), root

    def path(self, url: str) -> str:
        if url.startswith(f"{self.location}/"):
            return self.root + url.removeprefix(self.location)
        return self.fs._strip_protocol(url)

    def new_input(self, location: str) -> InputFile:
        return FsspecInputFile(self.path(location), self.fs)

    def new_output(self, location: str) -> OutputFile:
        raise PermissionError("Tables are only read.")

    def delete(self, location: Any) -> None:
        raise PermissionError("Tables are only read.")


@dataclass(frozen=True)
class IcebergEntry:
    """What the library needs to read a data file, with the files of its deleted rows."""

    metadata: Any
    io: _MovedFiles
    schema: Schema
    task: FileScanTask | None

    def source(self, file: File, options: Any) -> SourceFile:
        return IcebergFile(file, options)


class IcebergTable(VersionedTable):
    """`root` may also be a metadata file. A version is the ID of a snapshot."""

    format = "Iceberg"

    def __init__(self, fs: Any, root: str, name: str, version: str | None) -> None:
        if root.endswith(".metadata.json"):
            path = root
            root = root.rsplit("/", 2)[0]
            name = name.rpartition("metadata/")[0]
        else:
            path = _current_metadata(fs, f"{root}/metadata")
        super().__init__(fs, root, name or root)
        metadata = FromInputFile.table_metadata(FsspecInputFile(path, fs))
        self._io = _MovedFiles(fs, metadata.location, root)
        self._table = StaticTable((name,), metadata, path, self._io, NoopCatalog("files"))
        self.identity, self.version = str(metadata.table_uuid), self._snapshot_id(version)
        self._schema = self._table.scan(snapshot_id=self.version if version else None).projection()
        # It travels with every part, which needs none of the history.
        history = ("snapshots", "snapshot_log", "metadata_log", "statistics")
        self._metadata = metadata.model_copy(update={field: [] for field in history})

    def files(self, version: int | None) -> list[File]:
        files = []
        for task in self._table.scan(snapshot_id=version).plan_files():
            deletes = sorted(delete.file_path for delete in task.delete_files)
            entry = IcebergEntry(self._metadata, self._io, self._schema, task)
            path = self._io.path(task.file.file_path)
            files.append(self._file(path, [task.file.file_size_in_bytes, *deletes], entry))
        return files[::-1]  # The manifests have the newest first.

    def commits(self, since: int) -> list[Commit]:
        latest = None if self.version is None else self._table.snapshot_by_id(self.version)
        line = list(ancestors_of(latest, self._table.metadata))
        later = list(takewhile(lambda snapshot: snapshot.snapshot_id != since, line))
        if len(later) == len(line):
            raise ValueError(
                f"snapshot {since} has expired or was rolled back, so the rows appended since "
                "cannot be told. Fit again on the whole table, or see --since-version"
            )
        return [
            Commit(
                snapshot.snapshot_id,
                getattr(snapshot.summary, "operation", None) == Operation.REPLACE,
            )
            for snapshot in reversed(later)
        ]

    def blank(self) -> File:
        return self._file(self.root, "", IcebergEntry(self._metadata, self._io, self._schema, None))

    def _snapshot_id(self, version: str | None) -> int | None:
        table = self._table
        if version is None:
            return table.metadata.current_snapshot_id
        if version in table.metadata.refs:
            snapshot = table.snapshot_by_name(version)
        elif version.isdecimal():
            snapshot = table.snapshot_by_id(int(version))
        else:
            time = pd.to_datetime(version, format="ISO8601", utc=True, errors="coerce")
            snapshot = (
                None if pd.isna(time) else table.snapshot_as_of_timestamp(time.value // 10**6)
            )
        if snapshot is None:
            raise ValueError(f"it has no snapshot, tag, branch or time {version!r}")
        return snapshot.snapshot_id


def _current_metadata(fs: Any, folder: str) -> str:
    """Only a catalog knows for sure. Without one, it is the file with the highest number."""
    numbered = defaultdict(list)
    for path in fs.ls(folder, detail=False):
        found = _METADATA.fullmatch(path.rpartition("/")[2])
        if found:
            numbered[int(found[1])].append(path)
    # A commit that lost a race leaves two of one number, and a table made again two first ones.
    if not numbered or len(numbered[max(numbered)]) > 1 or len(numbered.get(0, ())) > 1:
        raise ValueError(
            "its folder does not show which metadata file is current. Name that file, which is "
            "the table's metadata_location in its catalog"
        )
    return numbered[max(numbered)][0]


@dataclass
class IcebergFile(SourceFile):
    """A data file is one part, since the library reads it whole."""

    def open(self, expected: frozenset[str]) -> list[Span]:
        entry = self.file.entry
        self._declare(flattened(schema_to_pyarrow(entry.schema).empty_table()))
        return [] if entry.task is None else [Span(0, 0, 1, last=True)]

    def read(self, span: Span, names: list[str], notes: list[str]) -> pa.Table:
        entry = self.file.entry
        wanted = {entry.schema.find_field(name).field_id for name in names or self.names[:1]}
        schema = prune_columns(entry.schema, wanted, select_full_types=True)
        scan = ArrowScan(entry.metadata, entry.io, schema, AlwaysTrue())
        return flattened(scan.to_table([entry.task]))
