"""What a plan can be asked of some rows. Every plan answers `Output` and `Support`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    """`Plan.answers` tells which kinds a plan takes."""


@dataclass(frozen=True)
class Output(Request):
    """(n, outputs): the prediction, or a score for each class that the engine clips at 0 and
    scales to a sum of 1."""


@dataclass(frozen=True)
class Support(Request):
    """(n,): the weight of the learned rows that are like each row."""


@dataclass(frozen=True)
class Interval(Request):
    """Of a regressor, (n, 3 * outputs): the lower and the upper bound of each output in turn, and
    after them all the predictions. With `quantiles`, the answer to those follows, for one pass."""

    coverage: float
    quantiles: "Quantiles | None" = None

    @property
    def levels(self) -> tuple[float, float]:
        return (1 - self.coverage) / 2, (1 + self.coverage) / 2


@dataclass(frozen=True)
class Quantiles(Request):
    """Of a regressor, (n, outputs * levels): those of each output in turn."""

    levels: tuple[float, ...]


@dataclass(frozen=True)
class Contributions(Request):
    """(n, columns + 1): how far each column moved one output, and then where it started from.

    preference : a number for each output. A regressor explains the target that is preferred. A
        classifier explains the class whose probability times its preference is greatest.
    """

    preference: tuple[float, ...]


@dataclass(frozen=True)
class Inspection(Request):
    """A look at the cells themselves, for a few rows in the coordinator's process."""


@dataclass(frozen=True)
class Explanation(Inspection):
    """(n,) objects: a list of `explanation.Share`s for each row."""


@dataclass(frozen=True)
class Outline(Inspection):
    """(n,): the key of each row's cell in one lattice, or 0 if that cell has no rows. Rows with
    one key are drawn as one cell. A `lattice` or a `level` of -1 is left to the plan."""

    lattice: int = -1
    level: int = -1
