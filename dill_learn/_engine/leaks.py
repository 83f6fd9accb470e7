"""Features that are the target itself. Only all the parts of a call together can show one."""

from typing import Any, NamedTuple

import numpy as np

from dill_learn._data import Schema, label_codes
from dill_learn._data.categories import category_codes
from dill_learn._data.columns import CATEGORY, as_arrow, plain
from dill_learn._engine.batch import Batch

_PROOF = 40  # Rows in which a feature must equal the target, so that it is not chance.


class Leaks(NamedTuple):
    """equal : the features that equal the target in every row, or None if no row was compared.
    proven : those that do so, in some part, beyond chance.
    """

    equal: frozenset[str] | None = None
    proven: frozenset[str] = frozenset()

    @classmethod
    def of(cls, schema: Schema, batch: Batch, labels: np.ndarray | None, name: Any) -> "Leaks":
        """Of one part. A feature that has the target's `name` needs no more proof than equality."""
        names = schema.names
        if names is None or not len(batch) or (len(batch) < _PROOF and name not in names):
            return cls()
        X, equal, proven = batch.X, set(), set()
        for form, start in enumerate(_forms(batch.y[:_PROOF], labels, schema)):
            for j in np.flatnonzero((X[:_PROOF] == start[:, None]).all(axis=0)).tolist():
                target = _forms(batch.y, labels, schema)[form]
                if (X[:, j] == target).all():
                    equal.add(names[j])
                    if names[j] == name or _varies(target):
                        proven.add(names[j])
        return cls(frozenset(equal), frozenset(proven))

    def including(self, other: "Leaks") -> "Leaks":
        if self.equal is None or other.equal is None:
            return other if self.equal is None else self
        return Leaks(self.equal & other.equal, self.proven | other.proven)

    def notes(self) -> list[str]:
        return [
            f"Column {column!r} is the target itself, so the model needs no other. Drop it from X, "
            "or pass its name as y."
            for column in sorted(self.proven.intersection(self.equal or ()))
        ]


def _forms(y: np.ndarray, labels: np.ndarray | None, schema: Schema) -> list[np.ndarray]:
    """Each target as a feature would hold it: as a number and, for labels, as a category."""
    if labels is None or not len(labels) or CATEGORY not in schema.kinds:
        return list(y.T)
    codes = label_codes(labels)
    order = np.argsort(codes)
    as_category = category_codes(as_arrow(plain(labels)))
    return [y[:, 0], as_category[order[np.searchsorted(codes[order], y[:, 0])]]]


def _varies(values: np.ndarray) -> bool:
    return int(np.count_nonzero(values != np.median(values))) >= _PROOF // 4
