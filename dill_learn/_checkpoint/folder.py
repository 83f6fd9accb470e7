"""The few things that a checkpoint needs of a file system: on disk, or behind an fsspec URL."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.local import LocalFileSystem

from dill_learn._format.errors import CheckpointError, DeleteRefusedError, UnconfirmedError

#: The one file that is ever replaced, and where it waits meanwhile on some stores.
ROOT, _OLD_ROOT = "zarr.json", "zarr.json.old"


@dataclass(frozen=True)
class Folder:
    """A folder on any fsspec file system. Files are named relative to it. It travels to workers.

    location : the folder's name for people, without any password.
    """

    fs: Any = field(repr=False)
    root: str
    location: str

    #: How many files are worth moving at once.
    threads = 4
    #: Whether `names` can tell what it holds.
    lists = True

    def names(self) -> list[str]:
        """The files and folders directly inside, if there are any."""
        self.fs.invalidate_cache()
        try:
            paths = [path.rstrip("/") for path in self.fs.ls(self.root, detail=False)]
        except FileNotFoundError:
            return []
        if paths == [self.root] and self.fs.isfile(self.root):
            raise NotADirectoryError(f"{self.location} is a file. A checkpoint is a folder.")
        return [path.rsplit("/", 1)[-1] for path in paths if path != self.root]

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if it is missing."""
        # The root may be moved aside, and the old one deleted, between any two of these.
        for place in (ROOT, _OLD_ROOT, ROOT) if name == ROOT else (name,):
            try:
                return self.fs.cat_file(f"{self.root}/{place}")
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                continue
            except OSError:
                raise
            except Exception as error:  # A store's own kind of error must not pass for damage.
                raise OSError(f"Reading {name} from {self.location} failed: {error}") from error
        return None

    def check_writable(self) -> None:
        """fsspec takes paths for patterns as it moves and deletes, and has no way to quote them."""
        found = re.search(r"[*?[]", f"{getattr(self.fs, 'path', '')}{self.root}")
        if found:
            raise CheckpointError(
                f"Cannot save to {self.location}: fsspec reads {found[0]!r} in a URL as a pattern, "
                "and could delete another folder's files. Choose a name without *, ? or [."
            )

    def write(self, name: str, data: bytes) -> None:
        path = f"{self.root}/{name}"
        if not self.fs.async_impl:  # Object stores, the asynchronous ones, have no folders.
            self.fs.makedirs(path.rsplit("/", 1)[0], exist_ok=True)
        self.fs.pipe_file(path, data)

    def flush(self, names: Iterable[str]) -> None:
        """Make these new files outlast a power cut."""

    def replace(self, name: str, data: bytes) -> None:
        """Write a file so that readers see all of the old content or all of the new.

        It has been read back by the time this returns.
        """
        self._replace(name, data)
        if not self._holds(name, data):
            raise self._unconfirmed(f"the store accepted {name}, but does not give it back")

    def _holds(self, name: str, data: bytes) -> bool:
        self.fs.invalidate_cache()
        return self.read(name) == data

    def _unconfirmed(self, cause: str) -> UnconfirmedError:
        return UnconfirmedError(
            f"The save to {self.location} could not be confirmed: {cause}. Nothing was removed, so "
            "it holds the old model or the new one. Save again, or to another store."
        )

    def _replace(self, name: str, data: bytes) -> None:
        try:
            if self.fs.async_impl:
                self.write(name, data)
            else:
                self._move_into_place(name, data)
        except OSError as error:  # A request that has timed out may still be carried out.
            raise self._unconfirmed(str(error) or type(error).__name__) from error

    def _move_into_place(self, name: str, data: bytes) -> None:
        draft = _draft()
        self.write(draft, data)
        source, target = f"{self.root}/{draft}", f"{self.root}/{name}"
        with suppress(OSError):
            self.fs.mv(source, target)
        if name != ROOT:
            return
        # Some stores refuse to move a file over another, and WebHDFS does so in silence.
        if not self._holds(name, data) and self.fs.exists(source):
            if self.fs.exists(target):
                self.remove(_OLD_ROOT)
                self.fs.mv(target, f"{self.root}/{_OLD_ROOT}")
            self.fs.mv(source, target)
        if self._holds(name, data):
            self.remove(_OLD_ROOT)

    def remove(self, name: str) -> None:
        """Delete a file or a folder, if it is there."""
        path = f"{self.root}/{name}"
        try:
            self.fs.rm(path, recursive=True)
            # S3 reports a refusal key by key, in an answer that s3fs does not look at.
            self.fs.invalidate_cache()
            refused = self.fs.async_impl and bool(self.fs.find(path))
        except FileNotFoundError:
            return
        except PermissionError:
            refused = True
        if refused:
            raise DeleteRefusedError(
                f"The store refused to delete {name} from {self.location}. A writer needs the "
                "right to delete there (s3:DeleteObject on S3), for its lock and old generations."
            )


