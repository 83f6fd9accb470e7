"""The rows of a command as a model takes them: features, targets and weights."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dill_learn._cli.inputs import Known
from dill_learn._dask.files import frame_of
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.table import FileTable


@dataclass(frozen=True)
class Labelled:
    """`targets` and `weight` are columns of the table."""

    data: Dataset
    table: FileTable
    targets: list[str]
    weight: str | None

    @property
    def target(self) -> str:
        """The one that the files are searched for."""
        return self.targets[0]

    def arguments(self, model: Any = None) -> tuple[Any, Any, Any]:
        """X, y and the weights, for a model that has learned or for a new one."""
        frame, weights = frame_of(self.table), None
        if self.weight is not None:
            frame, weights = frame.drop(columns=self.weight), frame[self.weight]
        if len(self.targets) > 1:
            return frame.drop(columns=self.targets), frame[self.targets], weights
        X, y = (frame, self.target) if model is None else Known(model).pair(frame, self.target)
        return X, y, weights


def labelled(
    args: Namespace, model: Any, client: Any, learning: bool = False, by: Sequence[str] = ()
) -> Labelled:
    """The files that the command names, read as the model's were."""
    known = Known(model)
    data = known.open(args, client)
    targets = targets_in(data, known, args.target)
    weight = weight_column(data, args.weight or known.memory.get("weight"), targets)
    if weight in (known.schema.names or ()):
        raise ValueError(f"The model learns from {weight!r}, so that cannot be the weights.")
    further = [*targets[1:], *data.find_all(by), *filter(None, [weight])]
    table = known.table(data, targets[0], grouped=further, learning=learning)
    return Labelled(data, table, targets, weight)


def targets_in(data: Dataset, known: Known, spec: str | None) -> list[str]:
    if spec is not None:
        return [known.find_target(data, name) for name in data.find_all([spec])]
    return [known.find_target(data, name) for name in known.schema.outputs or [None]]


def weight_column(data: Dataset, spec: str | None, targets: list[str]) -> str | None:
    if spec is None:
        return None
    name = data.find(spec)
    if name in targets:
        raise ValueError(f"{name!r} is the target, so it cannot be the weights.")
    return name
