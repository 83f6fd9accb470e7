"""One writer at a time, and a dead writer never in the way."""

import json
import os
import socket
import sys
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

import psutil

from dill_learn._checkpoint.folder import Folder, LocalFolder, token
from dill_learn._format.errors import CheckpointError

RENEWAL_SECONDS = 2.0
LEASE_SECONDS = 30.0


class Lock(ABC):
    """The right to write to a folder. While it is held, the file `name` exists there."""

    folder: Folder
    name: str

    @abstractmethod
    def held(self) -> bool:
        """Whether the lock is still this writer's."""

    @abstractmethod
    def release(self) -> None: ...


def acquire(folder: Folder) -> Lock:
    if isinstance(folder, LocalFolder) and sys.platform != "win32":
        with suppress(NotImplementedError):
            return FileLock(folder)
    return Lease(folder)


def _busy(folder: Folder, holder: dict) -> CheckpointError:
    who = f" (process {holder['pid']} on {holder['host']})" if "pid" in holder else ""
    return CheckpointError(
        f"Another writer{who} is saving to {folder.location}. "
        "Wait until it has finished, or choose another path."
    )


def _identity() -> dict:
    # Containers can share a host name and not their processes.
    space = ""
    with suppress(OSError):
        space = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        space += str(Path("/proc/self/ns/pid").readlink())
    return {"host": socket.gethostname(), "space": space, "pid": os.getpid()}


def _holder(data: bytes | None) -> dict:
    with suppress(ValueError):
        holder = json.loads(data or b"")
        if isinstance(holder, dict) and holder.keys() >= {"host", "space", "pid"}:
            return holder
    return {}


class FileLock(Lock):
    """The operating system's lock, which ends with its process."""

    name = "dill_learn.lock"

    def __init__(self, folder: LocalFolder) -> None:
        self.folder, self._path = folder, Path(folder.root, self.name)
        while not self._take():
            pass
        with suppress(OSError):  # Only for the other writer's message, and the disk may be full.
            os.ftruncate(self._descriptor, 0)
            os.write(self._descriptor, json.dumps(_identity()).encode())

    def _take(self) -> bool:
        import fcntl

        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise _busy(self.folder, _holder(self.folder.read(self.name))) from None
        except OSError as error:  # Some network file systems are mounted without locks.
            os.close(self._descriptor)
            self._path.unlink(missing_ok=True)
            raise NotImplementedError from error
        if self.held():
            return True
        os.close(self._descriptor)  # The last writer deleted the file as it left.
        return False

    def held(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        except FileNotFoundError:
            return False

    def release(self) -> None:
        if self.held():
            self._path.unlink()
        os.close(self._descriptor)


class Lease(Lock):
    """A file that its writer keeps rewriting, for stores that have no locks.

    Each writer puts down its own file and then looks for others, so two can never both go on.
    A file that stops changing is a dead writer's. No two clocks are compared.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder, self.name = folder, f"lock-{token()}"
        self._released = threading.Event()
        self._clear_dead()
        self._renew()
        if self._others():
            folder.remove(self.name)
            raise _busy(folder, {})
        self._thread = threading.Thread(target=self._keep, name="dill_learn lease", daemon=True)
        self._thread.start()

    def held(self) -> bool:
        return [name for name in self.folder.names() if name.startswith("lock-")] == [self.name]

    def release(self) -> None:
        self._released.set()
        self._thread.join()
        self.folder.remove(self.name)

    def _others(self) -> list[str]:
        return [n for n in self.folder.names() if n.startswith("lock-") and n != self.name]

    def _renew(self) -> None:
        self.folder.write(self.name, json.dumps(_identity() | {"beat": token()}).encode())

    def _keep(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            with suppress(Exception):  # The next renewal may get through; `held` has the last word.
                if self.folder.read(self.name) is not None:
                    self._renew()

    def _clear_dead(self) -> None:
        for name in self._others():
            first = latest = self.folder.read(name)
            holder, deadline = _holder(first), time.monotonic() + LEASE_SECONDS
            while latest is not None and not _has_died(holder) and time.monotonic() < deadline:
                if latest != first:
                    raise _busy(self.folder, holder)
                time.sleep(RENEWAL_SECONDS / 4)
                latest = self.folder.read(name)
            self.folder.remove(name)


def _has_died(holder: dict) -> bool:
    here = _identity()
    same_machine = all(holder.get(key) == here[key] for key in ("host", "space"))
    return same_machine and not psutil.pid_exists(holder["pid"])