class WebFolder(Folder):
    """A folder on a static web server, which gives files by name and has no listings."""

    lists = False

    def names(self) -> list[str]:
        return []

    def check_writable(self) -> None:
        raise CheckpointError(f"Cannot save to {self.location}: a web server can only be read.")


class LocalFolder(Folder):
    """A folder on a mounted disk. Neither Zarr nor fsspec calls fsync, so this does."""

    threads = 1

    def names(self) -> list[str]:
        try:
            return [path.name for path in Path(self.root).iterdir()]
        except FileNotFoundError:
            return []
        except NotADirectoryError:
            raise NotADirectoryError(
                f"{self.location} is a file. A checkpoint is a folder."
            ) from None

    def write(self, name: str, data: bytes) -> None:
        path = Path(self.root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def flush(self, names: Iterable[str]) -> None:
        files = [Path(name) for name in names]
        folders = {parent for file in files for parent in file.parents}
        for path in (*files, *folders):
            _fsync(self.root / path)

    def check_writable(self) -> None:
        """Any name will do: fsspec moves and deletes nothing here."""

    def _replace(self, name: str, data: bytes) -> None:
        draft = _draft()
        self.write(draft, data)
        _fsync(Path(self.root, draft))
        Path(self.root, draft).replace(Path(self.root, name))
        _fsync(Path(self.root))

    def remove(self, name: str) -> None:
        path = Path(self.root, name)
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def create(self) -> bool:
        """Make the folder, and say whether that was needed."""
        root = Path(self.root)
        missing = [path for path in (root, *root.parents) if not path.exists()]
        root.mkdir(parents=True, exist_ok=True)
        for path in missing:
            with suppress(PermissionError):  # A parent may be writable without being readable.
                _fsync(path.parent)
        return bool(missing)


def _draft() -> str:
    return f"draft-{token()}"


def token() -> str:
    """A name that no other attempt, on any machine, will use."""
    return uuid.uuid4().hex[:12]


def _fsync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_folder(path: Any, storage_options: Mapping[str, Any] | None = None) -> Folder:
    if not isinstance(path, str | os.PathLike) or not str(path):
        raise TypeError(f"A checkpoint's place is a path or a URL, not {path!r}.")
    text = os.fspath(path)
    if "://" in text:
        fs, root = fsspec.core.url_to_fs(text, **(storage_options or {}))
        while isinstance(fs, CachingFileSystem):  # A cache would go on showing an old root.
            fs, text = fs.fs, re.sub(r"^\w+::", "", text)
        if not isinstance(fs, LocalFileSystem):
            location = re.sub(r"(://[^/:@]*):[^/@]*@", r"\1@", text.rstrip("/"))
            web = text.startswith(("http://", "https://"))
            return (WebFolder if web else Folder)(fs, root.rstrip("/"), location)
        text = root
    root = str(Path(text).expanduser().resolve())
    return LocalFolder(LocalFileSystem(), root, root)
