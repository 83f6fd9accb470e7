"""The estimators' parameters, and how they and a call's arguments reach the engine."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import pyarrow as pa

from dill_learn import _data as tables
from dill_learn._core.threads import thread_count
from dill_learn._engine.model import Model
from dill_learn._engine.reader import Part, Reader
from dill_learn._engine.settings import Settings
from dill_learn._engine.source import MemorySource, Source, is_lazy
from dill_learn._estimators import columns, parameters
from dill_learn._estimators.fitted import ModelHolder


def _features_and_targets(X: Any, names: list[str]) -> tuple[Any, Any]:
    table = X if is_lazy(X) else tables.as_table(X)
    if isinstance(table, pa.Table):
        return table.drop_columns(names), table.select(names)
    return table.drop(columns=names), table[names]


class Arguments(ModelHolder):
    _classify: ClassVar[bool]

    def __init__(
        self,
        *,
        cell: Any = "auto",
        layout: Any = "auto",
        max_memory: int | str = "1GB",
        time: Any = "auto",
        window: Any = None,
        forgetting: float | str | None = None,
        column_kinds: Mapping[Any, str] | None = None,
        monotonic_cst: Mapping[Any, int] | None = None,
        missing_target: str = "error",
        schema_changes: str = "warn",
        data_changes: str = "warn",
        n_jobs: int | None = None,
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.cell = cell
        self.layout = layout
        self.max_memory = max_memory
        self.time = time
        self.window = window
        self.forgetting = forgetting
        self.column_kinds = column_kinds
        self.monotonic_cst = monotonic_cst
        self.missing_target = missing_target
        self.schema_changes = schema_changes
        self.data_changes = data_changes
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def _settings(self, streaming: bool = True, declared: Any = None) -> Settings:
        return Settings(
            parameters.memory_bytes(self.max_memory),
            thread_count(self.n_jobs),
            streaming,
            None if declared is None else tables.read_labels(declared)[0],
        )

    def _source(
        self, X: Any, y: Any, sample_weight: Any, by: Any = None
    ) -> tuple[Source, Hashable | None]:
        """The rows of a call, and the name of the target's column if `y` is one."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if isinstance(sample_weight, str):
            raise ValueError(
                f"sample_weight takes the weights, not a column's name. Pass X[{sample_weight!r}], "
                "and drop that column from X."
            )
        target = tables.named_target(y, X, several=not self._classify)
        if isinstance(target, tuple):
            X, y = _features_and_targets(X, list(target))
            target = None
        elif target is not None:
            y = None
        if any(map(is_lazy, (X, y, sample_weight, by))):
            from dill_learn._dask import source_of

            return source_of(X, y, sample_weight, by), target
        return MemorySource(Part.of(X, y, sample_weight, by)), target

    def _reader(self, model: Model, target: Hashable | None) -> Reader:
        reader = model.state.reader
        drop = parameters.drops_missing(self.missing_target)
        if target is None:
            target = reader.target
        strict = columns.checked_choice(self.schema_changes) == "error"
        if (target, drop, strict) == (reader.target, reader.drop_missing, reader.strict):
            return reader
        return replace(reader, target=target, drop_missing=drop, strict=strict)
