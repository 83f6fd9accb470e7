"""The rows of a command as a model takes them: features, targets and weights."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dill_learn._cli.inputs import Known
from dill_learn._dask.files import frame_of
from dill_learn._data.files.dataset import Dataset
from dill_learn._data.files.table import Table


@dataclass(frozen=True)
class Labelled:
    """`target` and `weight` are columns of the table."""

    data: Dataset
    table: Table
    target: str
    weight: str | None

    def arguments(self, model: Any = None) -> tuple[Any, Any, Any]:
        """X, y and the weights, for a model that has learned or for a new one."""
        frame, weights = frame_of(self.table), None
        if self.weight is not None:
            frame, weights = frame.drop(columns=self.weight), frame[self.weight]
        X, y = (frame, self.target) if model is None else Known(model).pair(frame, self.target)
        return X, y, weights


def labelled(
    args: Namespace, model: Any, client: Any, learning: bool = False, by: Sequence[str] = ()
) -> Labelled:
    """The files that the command names, read as the model's were."""
    known = Known(model)
    data = known.open(args, client)
    target = known.find_target(data, args.target)
    weight = weight_column(data, args.weight or known.memory.get("weight"), target)
    if weight in (known.schema.names or ()):
        raise ValueError(f"The model learns from {weight!r}, so that cannot be the weights.")
    further = [*data.find_all(by), *filter(None, [weight])]
    return Labelled(
        data, known.table(data, target, grouped=further, learning=learning), target, weight
    )


@contextmanager
def unless_empty() -> Iterator[None]:
    """Leave the block if the files have not so much as a header."""
    try:
        yield
    except ValueError as error:
        if not str(error).endswith((" is empty.", "All the files are empty.")):
            raise


def weight_column(data: Dataset, spec: str | None, target: str) -> str | None:
    if spec is None:
        return None
    name = data.find(spec)
    if name == target:
        raise ValueError(f"{name!r} is the target, so it cannot be the weights.")
    return name
