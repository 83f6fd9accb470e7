"""What a model asks of later files, whether the command or Python made it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dill_learn._data.columns import CATEGORY, EMPTY, NUMBER, TAGS, TIME
from dill_learn._data.files.dataset import ColumnRequest, Dataset
from dill_learn._data.files.table import FileTable
from dill_learn._data.frames import listed
from dill_learn._data.labels import family_of
from dill_learn._data.matching import refuse_changes
from dill_learn._data.schema import Schema
from dill_learn._data.sparse import SPARSE
from dill_learn._data.spelling.amounts import BOOLEAN, INTEGER

_LABEL_KINDS = {"booleans": BOOLEAN, "numbers": INTEGER, "timestamps": TIME, "zoned times": TIME}


class KnownColumns:
    """A model's schema, its classes if it has any, and the name of its target if it knows it.

    `memory` is what the command noted of earlier files: "columns" (all of them, in the files'
    order), "target", "text", "missing", "habits", "flags", and "tables" (the version
    that it has learned of each Delta or Iceberg table).
    """

    def __init__(
        self, schema: Schema, classes: np.ndarray | None, target: Any, memory: dict[str, Any]
    ) -> None:
        self.schema, self.classes, self.memory = schema, classes, memory
        target = memory.get("target", target)
        self.target = None if target is None else str(target)

    @property
    def layouts(self) -> list[Sequence[str]]:
        """The columns that a file without a header may have."""
        features = self.schema.input_names
        if features is None:
            return [[SPARSE]] if self.schema.sparse else []
        columns = self.memory.get("columns") or [*features, *filter(None, [self.target])]
        return [columns, [name for name in columns if name != self.target], features]

    def find_target(self, data: Dataset, spec: str | None) -> str:
        if spec is None and self.target is None:
            raise ValueError("The model does not know its target's column. Name it with --target.")
        target = str(self.target) if spec is None else data.find(spec)
        if target in (self.schema.input_names or ()):
            raise ValueError(f"The model learns from {target!r}, so that cannot be its target.")
        data.require(target)
        return target

    def table(
        self,
        data: Dataset,
        target: str | None = None,
        kept: Sequence[str] = (),
        grouped: Sequence[str] = (),
        changes: str = "warn",
    ) -> FileTable:
        """The model's columns, each of the model's kind; then any `grouped`, and the target.

        changes : what to do about other columns, as for `schema_changes`.
        """
        schema, others = self.schema, [target, self.target, *kept]
        if len(set(data.names) - set(others)) > schema.n_features:
            others += grouped
        names = schema.input_names or self._by_position(data, others)
        if not set(names) & set(data.names):
            raise ValueError(
                f"The data has none of the model's columns ({listed(names)}). "
                f"Its columns are {listed(data.names)}."
            )
        starts = {} if schema.sparse else dict(zip(names, schema.starts, strict=True))
        kinds = {name: self._kind(starts[name]) if starts else NUMBER for name in names}
        zones = {n: dict(schema.zones).get(j) for n, j in starts.items() if kinds[n] == TIME}
        notations = {name: schema.notations[j] for name, j in starts.items()}
        kinds |= {name: None for name in grouped if name not in kinds}
        known = {*kinds, *kept, *self.memory.get("columns", ()), target, self.target}
        added = [name for name in data.names if name not in known]
        if changes == "error":
            refuse_changes(added, [name for name in names if name not in data.names])
        elif added and changes == "learn" and schema.names:
            kinds |= dict.fromkeys(added)
            data.notes.append(f"New columns are learned: {listed(added)}.")
        elif added:
            data.notes.append(f"Columns that the model did not learn are ignored: {listed(added)}.")
        classes = np.empty(0) if self.classes is None else self.classes
        if target is not None:
            kinds[target] = (
                _LABEL_KINDS.get(family_of(classes), CATEGORY) if len(classes) else NUMBER
            )
        text, habits = self.memory.get("text", ()), self.memory.get("habits", {})
        labels = [str(label) for label in classes]
        return data.table(
            ColumnRequest(
                kinds, target, text, kept, labels, habits, zones, notations, schema.category_rule
            )
        )

    def _kind(self, j: int) -> str | None:
        """The kind that a column must have in the files. The schema takes vectors apart."""
        kind = self.schema.kinds[j]
        if kind == EMPTY or j in dict(self.schema.vectors):
            return None
        return CATEGORY if kind == TAGS else kind

    def _by_position(self, data: Dataset, others: list[str | None]) -> list[str]:
        names, width = data.names, self.schema.n_features
        if self.schema.sparse and SPARSE in names:
            data.align_indices(width)
            return [SPARSE]
        names = names if len(names) == width else [n for n in names if n not in others]
        if len(names) != width:
            raise ValueError(
                f"The model learned from {width} columns without names, "
                f"and the data has {len(names)}."
            )
        return names
