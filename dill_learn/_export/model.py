"""What an export holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from dill_learn._core.jit import Floats2
from dill_learn._engine.outputs import ResultSpec, Threshold
from dill_learn._engine.plan import Plan
from dill_learn._engine.reader import Reader
from dill_learn._engine.requests import Output, Request
from dill_learn._engine.shard import Shard
from dill_learn._export import solved_credits  # noqa: F401  It registers its rule for contributions.
from dill_learn._pyramid.plan import PyramidPlan

_MOST_OUTPUTS = 2**16


@dataclass(frozen=True)
class Export:
    """To the engine this is a plan that only predicts, and that brings its own cells.

    tables : in the form that predicting reads.
    labels, order, class_weight : a classifier's, as in `ResultSpec`.
    flat : whether a regressor's y had one dimension.
    command : how the command read the files that the model learned from.
    threshold : a classifier's, as in `ModelState`.
    """

    reader: Reader
    plan: Plan
    tables: Mapping[str, Any]
    n_outputs: int
    flat: bool
    labels: np.ndarray | None
    order: np.ndarray | None
    class_weight: np.ndarray | None
    command: Mapping[str, Any] | None
    threshold: float | None = None

    @classmethod
    def of(
        cls,
        prediction: ResultSpec,
        plan: Plan,
        tables: Mapping[str, Any],
        n_outputs: int,
        command: Any,
    ) -> "Export":
        """`prediction` is the estimator's question for `predict`."""
        classes = prediction.labels, prediction.order, prediction.class_weight
        threshold = None if prediction.threshold is None else prediction.threshold.probability
        return cls(
            prediction.reader,
            plan,
            tables,
            n_outputs,
            prediction.flat,
            *classes,
            command,
            threshold,
        )

    def check(self) -> None:
        """Raises ValueError if the fields, which have come from a file, do not agree."""
        plan: Any = self.plan
        if not (isinstance(self.reader, Reader) and isinstance(plan, Plan)):
            raise ValueError("it has no columns or no plan")
        n = self.n_outputs
        if not (0 < n <= _MOST_OUTPUTS and n == cast(Any, plan).n_outputs):
            raise ValueError(f"it has {n!r} outputs")
        shape = (n,) if self.reader.classify else ()
        if {
            np.shape(cast(Any, array)) for array in (self.labels, self.order, self.class_weight)
        } != {shape}:
            raise ValueError("its labels do not match its outputs")
        if self.threshold is not None and not (shape and n > 1 and 0 <= self.threshold <= 1):
            raise ValueError(f"it has the threshold {self.threshold!r}")

    @cached_property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    def answers(self, kind: type[Request]) -> bool:
        return self.plan.answers(kind)

    def query(self, shard: Shard, X: Floats2, request: Request, threads: int) -> np.ndarray:
        """As `Plan.query`, but `shard` is not read."""
        if isinstance(self.plan, PyramidPlan):
            return self.plan.results(self.tables, X, request, threads)
        return self.plan.query(Shard(dict(self.tables)), X, request, threads)

    def spec(self, request: Request, name: str, **details: Any) -> ResultSpec:
        return ResultSpec(cast(Plan, self), self.reader, request, name, **details)

    def prediction(self) -> ResultSpec:
        if self.labels is not None:
            return self.about_classes("prediction", decide=True)
        columns = None if self.flat else tuple(range(self.n_outputs))
        return self.spec(Output(), "prediction", flat=self.flat, columns=columns)

    def about_classes(self, name: str, decide: bool) -> ResultSpec:
        assert self.labels is not None
        return self.spec(
            Output(),
            name,
            labels=self.labels,
            order=self.order,
            class_weight=self.class_weight,
            decide=decide,
            threshold=Threshold.of(self.threshold, self.order),
            columns=None if decide else tuple(self.labels.tolist()),
        )
