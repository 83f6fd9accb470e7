"""Compiling kernels in other processes, before this one needs them.

Numba compiles on one core. So when a first fit finds a kernel missing from the disk cache, spare
cores fill the cache with those that the fit will come to. If they fail, that costs only time.
"""

import atexit
import gc
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_MOST_PROCESSES = 3  # Each takes some 200 MB, and with more the longest kernel sets the pace.

_wanted: list[Sequence[str]] = []  # The kernels of each process that is yet to start.
_has_started = False


def expect(kernels: Sequence[str], threads: int) -> None:
    """Before work that may use so many `threads`, and will need these kernels, as "module:name"."""
    count = min(threads - 1, _MOST_PROCESSES, len(kernels))
    _wanted[:] = [kernels[k::count] for k in range(count)]


def start() -> None:
    """Called when a kernel is missing from a cache that can be written. It acts only once."""
    global _has_started
    # A worker's cores are its pool's to share out, and an embedding program is no interpreter.
    is_interpreter = Path(sys.executable or "").name.lower().startswith("python")
    if _has_started or not _wanted or multiprocessing.parent_process() or not is_interpreter:
        return
    _has_started = True
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    for kernels in list(_wanted):
        with suppress(OSError):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *kernels],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
            )
            threading.Thread(target=process.wait, daemon=True).start()
            atexit.register(process.kill)  # Numba renames a cached file into place, whole.


if __name__ == "__main__":
    gc.disable()
    for name in sys.argv[1:]:
        pkgutil.resolve_name(name).prepare()
