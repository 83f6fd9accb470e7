"""The export at a path, taken up again whenever the file changes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dill_learn._export import file
from dill_learn._server.answering import ServedModel

_POLL_SECONDS = 0.1


class WatchedExport:
    """A request reads `current` once, and so is answered by one model from beginning to end.

    current : the latest model that loaded and gave an answer.
    problem : why that is not the file as it is now, or None.
    """

    def __init__(self, path: str, max_rows: int, log: Callable[[str], None]) -> None:
        self._path: Path = file.local_path(path)
        self._max_rows, self._log = max_rows, log
        self.n_loaded, self.n_refused = 1, 0
        self.problem: str | None = None
        self._stamp = self._stamp_now()
        self.current = self._loaded()

    def _stamp_now(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _loaded(self) -> ServedModel:
        if self._path.is_dir():
            raise IsADirectoryError(
                f"{self._path} is a folder. To serve a checkpoint, first make an export of it with "
                "dill-learn export."
            )
        model = ServedModel(self._path.read_bytes(), str(self._path), self._max_rows)
        model.warm_up()
        return model

    def refresh(self) -> None:
        """The stamp is taken first, so a file that is still being written is read again."""
        stamp = self._stamp_now()
        if stamp == self._stamp:
            return
        self._stamp = stamp
        try:
            self.current = self._loaded()
        except Exception as error:  # Whatever is wrong with the file, the old model goes on.
            self.problem, self.n_refused = str(error), self.n_refused + 1
            self._log(f"warning: The model stays as it was. {error}")
        else:
            self.problem, self.n_loaded = None, self.n_loaded + 1
            self._log(f"Took up {self._path}, of SHA-256 {self.current.version[:12]}.")

    @contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(_POLL_SECONDS):
                self.refresh()

        thread = threading.Thread(target=watch, name="watch-export")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
