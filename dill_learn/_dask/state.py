"""A shard as workers hold it, and the pure functions that make one from another."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from distributed import get_worker

from dill_learn._engine.messages import Messages
from dill_learn._engine.plan import Plan
from dill_learn._engine.shard import Shard
from dill_learn._engine.store import Load

ShardLoader = Callable[[], Shard]

_HELD: "weakref.WeakValueDictionary[str, State]" = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class State:
    """A shard that is never changed again. Equal versions mean equal cells."""

    shard: Shard
    version: str

    def __post_init__(self) -> None:
        _HELD[self.version] = self

    def __sizeof__(self) -> int:
        return self.shard.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return State, (self.shard, self.version)


def held(version: str) -> State | None:
    """The state of this version, if this process happens to have it."""
    return _HELD.get(version)


def receipt(state: State) -> tuple[Load, str]:
    return Load(state.shard.n_cells, state.shard.nbytes, get_worker().address), state.version


def loaded(loader: ShardLoader, version: str) -> State:
    return held(version) or State(loader(), version)


def absorbed(
    state: State, plan: Plan, inbox: Sequence[Messages], version: str, stale: bool
) -> State:
    """`stale` messages were written by an earlier plan."""
    if not any(inbox):
        return state
    shard = state.shard.copy()
    for sent in filter(None, inbox):
        plan.add_updates(shard, sent)
    if stale:
        plan.conform(shard)
    return State(shard, version)


def conformed(state: State, plan: Plan, version: str) -> State:
    shard = state.shard.copy()
    plan.conform(shard)
    return State(shard, version)


def regrouped(states: Sequence[State], index: int, n_shards: int, version: str) -> State:
    """Shard `index` of `n_shards`, from states that hold its cells among others."""
    first, *others = (state.shard.piece(index, n_shards) for state in states)
    for other in others:
        first.include(other)
    return State(first, version)


def whole(states: Sequence[State]) -> Shard:
    return states[0].shard if len(states) == 1 else Shard.join(state.shard for state in states)


def visit(state: State, function: Callable[[Shard, int, int], Any], index: int, n: int) -> Any:
    return function(state.shard, index, n)
