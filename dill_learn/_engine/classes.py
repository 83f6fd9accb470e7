"""The classes of a classifier, which may keep arriving."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dill_learn import _data as tables
from dill_learn._core.jit import Floats1, Ints1, kernel
from dill_learn._core.units import text_bytes


@kernel
def _positions(known: Floats1, order: Ints1, codes: Floats1) -> Ints1:
    """A binary search without branches, which labels in random order would mispredict."""
    out = np.full(len(codes), -1)
    for i in range(len(codes) if len(known) else 0):
        first, size = 0, len(known)
        while size > 1:
            first += (size // 2) * (known[first + size // 2] <= codes[i])
            size -= size // 2
        if known[first] == codes[i]:
            out[i] = order[first]
    return out


@dataclass(frozen=True)
class Classes:
    """Labels in the order of the cells' columns. New ones go last, so no column ever moves."""

    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def nbytes(self) -> int:
        """The labels, and the four arrays that order them."""
        return self.labels.nbytes + 32 * len(self) + text_bytes(self.labels.tolist())

    @cached_property
    def order(self) -> np.ndarray:
        """The positions of the labels in sorted order, which is how users see them."""
        return np.argsort(self.labels, kind="stable")

    @cached_property
    def _codes(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.codes)
        return self.codes[order], order

    @cached_property
    def codes(self) -> np.ndarray:
        """Each label as rows have it when they are read."""
        return tables.label_codes(self.labels)

    def positions(self, codes: np.ndarray) -> np.ndarray:
        """The position of the label with each code, or -1."""
        return _positions(*self._codes, codes.ravel()).reshape(codes.shape)

    def positions_of(self, labels: np.ndarray) -> np.ndarray:
        return self.positions(tables.label_codes(labels))

    @cached_property
    def _known(self) -> dict[tuple[np.dtype, bytes], int]:
        return {}

    def position_of_only(self, labels: np.ndarray) -> int | None:
        """The position of the label if there is just one and it is known: a one-row call's way."""
        if len(labels) != 1 or labels.dtype.hasobject or not len(self.labels):
            return None
        key = labels.dtype, labels.tobytes()
        if key not in self._known:
            tables.require_one_type(self.labels, labels)
            position = int(self.positions_of(labels)[0])
            if position < 0:
                return None
            self._known[key] = position
        return self._known[key]

    def doubts(self, labels: np.ndarray) -> list[str]:
        """What is likely wrong with those of the distinct `labels` that are new."""
        if labels.dtype.kind not in "OU":
            return []
        known = set(self.labels.tolist())
        return tables.label_notes(self.labels, [c for c in labels.tolist() if c not in known])

    def including(self, labels: np.ndarray) -> "Classes":
        """These classes, and after them the new ones among the distinct `labels`, sorted."""
        if not len(labels) or self.position_of_only(labels) is not None:
            return self
        if not len(self):
            return Classes(np.sort(labels))
        tables.require_one_type(self.labels, labels)
        new = labels[self.positions_of(labels) < 0]
        if not len(new):
            return self
        if len(self) + len(new) > tables.MAX_CLASSES:
            raise ValueError(
                f"These rows would make {len(self) + len(new)} classes, and the limit is "
                f"{tables.MAX_CLASSES}. For a continuous target use LatticeRegressor."
            )
        return Classes(tables.joined_labels(self.labels, np.sort(new)))
