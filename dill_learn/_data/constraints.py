"""From `monotonic_cst` to the inputs of a schema that answers must rise or fall with."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from dill_learn._data.columns import EMPTY, NUMBER
from dill_learn._data.matching import position_of
from dill_learn._data.schema import Schema

_PARAMETER = "monotonic_cst"


def constraints_of(monotonic_cst: Any, schema: Schema) -> tuple[tuple[int, int], ...]:
    """As `Schema.monotonic` has them. Like scikit-learn, it takes a list, and 0 for no rule."""
    if monotonic_cst is None:
        return ()
    if not isinstance(monotonic_cst, Mapping):
        if isinstance(monotonic_cst, str) or not hasattr(monotonic_cst, "__len__"):
            raise ValueError(
                f"{_PARAMETER} must be None or a dict from a column's name or position to 1 or "
                f"-1, such as {{'price': 1}}, not {monotonic_cst!r}."
            )
        if len(monotonic_cst) != schema.n_features:
            raise ValueError(
                f"{_PARAMETER} lists {len(monotonic_cst)} directions, but X has "
                f"{schema.n_features} features. A dict need name only some."
            )
        monotonic_cst = dict(enumerate(monotonic_cst))
    given: dict[int, int] = {}
    for key, direction in monotonic_cst.items():
        if isinstance(direction, bool) or not (
            isinstance(direction, Real) and direction in (-1, 0, 1)
        ):
            raise ValueError(
                f"{_PARAMETER} gives {key!r} the direction {direction!r}. The directions are 1 "
                "for answers that never fall, -1 for those that never rise, and 0 for neither."
            )
        at = position_of(key, schema.input_names, schema.n_features, _PARAMETER)
        if given.setdefault(at, int(float(direction))) != direction:
            raise ValueError(f"{_PARAMETER} gives the column {key!r} two directions.")
    return tuple(sorted(pair for pair in given.items() if pair[1]))


def keeping_order(schema: Schema) -> Schema:
    """With its constrained columns declared to be numbers, so that none is taken for an ID.

    Raises ValueError for one that has no order. An empty one is judged once it has values.
    """
    if not schema.monotonic:
        return schema
    if schema.sparse:
        raise ValueError(f"{_PARAMETER} cannot be kept on wide sparse input. Make X dense.")
    described = list(schema.described().items())
    for at, _ in schema.monotonic:
        name, kind = described[at]
        if kind not in (NUMBER, EMPTY):
            raise ValueError(
                f"{_PARAMETER} names the column {name!r}, which is of the kind {kind!r}. Only "
                "columns of numbers can be constrained. If its values have an order, number them."
            )
    numbers = {schema.starts[at] for at, _ in schema.monotonic if described[at][1] == NUMBER}
    if numbers <= set(schema.declared):
        return schema
    return replace(schema, declared=tuple(sorted({*schema.declared, *numbers})))
