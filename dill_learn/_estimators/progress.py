"""A progress bar for long calls, in notebooks and terminals."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dill_learn._engine.feed import Feed
from dill_learn._engine.learner import Watcher
from dill_learn._engine.model import Model

_LONG_ROWS = 200_000


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(progress: Any, model: Model, n_rows: int) -> Iterator[list[Watcher]]:
    """The watchers that draw the bar: none, unless it is wanted."""
    if progress not in (True, False, "auto"):
        raise ValueError(f"progress must be True, False or 'auto', not {progress!r}.")
    if not progress or (progress == "auto" and not (n_rows >= _LONG_ROWS and _watched())):
        yield []
        return
    from tqdm import tqdm

    with tqdm(total=n_rows, desc="learning", unit=" rows", unit_scale=True) as bar:

        def draw(feed: Feed, done: int) -> None:
            cells, nbytes = model.size()
            facts = [f"{cells:,} cells", f"{nbytes / 1e6:,.0f} MB"]
            history = model.head.history
            if history and not math.isnan(history[-1].score):
                name = "R²" if model.head.classes is None else "accuracy"
                facts.append(f"{name} {history[-1].score:.3f}")
            bar.set_postfix_str(", ".join(facts), refresh=False)
            bar.update(done - bar.n)

        yield [draw]
