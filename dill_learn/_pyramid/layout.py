"""The default layout."""

from numbers import Integral
from typing import Any

from sklearn.base import clone

from dill_learn._core.plugin import check_choice
from dill_learn._engine.planner import Layout, Planner
from dill_learn._pyramid.hosting import HostingPlanner
from dill_learn._pyramid.planner import PyramidPlanner
from dill_learn._pyramid.planning.effort import EFFORTS
from dill_learn._pyramid.planning.fading.planner import fading_planner
from dill_learn.cells._adaptor import Adaptor
from dill_learn.cells.base import Cell

_CELLS = ("auto", "vector", "linear", "rbf")


class Pyramid(Layout):
    """Several lattices of nested levels, planned on a sample of the rows.

    Parameters
    ----------
    n_lattices : int, optional
        How many lattices each kind of cell gets. More are smoother, slower and larger. By
        default the planner chooses.
    sample_size : int
        The most rows that plans are made from. The sample also stays within a quarter of
        `max_memory`.
    replan : bool
        Keep the sample, and plan again when a review of new rows finds cause. If False, the
        first call's plan is final and the sample is thrown away.
    effort : "fast", "auto" or "best"
        How much planning may spend on trees. "fast" has no summed lattices and a small blend.
        "auto" spends in proportion to the sample, and "best" about five times as much.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, Pyramid
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Pyramid(n_lattices=4, effort="fast")).fit(X, y)
    >>> model.predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        n_lattices: int | None = None,
        sample_size: int = 100_000,
        replan: bool = True,
        effort: str = "auto",
    ) -> None:
        self.n_lattices = n_lattices
        self.sample_size = sample_size
        self.replan = replan
        self.effort = effort

    def _start(self, cell: Any, forgetting: float | str | None, seed: int) -> Planner:
        n_lattices = None if self.n_lattices is None else _counted("n_lattices", self.n_lattices)
        sample_size = _counted("sample_size", self.sample_size)
        check_choice(self, "effort", *EFFORTS)
        if forgetting is not None:
            replan = bool(self.replan)
            return fading_planner(cell, forgetting, n_lattices, sample_size, replan, seed)
        if isinstance(cell, str) and cell in _CELLS:
            return PyramidPlanner(
                cell, n_lattices, sample_size, bool(self.replan), seed, effort=self.effort
            )
        model = clone(cell) if isinstance(cell, Cell) else Adaptor(cell, refit=True)
        model._check()
        if isinstance(model, Adaptor):
            model.estimator = clone(cell, safe=False)
        vectors = PyramidPlanner("vector", n_lattices or 2, sample_size, bool(self.replan), seed)
        return HostingPlanner(vectors, model)


def _counted(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}.")
    return int(value)
