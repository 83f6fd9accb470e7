"""A progress bar for long calls, in notebooks and terminals."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from dill_learn._core.notice import in_notebook, watched
from dill_learn._core.units import count_text, size_text
from dill_learn._engine.progress import Progress, Watcher
from dill_learn._engine.source import Source

_LONG_ROWS = 200_000  # With "auto", a call of this many rows has a bar from the start.
_LONG_SECONDS = 2.0  # Any other gets one if it is still learning after this long.
_LONG_PARTS = 16
_REDRAW_SECONDS = 0.1
_FACTS_WIDTH = 73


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


class _Bar:
    """Draws a call's progress, from when the call has taken `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._due = patience
        self._screen: _Terminal | _Notebook | None = None

    def __call__(self, progress: Progress) -> None:
        ended = progress.stage in ("learned", "stopped")
        due = progress.seconds >= self._due and progress.done < progress.n_rows
        if not (self._screen if ended else due):
            return
        if progress.stage == "learning":
            self._due = progress.seconds + _REDRAW_SECONDS
        self._screen = self._screen or _screen()
        self._screen.show(progress.stage, progress.done / progress.n_rows, _facts(progress))
        if ended:
            self._screen.close()


def _facts(progress: Progress) -> str:
    if progress.stage == "planning":
        return f"{count_text(progress.n_rows)} rows"
    if not progress.done:
        return "0 rows"
    facts = [f"{count_text(progress.done)} rows", f"{count_text(progress.rate)}/s"]
    if progress.stage != "learning":
        facts.append(f"in {_clock(progress.seconds)}")
    elif progress.seconds_left is not None:
        facts.append(f"{_clock(progress.seconds_left)} left")
    cells, nbytes = progress.model.size()
    facts += [f"{count_text(cells)} cells", size_text(nbytes)]
    score = progress.score
    if score is not None:
        facts.append(f"{'R²' if progress.model.state.classes is None else 'acc.'} {score:.3f}")
    return ", ".join(facts)


def progress_bar(progress: Any, n_rows: int) -> list[Watcher]:
    """The watchers that draw the bar: none, unless it is wanted."""
    if progress not in (True, False, "auto"):
        raise ValueError(f"progress must be True, False or 'auto', not {progress!r}.")
    auto = progress == "auto"
    if not (progress and n_rows) or (auto and not watched()):
        return []
    return [_Bar(_LONG_SECONDS if auto and n_rows < _LONG_ROWS else 0.0)]


def reading_notice(progress: Any, source: Source) -> AbstractContextManager[None]:
    """Say that a long input is being read for the first time, before its rows are counted."""
    long = len(source) >= _LONG_PARTS
    shown = long and (progress is True or (progress == "auto" and watched()))
    return _reading(source) if shown else nullcontext()


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    screen, started = _screen(), time.perf_counter()
    screen.show("reading", 0.0, f"{len(source):,} parts")
    try:
        yield
        screen.show(
            "read", 1.0, f"{len(source):,} parts, in {_clock(time.perf_counter() - started)}"
        )
    finally:
        screen.close()


@contextmanager
def step_bar(progress: Any, n_steps: int, noun: str) -> Iterator[Callable[[str], None]]:
    """A bar for a few long steps. Call what it gives with each step's name, as that begins."""
    if not (progress is True or (progress == "auto" and watched())):
        yield lambda name: None
        return
    screen = _screen()
    started = time.perf_counter()
    steps = iter(range(n_steps))

    def begin(name: str) -> None:
        done = next(steps)
        screen.show(name, done / n_steps, f"{done:,} of {n_steps:,} {noun}")

    try:
        yield begin
        screen.show("done", 1.0, f"{n_steps:,} {noun}, in {_clock(time.perf_counter() - started)}")
    finally:
        screen.close()


def _screen() -> _Terminal | _Notebook:
    return _Notebook() if in_notebook() else _Terminal()
