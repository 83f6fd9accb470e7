"""A kind of record: how an object of one private class becomes named fields, and back."""

import dataclasses
import pkgutil
from collections.abc import Callable
from functools import cached_property
from typing import Any

_MOST_COLUMNS = 2**20


def _attributes(fields: str) -> dict[str, str]:
    pairs = (field.partition("=") for field in fields.split())
    return {name: attribute or name for name, _, attribute in pairs}


def contents(value: Any) -> dict[str, Any]:
    """The arguments that would make this object again."""
    if hasattr(value, "to_state"):
        return value.to_state()
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}


class Kind:
    """An entry of the table in `kinds/`.

    path : the class, below `dill_learn`. It is a dataclass or a named tuple, or else has
        `to_state()`, which gives a dict of attributes, and the class method `from_state(state)`.
    fields : stored names, between spaces. "name=attribute" is one that the class calls otherwise.
        A field that a file lacks gets the class's default.
    pickled : fields that only pickles and copies keep.
    check : raises ValueError for stored fields that could crash compiled code or exhaust memory.
    """

    def __init__(
        self,
        name: str,
        path: str,
        fields: str,
        *,
        pickled: str = "",
        check: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        self._check = check
        self.name, self.path = name, f"dill_learn.{path}"
        self.fields = _attributes(fields)
        self.all_fields = self.fields | _attributes(pickled)

    @cached_property
    def cls(self) -> Any:
        return pkgutil.resolve_name(":".join(self.path.rsplit(".", 1)))

    def fields_of(self, value: Any, pickling: bool = False) -> dict[str, Any]:
        attributes = contents(value)
        check_listed(attributes, self)
        fields = self.all_fields if pickling else self.fields
        return {name: attributes[attribute] for name, attribute in fields.items()}

    def arguments(self, fields: dict[str, Any]) -> dict[str, Any]:
        unknown = [name for name in fields if name not in self.all_fields]
        if unknown:
            raise TypeError(f"it has no field {unknown[0]!r}")
        return {self.all_fields[name]: value for name, value in fields.items()}

    def build(self, fields: dict[str, Any]) -> Any:
        state = self.arguments(fields)
        # A range is a few bytes in a file, and any size once NumPy has made an array of it.
        if any(type(value) is range and value[_MOST_COLUMNS:] for value in fields.values()):
            raise ValueError("it holds a long range")
        if self._check:
            self._check(fields)
        return self.cls.from_state(state) if hasattr(self.cls, "from_state") else self.cls(**state)


def one_per_key(fields: dict[str, Any]) -> None:
    """Of a table: its `keys`, and a row of `sums` or an object in each other field for each."""
    keys = fields["keys"]
    if (keys.dtype, keys.ndim) != ("uint64", 1) or any(
        len(v) != len(keys) for v in fields.values()
    ):
        raise ValueError("its keys and its cells do not match")
    if "sums" in fields and (fields["sums"].dtype, fields["sums"].ndim) != ("float64", 2):
        raise ValueError("its sums are not a matrix of float64")


def few_columns(fields: dict[str, Any]) -> None:
    """Lists are made with an item for each of `n_columns`."""
    if fields["n_columns"] > _MOST_COLUMNS:
        raise ValueError(f"it has {fields['n_columns']:,} columns")


def check_listed(attributes: dict[str, Any], *kinds: Kind) -> None:
    """An attribute that the table has forgotten would otherwise be lost in silence."""
    listed = {attribute for kind in kinds for attribute in kind.all_fields.values()}
    if listed != attributes.keys():
        raise NotImplementedError(
            f"{kinds[0].path} and its entry in _format/kinds/ differ in "
            f"{sorted(listed ^ attributes.keys())}."
        )
