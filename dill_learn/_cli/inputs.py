"""A command's data as a table: for a new model, or in the terms of one that exists."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dill_learn._cli.cluster import run_each
from dill_learn._cli.console import tell_notes
from dill_learn._cli.files import Dataset, Options, Table
from dill_learn._cli.files.base import BOOLEAN, INTEGER, NUMBER, TEXT, TIME
from dill_learn._data.frames import listed

#: The key in `metadata_` of what `fit` remembers: "columns" (all of them, in the files'
#: order), "target", "text", "missing" and "habits".
MEMORY = "command"

_KINDS = {"number": NUMBER, "category": TEXT, "time": TIME, "empty": None}
_FLAGS = ["format", "encoding", "delimiter", "quote", "header", "skip_rows", "skip_footer"]
_FLAGS += ["decimal", "date_order"]


def open_data(
    args: Namespace, client: Any, layouts: Sequence[Sequence[str]] = (), missing: Sequence[str] = ()
) -> Dataset:
    marks = tuple(dict.fromkeys([*missing, *(mark.strip() for mark in args.missing)]))
    options = Options(missing=marks, **{flag: getattr(args, flag) for flag in _FLAGS})
    hints = [args.target] if getattr(args, "target", None) else []
    data = Dataset(args.data, options, layouts, hints, partial(run_each, client))
    tell_notes(data.notes)
    return data


def find_all(data: Dataset, specs: list[str]) -> list[str]:
    """The columns that repeated flags name. Commas separate names, unless a name holds them."""
    pieces = [p for spec in specs for p in ([spec] if spec in data.names else spec.split(","))]
    return list(dict.fromkeys(data.find(piece.strip()) for piece in pieces))


class Known:
    """What a model says about the files that it can take, whether `fit` or Python made it."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.memory: dict[str, Any] = dict(model.metadata_.get(MEMORY, {}))
        columns = model.describe()["columns"]
        self.named = hasattr(model, "feature_names_in_")
        self.kinds = {name: _KINDS[kind] for name, kind in columns.items()}
        target = self.memory.get("target", model.target_name_)
        self.target = None if target is None else str(target)

    def open(self, args: Namespace, client: Any) -> Dataset:
        features = list(self.kinds) if self.named else []
        columns = self.memory.get("columns") or [*features, *filter(None, [self.target])]
        layouts = [columns, [name for name in columns if name != self.target], features]
        return open_data(
            args, client, layouts if self.named else [], self.memory.get("missing", ())
        )

    def find_target(self, data: Dataset, spec: str | None) -> str:
        if spec is None and self.target is None:
            raise ValueError("The model does not know its target's column. Name it with --target.")
        target = str(self.target) if spec is None else data.find(spec)
        if self.named and target in self.kinds:
            raise ValueError(f"The model learns from {target!r}, so that cannot be its target.")
        data.require(target)
        return target

    def table(
        self,
        data: Dataset,
        target: str | None = None,
        kept: Sequence[str] = (),
        grouped: Sequence[str] = (),
    ) -> Table:
        """The model's columns, each of the model's kind; then any `grouped`, and the target."""
        others = [target, self.target, *kept]
        if len(set(data.names) - set(others)) > len(self.kinds):
            others += grouped
        kinds = dict(self.kinds) if self.named else self._by_position(data, others)
        if not set(kinds) & set(data.names):
            raise ValueError(
                f"The data has none of the model's columns ({listed(list(kinds))}). "
                f"Its columns are {listed(data.names)}."
            )
        kinds |= {name: None for name in grouped if name not in kinds}
        known = {*kinds, *kept, *self.memory.get("columns", ()), target, self.target}
        if added := [name for name in data.names if name not in known]:
            data.notes.append(f"Columns that the model did not learn are ignored: {listed(added)}.")
        if target is not None:
            kinds[target] = self._target_kind()
        data.survey(dict.fromkeys(kept) | kinds, kept)
        text, habits = self.memory.get("text", ()), self.memory.get("habits", {})
        labels = [str(label) for label in getattr(self.model, "classes_", ())]
        table = data.settle(kinds, text, habits, target, labels)
        tell_notes(data.notes)
        return table

    def pair(self, frame: Any, target: str) -> tuple[Any, Any]:
        """X and y for the model. A target under a new name must not replace the one it knows."""
        if target == self.model.target_name_:
            return frame, target
        return frame.drop(columns=target), frame[target]

    def _by_position(self, data: Dataset, others: list[str | None]) -> dict[str, str | None]:
        names = data.names
        names = names if len(names) == len(self.kinds) else [n for n in names if n not in others]
        if len(names) != len(self.kinds):
            raise ValueError(
                f"The model learned from {len(self.kinds)} columns without names, "
                f"and the data has {len(names)}."
            )
        return dict(zip(names, self.kinds.values(), strict=True))

    def _target_kind(self) -> str:
        if not hasattr(self.model, "classes_"):
            return NUMBER
        kinds = {"b": BOOLEAN, "i": INTEGER, "u": INTEGER, "f": INTEGER, "M": TIME}
        return kinds.get(np.asarray(self.model.classes_).dtype.kind, TEXT)


def require_rows(table: Table) -> None:
    if not table.parts:
        raise ValueError("The data has no rows.")
