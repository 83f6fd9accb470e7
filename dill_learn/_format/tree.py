"""Trees of records that are not objects yet. Migrations work on these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dill_learn._format.errors import CheckpointError, mismatch
from dill_learn._format.kinds import BY_NAME

#: From the fields of one kind of record to what stands for it in the next format: usually a
#: `StoredRecord`.
Migration = Callable[[dict[str, Any]], Any]


@dataclass(eq=False)
class StoredRecord:
    """A record of some format: the name of its kind, and its fields."""

    kind: str
    fields: dict[str, Any]


class Rewriter:
    """Replaces each `StoredRecord` of a tree with `change(kind, fields)`, from the leaves up.

    What was shared stays shared, between calls too. Lists and dicts are changed in place.

    as_node : finds the records among values that are not nodes, or gives None.
    """

    def __init__(
        self,
        change: Callable[[str, dict[str, Any]], Any],
        as_node: Callable[[Any], StoredRecord | None] = lambda value: None,
    ) -> None:
        self._change, self._as_node = change, as_node
        # By id. The value is held too, so that a temporary one's id is not used again.
        self._done: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if id(value) in self._done:
            return self._done[id(value)][1]
        if type(value) is tuple:
            return tuple(map(self, value))
        if type(value) is list or type(value) is dict:
            self._done[id(value)] = value, value
            for key in range(len(value)) if type(value) is list else value:
                value[key] = self(value[key])
            return value
        node = value if isinstance(value, StoredRecord) else self._as_node(value)
        if node is None:
            return value
        result = self._change(node.kind, {name: self(item) for name, item in node.fields.items()})
        self._done[id(value)] = value, result
        return result


def build(kind: str, fields: dict[str, Any]) -> Any:
    """The object that a record of the current format stands for."""
    if kind not in BY_NAME:
        raise CheckpointError(
            f"The checkpoint holds a {kind!r:.60}, which this version does not have. "
            "Upgrade dill_learn."
        )
    try:
        return BY_NAME[kind].build(fields)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise mismatch(kind, error) from error
