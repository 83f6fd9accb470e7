"""Rounds of learning, as graphs: rows -> updates -> owners, with questions first if coupled."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, cast

from dask.task_spec import TaskRef
from distributed import Future

from dill_learn._dask import routing, state
from dill_learn._dask.cluster import release, slots_of
from dill_learn._dask.graph import Graph, Ref, itself
from dill_learn._dask.shards import Pending, Shards
from dill_learn._dask.spans import joined
from dill_learn._dask.state import State
from dill_learn._engine import messages
from dill_learn._engine.batch import Batch
from dill_learn._engine.messages import Messages
from dill_learn._engine.plan import Coupling, Plan

_SPANS_PER_THREAD = 2
_ROOM = 8  # With less memory than this many times the model, no work is begun ahead.
_CHAIN_VISITS = 128  # Batches times shards.
_CHAIN_ROWS = 65_536
_SMALL_BATCH = 1000


class RoundRows(Protocol):
    """What rounds need of the rows that they learn. `Spans` is the usual kind."""

    n_rows: int
    few: bool

    def ends(self, first: int) -> list[int]: ...

    def stored(self, first: int) -> bool: ...

    def batches(self, graph: Graph, first: int, stop: int) -> Any: ...


class Rounds(ABC):
    """Makes the rounds of one plan over one run of rows. It must be closed."""

    def __init__(self, plan: Plan, rows: RoundRows, shards: Shards) -> None:
        self.rows, self.cluster, self._unbilled = rows, shards.cluster, 0
        self.follow(plan)

    def follow(self, plan: Plan) -> None:
        """Go on by a plan to which the shards have been conformed."""
        self.plan, graph = plan, Graph()
        (self._rules,) = self.cluster.submit(graph, [graph.put("plan", plan, plan.nbytes)])
        self._unbilled += plan.nbytes

    @staticmethod
    def of(plan: Plan, rows: RoundRows, shards: Shards) -> "Rounds":
        return (Coupled if plan.coupling else DirectRounds)(plan, rows, shards)

    @abstractmethod
    def next(self, shards: Shards, first: int) -> tuple[Shards, int]:
        """Learn from row `first` on. Returns the new shards, and the row at which they stop."""

    def close(self) -> None:
        self._rules.release()

    def _graph(self) -> Graph:
        graph = Graph()
        graph.nbytes, self._unbilled = self._unbilled, 0
        return graph

    def _absorb(
        self,
        graph: Graph,
        states: Sequence[Ref],
        inbox: Sequence[Any],
        homes: Sequence[str | None],
        stale: bool = False,
    ) -> list[TaskRef]:
        step, rules = f"{graph.token}-{len(graph.tasks)}", self._rules
        return [
            graph.add("absorb", state.absorbed, old, rules, new, f"{step}-{j}", stale, on=home)
            for j, (old, new, home) in enumerate(zip(states, inbox, homes, strict=True))
        ]


def _route(plan: Plan, batches: Iterable[Batch], n_shards: int) -> list[list[Messages]]:
    additive = plan.additive
    sent = additive.sums(batches) if additive else plan.updates(joined(batches), {}, {})[0]
    pieces: list[Messages] = [{} for _ in range(n_shards)]
    for name in list(sent):  # Each table is let go once it is split.
        split = messages.split({name: sent.pop(name)}, n_shards)
        for piece, share in zip(pieces, split, strict=True):
            piece.update(share)
    return [[piece] for piece in pieces]


def _refined(bundle: Sequence[Sequence[Messages]], n_shards: int) -> list[list[Messages]]:
    """Messages that were split before the shards were."""
    pieces = [messages.split(one, n_shards) for inbox in bundle for one in inbox]
    return [[split[j] for split in pieces if split[j]] for j in range(n_shards)]


class _RoutedRows(NamedTuple):
    """Rows `first` to `stop`, on their way to `n_shards` shards, and the bytes of their graph."""

    first: int
    stop: int
    n_shards: int
    plan: Plan
    senders: list[Future]
    nbytes: int


class DirectRounds(Rounds):
    """Cells learn from the rows alone, so every thread reads and routes its own spans.

    The next round's rows are routed while this round's are absorbed, so workers seldom wait for
    the coordinator. Nothing is begun beyond that, so they never run far ahead of the owners.
    """

    def __init__(self, plan: Plan, rows: RoundRows, shards: Shards) -> None:
        super().__init__(plan, rows, shards)
        self._routed: list[_RoutedRows] = []

    def next(self, shards: Shards, first: int) -> tuple[Shards, int]:
        workers, n = self.cluster.workers(), len(shards)
        cramped = 0 < sum(worker.memory for worker in workers) < _ROOM * shards.nbytes
        ahead = not (cramped or self.rows.few)
        slots = slots_of(workers) * (_SPANS_PER_THREAD if ahead else 1)
        if not any(self._usable(routed, first) for routed in self._routed):
            self._drop()
            self._routed.append(self._route(first, n, slots))
        now, graph = self._routed[0], self._graph()
        senders: list[Ref] = [*now.senders]
        if now.n_shards != n:
            senders = [graph.add("sort", _refined, sender, n) for sender in senders]
        inbox = routing.deliver(graph, senders, shards.homes)
        states = self._absorb(graph, shards.futures, inbox, shards.homes, now.plan is not self.plan)
        pending = Pending.of(self.cluster, graph, states, shards.homes)
        pending.tasks, pending.nbytes = pending.tasks + len(senders), pending.nbytes + now.nbytes
        with pending:
            self._drop()
            if now.stop < self.rows.n_rows and ahead:
                self._routed.append(self._route(now.stop, n, slots))
            return pending.result(shards.lineage), now.stop

    def _usable(self, routed: _RoutedRows, first: int) -> bool:
        # Sums that were made for a finer plan can be added, and then coarsened like the rest.
        return routed.first == first and (
            routed.plan is self.plan or self.plan.additive is not None
        )

    def _route(self, first: int, n_shards: int, slots: Sequence[str | None]) -> _RoutedRows:
        graph, start = Graph(), first
        senders: list[Ref] = []
        while start < self.rows.n_rows and len(senders) < len(slots):
            for stop in self.rows.ends(start):
                on = None if self.rows.stored(start) else slots[len(senders) % len(slots)]
                batches = self.rows.batches(graph, start, stop)
                senders.append(graph.add("route", _route, self._rules, batches, n_shards, on=on))
                start = stop
        futures = self.cluster.submit(graph, senders)
        return _RoutedRows(first, start, n_shards, self.plan, futures, graph.nbytes)

    def _drop(self) -> None:
        while self._routed:
            release(self._routed.pop().senders)

    def close(self) -> None:
        self._drop()
        super().close()


def _batch(spans: Sequence[Batch], start: int, stop: int) -> Batch:
    """Rows `start` to `stop`, counted from the first of the spans."""
    pieces = []
    for span in spans:
        pieces.append(span.slice(max(start, 0), stop))
        start, stop = start - len(span), stop - len(span)
    return Batch.join(pieces)


def _ask(plan: Plan, spans: Sequence[Batch], start: int, stop: int, n_shards: int) -> list[Any]:
    """The questions for each shard, and after them the batch with all its questions."""
    batch = _batch(spans, start, stop)
    asked = plan.ask(batch.X)
    return [*messages.split(asked, n_shards), (batch, asked)]


def _answer(state: State, plan: Plan, questions: Messages) -> Messages:
    return plan.answer(state.shard, questions) if questions else {}


def _updates(plan: Plan, asking: tuple[Batch, Messages], answers: Sequence[Messages]) -> list[Any]:
    """The messages for each shard, and after them the batch's error."""
    batch, asked = asking
    updates, error = plan.updates(batch, asked, messages.reassemble(asked, answers))
    return [*([piece] for piece in messages.split(updates, len(answers))), float(error)]


