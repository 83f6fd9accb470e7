"""Delta Lake. Its library reads the log, and the data files are read as any Parquet file is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from dill_learn._data.files.base import SourceFile, Span, flattened
from dill_learn._data.files.parquet import Parquet
from dill_learn._data.files.paths import File
from dill_learn._data.files.versioned import Commit, VersionedTable

# The features that a reader may pass over, or that are dealt with below.
_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "typeWidening"}
_FEATURES |= {"vacuumProtocolCheck", "variantType"}
_STORED_NAME = b"delta.columnMapping.physicalName"
_S3_NAMES = {"key": "access_key_id", "secret": "secret_access_key", "token": "session_token"}
_S3_NAMES |= {"anon": "skip_signature", "region_name": "region", "profile": "profile"}
_S3_NAMES |= {"endpoint_url": "endpoint_url", "requester_pays": "request_payer"}
_S3_NAMES |= {f"aws_{name}": name for name in _S3_NAMES.values()}


@dataclass(frozen=True)
class DeltaEntry:
    """What the log says of a data file. `deleted` has the positions of rows that are gone."""

    schema: pa.Schema
    partition: dict[str, Any]
    deleted: np.ndarray

    def source(self, file: File, options: Any) -> SourceFile:
        return DeltaFile(file, options)


class DeltaTable(VersionedTable):
    format = "Delta"

    def __init__(self, fs: Any, root: str, name: str, version: str | None) -> None:
        super().__init__(fs, root, name)
        uri = root if isinstance(fs, LocalFileSystem) else fs.unstrip_protocol(root)
        self._table = deltalake.DeltaTable(uri, storage_options=_storage_options(fs, uri))
        if version is not None:
            wanted = int(version) if version.isdecimal() else pd.Timestamp(version).to_pydatetime()
            self._table.load_as_version(wanted)
        protocol = self._table.protocol()
        unknown = set(protocol.reader_features or ()) - _FEATURES
        if unknown:
            raise ValueError(f"it uses {', '.join(sorted(unknown))}, which cannot be read")
        self.identity, self.version = str(self._table.metadata().id), self._table.version()
        self._schema = pa.schema(self._table.schema().to_arrow())

    def files(self, version: int | None) -> list[File]:
        table = self._at(version)
        deleted = dict(self._deleted_rows(table))
        actions = pa.table(table.get_add_actions())
        wanted = {"path", "size_bytes", "modification_time", "partition"}
        actions = actions.select([name for name in actions.column_names if name in wanted])
        files = []
        for action in actions.sort_by(
            [("modification_time", "ascending"), ("path", "ascending")]
        ).to_pylist():
            path = self._path(action["path"])
            gone = deleted.pop(path.rpartition("/")[2], np.empty(0, np.int64))
            entry = DeltaEntry(self._schema, action.get("partition") or {}, gone)
            files.append(self._file(path, [action["size_bytes"], len(gone)], entry))
        if deleted:
            raise ValueError(f"its log has deleted rows for an unknown file, {next(iter(deleted))}")
        return files

    def commits(self, since: int) -> list[Commit]:
        assert self.version is not None
        if since > self.version:
            raise ValueError(f"version {since} is later than the one read, {self.version}")
        history = self._at(self.version).history(self.version - since)
        operations = {commit["version"]: commit.get("operation") for commit in history}
        versions = range(since + 1, self.version + 1)
        return [Commit(v, operations.get(v) in ("OPTIMIZE", "REORG")) for v in versions]

    def blank(self) -> File:
        return self._file(self.root, "", DeltaEntry(self._schema, {}, np.empty(0, np.int64)))

    def _at(self, version: int | None) -> deltalake.DeltaTable:
        if version is not None and version != self._table.version():
            self._table.load_as_version(version)
        return self._table

    def _path(self, logged: str) -> str:
        """A shallow clone names its files by their whole URLs."""
        path = unquote(logged)
        return self.fs._strip_protocol(path) if ":/" in logged else f"{self.root}/{path}"

    def _deleted_rows(self, table: deltalake.DeltaTable) -> Iterator[tuple[str, np.ndarray]]:
        """By the file's own name, which holds a UUID."""
        if "deletionVectors" not in (table.protocol().reader_features or ()):
            return
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
            for path, kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
                name = unquote(path.as_py().rpartition("/")[2])
                yield name, np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))


def _storage_options(fs: Any, uri: str) -> dict[str, str]:
    """The file system's options, in the library's terms. Those of other stores are named alike."""
    given = dict(fs.storage_options)
    if not uri.startswith("s3"):
        return {name: value for name, value in given.items() if isinstance(value, str)}
    given = (given.get("config_kwargs") or {}) | (given.get("client_kwargs") or {}) | given
    options = {
        f"AWS_{_S3_NAMES[name].upper()}": "true" if value is True else str(value)
        for name, value in given.items()
        if name in _S3_NAMES and value
    }
    if fs.s3.meta.endpoint_url.startswith("http://"):
        options["AWS_ALLOW_HTTP"] = "true"
    return options


@dataclass
class DeltaFile(Parquet):
    """A data file, with the table's columns under the names that they have now."""

    def open(self, expected: frozenset[str]) -> list[Span]:
        spans = super().open(expected) if self.file.version else []
        self._declare(flattened(self.file.entry.schema.empty_table()))
        return spans

    def _stored_names(self, names: list[str]) -> list[str]:
        return [_stored_name(field) for field in self._fields(names)]

    def _converted(self, stored: pa.Table, names: list[str], first_row: int) -> pa.Table:
        entry, columns = self.file.entry, {}
        for field in self._fields(names):
            if field.name in entry.partition or _stored_name(field) not in stored.column_names:
                value = entry.partition.get(field.name, entry.partition.get(_stored_name(field)))
                columns[field.name] = pa.repeat(pa.scalar(value, field.type), len(stored))
            else:
                columns[field.name] = _as_field(stored[_stored_name(field)].combine_chunks(), field)
        table = pa.table(columns)
        if len(entry.deleted):
            table = table.filter(~np.isin(first_row + np.arange(len(stored)), entry.deleted))
        return table

    def _fields(self, names: list[str]) -> list[pa.Field]:
        """The columns that hold these, which may be fields of a struct."""
        return [
            field
            for field in self.file.entry.schema
            if field.name in names
            or (field.type.num_fields and any(name.startswith(f"{field.name}.") for name in names))
        ]


def _stored_name(field: pa.Field) -> str:
    return (field.metadata or {}).get(_STORED_NAME, field.name.encode()).decode()


def _as_field(values: pa.Array, field: pa.Field) -> pa.Array:
    if not pa.types.is_struct(field.type):
        return values.cast(field.type)
    stored = dict(zip(values.type.names, values.flatten(), strict=True))
    parts = [
        _as_field(stored[_stored_name(child)], child)
        if _stored_name(child) in stored
        else pa.nulls(len(values), child.type)
        for child in field.type
    ]
    return pa.StructArray.from_arrays(parts, field.type.names)
