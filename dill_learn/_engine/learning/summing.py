"""The third step: add the rows to their cells, a round at a time."""

import time
from collections.abc import Iterator

from dill_learn._core.records import changed
from dill_learn._engine.feed import Feed, Loader
from dill_learn._engine.learning import counting, history, memory
from dill_learn._engine.settings import Settings
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Survey
from dill_learn._engine.transaction import Transaction

_BRIEF_ROWS = 32  # No plan gives so few to threads.


def rounds(
    transaction: Transaction,
    source: Source,
    found: Survey,
    done: int,
    settings: Settings,
    sign: float = 1.0,
) -> Iterator[int]:
    """Learn the rows after the first `done`. Yields how many are learned, after each round."""
    state = transaction.model.state
    reader = found.reader.with_words(state.reader.schema.words)  # A new plan may take some up.
    loader = Loader(reader, state.classes, sign, state.clipping)
    feed = Feed(source, loader, found.receipts, state.n_rows - done)
    while done < feed.n_rows:
        done = _round(transaction, feed, found, done, settings)
        yield done


def _round(
    transaction: Transaction, feed: Feed, found: Survey, first: int, settings: Settings
) -> int:
    started, model = time.perf_counter(), transaction.model
    sign = feed.loader.sign
    entry = None
    if sign > 0 and history.is_due(model.state):
        entry = history.entry(model, feed, found, first, settings)
    stop, commit = model.store.round(model.plan, feed, first, memory.limits(model, settings))

    def change_cells() -> None:
        commit(model.store)
        state = model.state
        finished = feed.receipts[feed.part_at(first) : feed.part_at(stop)]
        model.state = changed(
            state,
            n_rows=state.n_rows + int(sign) * (stop - first),
            totals=counting.totals_after(state.totals, state.classes, finished, sign),
            history=state.history if entry is None else (*state.history, entry),
            seconds=state.seconds + time.perf_counter() - started,
        )
        memory.keep_within(model, settings)

    last = stop == feed.n_rows
    transaction.step(change_cells, last, brief=last and stop <= _BRIEF_ROWS and not first)
    return stop
