"""A progress bar for long calls, in notebooks and terminals."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dill_learn._core.units import count_text, size_text
from dill_learn._engine.feed import Feed
from dill_learn._engine.learner import Watcher
from dill_learn._engine.model import Model
from dill_learn._engine.source import Source

_LONG_ROWS = 200_000  # With "auto", a call of this many rows has a bar from the start.
_LONG_SECONDS = 2.0  # Any other gets one if it is still learning after this long.
_LONG_PARTS = 16
_REDRAW_SECONDS = 0.1
_FACTS_WIDTH = 73


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _Terminal:
    """One line on stderr."""

    def __init__(self) -> None:
        from tqdm import tqdm

        self._bar = tqdm(total=1, bar_format="", dynamic_ncols=True, leave=True, delay=1e-9)

    def show(self, stage: str, share: float, facts: str) -> None:
        self._bar.n, self._bar.delay = share, 0
        # The bar keeps its width as the facts change, and leaves room for them in 80 columns.
        width = min(max((self._bar.ncols or 80) - _FACTS_WIDTH, 6), 30)
        facts = facts if stage in ("learning", "learned") else f"{stage}: {facts}"
        self._bar.bar_format = f"{{percentage:3.0f}}%|{{bar:{width}}}| {facts}"
        self._bar.refresh()

    def close(self) -> None:
        self._bar.close()


class _Notebook:
    """One output, updated in place. It needs no widgets, and so stays in a saved notebook."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._handle = DisplayHandle()
        self._send = self._handle.display

    def show(self, stage: str, share: float, facts: str) -> None:
        bar = f'<progress value="{share:.4f}" style="vertical-align:middle"></progress>'
        bundle = {
            "text/plain": f"{stage} {share:.0%} {facts}",
            "text/html": f"<div>{stage} {bar} {share:.0%} &nbsp; {facts}</div>",
        }
        self._send(bundle, raw=True)
        self._send = self._handle.update

    def close(self) -> None:
        pass


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


class _Progress:
    """Rates count the rows of this call alone, and not those that a resumed call had before."""

    def __init__(self, model: Model, n_rows: int, patience: float) -> None:
        self._model, self._n_rows, self._rows_before = model, n_rows, model.head.n_rows
        self._started = time.perf_counter()
        self._due = self._started + patience
        self._done, self._rows_then = 0, model.head.n_rows
        self._first: tuple[float, int] | None = None  # When the first round ended, and where.
        self._screen: _Terminal | _Notebook | None = None
        if not patience:
            self._show("planning", f"{count_text(n_rows)} rows")

    def __call__(self, feed: Feed, done: int) -> None:
        now = time.perf_counter()
        self._done, self._rows_then = done, self._model.head.n_rows
        self._first = self._first or (now, done)
        if now >= self._due and done < self._n_rows:
            self._due = now + _REDRAW_SECONDS
            # The first round waits for planning, so it says little about the rest.
            since, start = self._first
            left = (self._n_rows - done) * (now - since) / max(done - start, 1)
            self._show("learning", self._facts(now, f"{_clock(left)} left" if done > start else ""))

    def close(self, finished: bool) -> None:
        if self._screen is not None:
            now = time.perf_counter()
            # A round may have ended without this watcher being told.
            untold = max(self._model.head.n_rows - self._rows_then, 0)
            self._done = self._n_rows if finished else self._done + untold
            facts = (
                self._facts(now, f"in {_clock(now - self._started)}") if self._done else "0 rows"
            )
            self._show("learned" if finished else "stopped", facts)
            self._screen.close()

    def _facts(self, now: float, timing: str) -> str:
        head, (cells, nbytes) = self._model.head, self._model.size()
        rate = abs(head.n_rows - self._rows_before) / max(now - self._started, 1e-9)
        facts = [f"{count_text(self._done)} rows", f"{count_text(rate)}/s", timing]
        facts += [f"{count_text(cells)} cells", size_text(nbytes)]
        if head.history and not math.isnan(score := head.history[-1].score):
            facts.append(f"{'R²' if head.classes is None else 'acc.'} {score:.3f}")
        return ", ".join(filter(None, facts))

    def _show(self, stage: str, facts: str) -> None:
        self._screen = self._screen or _screen()
        self._screen.show(stage, self._done / self._n_rows, facts)


@contextmanager
def progress_bar(progress: Any, model: Model, n_rows: int) -> Iterator[list[Watcher]]:
    """The watchers that draw the bar: none, unless it is wanted."""
    if progress not in (True, False, "auto"):
        raise ValueError(f"progress must be True, False or 'auto', not {progress!r}.")
    auto = progress == "auto"
    if not (progress and n_rows) or (auto and not _watched()):
        yield []
        return
    watcher = _Progress(model, n_rows, _LONG_SECONDS if auto and n_rows < _LONG_ROWS else 0.0)
    finished = False
    try:
        yield [watcher]
        finished = True
    finally:
        watcher.close(finished)


@contextmanager
def reading_notice(progress: Any, source: Source) -> Iterator[None]:
    """Say that a long input is being read for the first time, before its rows are counted."""
    if not (
        len(source) >= _LONG_PARTS and (progress is True or (progress == "auto" and _watched()))
    ):
        yield
        return
    screen, started = _screen(), time.perf_counter()
    screen.show("reading", 0.0, f"{len(source):,} parts")
    try:
        yield
        screen.show(
            "read", 1.0, f"{len(source):,} parts, in {_clock(time.perf_counter() - started)}"
        )
    finally:
        screen.close()


def _screen() -> _Terminal | _Notebook:
    return _Notebook() if _in_notebook() else _Terminal()


def _watched() -> bool:
    return _in_notebook() or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
