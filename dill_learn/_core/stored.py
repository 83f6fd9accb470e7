"""The classes that a checkpoint may hold, by the names they are stored under.

A stored name, and the field names under it, are part of the checkpoint format. Classes can
move and be renamed freely; changing a name or a field needs a migration.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

C = TypeVar("C", bound=type)

CLASSES: dict[str, type] = {}
NAMES: dict[type, str] = {}


def stored(name: str) -> Callable[[C], C]:
    """Allow a class in checkpoints.

    It is a dataclass, whose `init` fields are stored, or it has `to_state()`, which returns a
    dict, and a class method `from_state(state)`. Values are None, booleans, numbers, text,
    bytes, arrays, tuples, lists, dicts, stored classes and scikit-learn estimators.
    """

    def register(cls: C) -> C:
        CLASSES[name] = cls
        NAMES[cls] = name
        return cls

    return register


def state_of(value: Any) -> dict[str, Any]:
    if hasattr(value, "to_state"):
        return value.to_state()
    return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}


def restore(name: str, state: dict[str, Any]) -> Any:
    cls = CLASSES[name]
    return cls.from_state(state) if hasattr(cls, "from_state") else cls(**state)