class Coupled(Rounds):
    """Each batch asks the cells as the batch before left them, so batches go one by one.

    Whether a batch is taught again depends on its error, which only the coordinator may judge.
    To save it a wait for every batch, it submits a chain of them on the guess that none is
    repeated. If that proves wrong it discards the chain, and guesses no more.
    """

    def __init__(self, plan: Plan, rows: RoundRows, shards: Shards) -> None:
        super().__init__(plan, rows, shards)
        self._size = self._coupled.batch_size
        self._chain = 1
        self._guessing = True
        self._spans: list[tuple[int, int, Any]] = []

    @property
    def _coupled(self) -> Coupling:
        return cast(Coupling, self.plan.coupling)

    def next(self, shards: Shards, first: int) -> tuple[Shards, int]:
        stop = min(first + self._chain * self._size, self.rows.n_rows)
        learned, errors = self._teach(shards, first, stop)
        if not any(self._coupled.repeats([error]) for error in errors):
            longest = min(_CHAIN_VISITS // len(shards), _CHAIN_ROWS // self._size) or 1
            self._chain = min(4 * self._chain, longest) if self._guessing else 1
            return learned, stop
        self._chain, self._guessing = 1, False
        if len(errors) > 1:
            return self.next(shards, first)
        while self._coupled.repeats(errors):
            learned, (error,) = self._teach(learned, first, stop)
            errors.append(error)
        return learned, stop

    def _teach(self, shards: Shards, first: int, stop: int) -> tuple[Shards, list[float]]:
        """Teach each batch of these rows once. Returns the errors beforehand."""
        self._read(first, stop)
        graph, homes, n, results = self._graph(), shards.homes, len(shards), []
        states: Sequence[Ref] = shards.futures
        for start in range(first, stop, self._size):
            end = min(start + self._size, stop)
            spans = [span for span in self._spans if span[0] < end and span[1] > start]
            skipped, batches = spans[0][0], [span[2] for span in spans]
            asks = graph.add("ask", _ask, self._rules, batches, start - skipped, end - skipped, n)
            answers = [
                graph.add("answer", _answer, old, self._rules, questions, on=home)
                for old, questions, home in zip(
                    states, self._each(graph, asks, n), homes, strict=True
                )
            ]
            results.append(
                graph.add("update", _updates, self._rules, routing.pick(asks, n), answers)
            )
            states = self._absorb(graph, states, self._each(graph, results[-1], n), homes)
        errors = graph.add("errors", list, [self._item(graph, result, n) for result in results])
        pending = Pending.of(self.cluster, graph, states, homes, [errors])
        return pending.result(shards.lineage), pending.extras[0]

    def _each(self, graph: Graph, result: Ref, n_shards: int) -> list[Any]:
        return [self._item(graph, result, j) for j in range(n_shards)]

    def _item(self, graph: Graph, result: Ref, index: int) -> Any:
        """One item of a result. To send a small batch's result whole saves a task for each."""
        item = routing.pick(result, index)
        return item if self._size <= _SMALL_BATCH else graph.add("sort", itself, item)

    def _read(self, first: int, stop: int) -> None:
        """Hold the spans that these rows are in, and the next one."""
        kept = [span for span in self._spans if span[1] > first]
        self._spans = kept if kept and kept[0][0] <= first else []
        while not self._spans or self._spans[-1][0] < stop:
            start = self._spans[-1][1] if self._spans else first
            if start == self.rows.n_rows:
                break
            graph, end = Graph(), self.rows.ends(start)[-1]
            batch = graph.add("rows", joined, self.rows.batches(graph, start, end))
            self._spans.append((start, end, self.cluster.submit(graph, [batch])[0]))
            self._unbilled += graph.nbytes

    def close(self) -> None:
        release(span[2] for span in self._spans)
        super().close()
