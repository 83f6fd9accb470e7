"""One writer at a time, and a dead writer never in the way.

Every writer takes a lease, which works on any store. On a disk it takes the operating system's
lock first. That alone is not enough, since on NFS it may hold for one host only; but it shows at
once whether a writer on this host is alive.
"""

import json
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import filelock
import psutil

from dill_learn._checkpoint.folder import Folder, LocalFolder, token
from dill_learn._core.warn import warn
from dill_learn._format.errors import CheckpointError, DeleteRefusedError

RENEWAL_SECONDS = 2.0
LEASE_SECONDS = 30.0
# What is left of a lease that could not be deleted, so that nobody waits for its writer.
_RELEASED = b"released"


def acquire(folder: Folder) -> "Lease":
    folder.check_writable()
    guard = None
    if isinstance(folder, LocalFolder) and sys.platform != "win32":
        with suppress(NotImplementedError):
            guard = _HostLock(folder)
    try:
        return Lease(folder, guard)
    except BaseException:
        if guard:
            guard.release()
        raise


def _leases(folder: Folder) -> list[str]:
    return [name for name in folder.names() if re.fullmatch(r"lock-[0-9a-f]{12}", name)]


def _busy(folder: Folder, holder: dict) -> CheckpointError:
    who = f" (process {holder['pid']} on {holder['host']})" if "pid" in holder else ""
    return CheckpointError(
        f"Another writer{who} is saving to {folder.location}. "
        "Wait until it has finished, or choose another path."
    )


def _boot() -> str:
    """What the containers of one running kernel share, or else this host's name."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return socket.gethostname()


def _identity() -> dict:
    # Containers can share a host name and not their processes.
    space = ""
    with suppress(OSError):
        space = _boot() + str(Path("/proc/self/ns/pid").readlink())
    return {"host": socket.gethostname(), "space": space, "pid": os.getpid()}


def _holder(data: bytes | None) -> dict:
    with suppress(ValueError):
        holder = json.loads(data or b"")
        if isinstance(holder, dict) and isinstance(holder.get("pid"), int) and "host" in holder:
            return holder
    return {}


class _HostLock:
    """The operating system's lock, which ends with its process.

    scope : the same for two writers only if this lock keeps them apart.
    """

    def __init__(self, folder: LocalFolder) -> None:
        self._folder, self._path = folder, Path(folder.root, "dill_learn.lock")
        while not self._take():
            pass
        self.scope = f"{_boot()} {os.fstat(self._descriptor).st_dev}"

    def _take(self) -> bool:
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            taken = filelock.lock_descriptor(self._descriptor, blocking=False)
        except OSError as error:  # Some network file systems are mounted without locks.
            os.close(self._descriptor)
            self._path.unlink(missing_ok=True)
            raise NotImplementedError from error
        if taken and self.held():
            return True
        os.close(self._descriptor)
        if not taken:
            holders = (_holder(self._folder.read(name)) for name in _leases(self._folder))
            raise _busy(self._folder, next(holders, {}))
        return False  # The last writer deleted the file as it left.

    def held(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        except FileNotFoundError:
            return False

    def release(self) -> None:
        if self.held():
            self._path.unlink(missing_ok=True)
        os.close(self._descriptor)


class Lease:
    """The right to write to a folder: the file `name` there, which its writer keeps rewriting.

    Each writer puts down its own file and then looks for others, so two can never both go on.
    A file that stops changing is a dead writer's. No two clocks are compared.
    """

    def __init__(self, folder: Folder, guard: _HostLock | None) -> None:
        self.folder, self.name, self._guard = folder, f"lock-{token()}", guard
        self._identity = _identity() | {"scope": guard and guard.scope}
        self._released = threading.Event()
        self._clear_dead()
        try:
            self._renew()
            if self._others():
                raise _busy(folder, {})
        except BaseException:
            folder.remove(self.name)
            raise
        self._thread = threading.Thread(target=self._keep, name="dill_learn lease", daemon=True)
        self._thread.start()

    def held(self) -> bool:
        """Whether the lease is still this writer's."""
        return _leases(self.folder) == [self.name]

    def release(self) -> None:
        self._released.set()
        try:
            self._thread.join()
            self.folder.remove(self.name)
        except DeleteRefusedError as error:
            self.folder.write(self.name, _RELEASED)
            warn(f"{error} Until then, no further save can be made.")
        finally:
            if self._guard:
                self._guard.release()

    def _others(self) -> list[str]:
        return [name for name in _leases(self.folder) if name != self.name]

    def _renew(self) -> None:
        self.folder.write(self.name, json.dumps(self._identity | {"beat": token()}).encode())

    def _keep(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            with suppress(Exception):  # The next renewal may get through; `held` has the last word.
                if self.folder.read(self.name) is not None:
                    self._renew()

    def _clear_dead(self) -> None:
        for name in self._others():
            first = latest = self.folder.read(name)
            holder, deadline = _holder(first), time.monotonic() + LEASE_SECONDS
            while (
                latest not in (None, _RELEASED)
                and not self._has_died(holder)
                and time.monotonic() < deadline
            ):
                if latest != first:
                    raise _busy(self.folder, holder)
                time.sleep(RENEWAL_SECONDS / 4)
                latest = self.folder.read(name)
            self.folder.remove(name)

    def _has_died(self, holder: dict) -> bool:
        if self._guard and holder.get("scope") == self._guard.scope:
            return True  # Or else this writer could not have taken the host's lock.
        same_machine = all(holder.get(key) == self._identity[key] for key in ("host", "space"))
        return same_machine and not psutil.pid_exists(holder["pid"])
