"""The `Grid` that users configure."""

from typing import Any, Self

from sklearn.base import clone

from dill_learn._core.plugin import check_choice, check_count, check_number
from dill_learn._engine.planner import Layout, Planner
from dill_learn._grid.planner import GridPlanner
from dill_learn._grid.rules import Rules
from dill_learn.cells import RBF, Cell, Linear, Vector
from dill_learn.cells._adaptor import Adaptor
from dill_learn.cells._compiled import CompiledCell
from dill_learn.neighborhoods import KNearest, Neighborhood
from dill_learn.projections import Projection, TransformerProjection
from dill_learn.similarities import ScaledGaussian, Similarity
from dill_learn.targets import Direct, LeastChange, TargetRule

_NAMED_CELLS = {"auto": Vector, "vector": Vector, "linear": Linear, "rbf": RBF}
_DEFAULTS = {"neighborhood": KNearest, "similarity": ScaledGaussian, "targets": LeastChange}


class Grid(Layout):
    """The Infinite Lattice Learner as Lovinger and Valova published it.

    A model stands at each point of one grid. A row is answered by the points near it, weighted
    by similarity, and teaches each of them a target that corrects that answer. The result
    depends on the order of rows and on `batch_size`, but not on how they are partitioned.

    Parameters
    ----------
    spacing : float
        The distance between grid points, in the units of the features or their projection.
    neighborhood : Neighborhood, optional
        By default `KNearest(5)`.
    similarity : Similarity, optional
        By default `ScaledGaussian()`.
    projection : Projection or transformer, optional
        Locates rows in fewer dimensions. Cells still see every feature.
    targets : TargetRule, optional
        By default `LeastChange()`, which takes one step; for cells that are classifiers,
        `Direct()`.
    batch_size : int
        Each call's rows are learned in consecutive batches of this many.
    max_rounds : int
        How often a batch may be taught. Above 1, it is taught until it converges.
    tolerance : float
        The mean squared error at which a batch has converged.
    scale : bool
        Map each numeric feature's range in the first 1,000 rows to -1 to 1.
    fallback : "mean" or "zero"
        What an untrained cell answers. "mean" is the blend of the row's trained cells or, if it
        has none, the mean of all targets so far.

    Examples
    --------
    >>> from dill_learn import Grid, LatticeClassifier
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> model = LatticeClassifier(layout=Grid(spacing=0.5))
    >>> model.fit(X, y).predict([[1], [9]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        spacing: float = 1.0,
        *,
        neighborhood: Neighborhood | None = None,
        similarity: Similarity | None = None,
        projection: Any = None,
        targets: TargetRule | None = None,
        batch_size: int = 100,
        max_rounds: int = 1,
        tolerance: float = 0.002,
        scale: bool = False,
        fallback: str = "mean",
    ) -> None:
        self.spacing = spacing
        self.neighborhood = neighborhood
        self.similarity = similarity
        self.projection = projection
        self.targets = targets
        self.batch_size = batch_size
        self.max_rounds = max_rounds
        self.tolerance = tolerance
        self.scale = scale
        self.fallback = fallback

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A default can be reached too, as in `neighborhood__k`.

        Parameters
        ----------
        **params
            Values by name.

        Examples
        --------
        >>> from dill_learn import Grid
        >>> Grid().set_params(neighborhood__k=3).neighborhood.k
        3
        """
        for name, default in _DEFAULTS.items():
            nested = any(key.startswith(f"{name}__") for key in params)
            if nested and params.get(name, getattr(self, name)) is None:
                params[name] = default()
        return super().set_params(**params)

    def _start(self, cell: Any, forgetting: float | str | None, seed: int) -> Planner:
        if forgetting is not None:
            raise ValueError(
                f"A Grid takes no forgetting (got {forgetting!r}): each batch already overwrites "
                "the cells that it reaches. Leave it at None, or use a Pyramid."
            )
        check_number(self, "spacing")
        check_number(self, "tolerance", closed=True)
        check_count(self, "batch_size")
        check_count(self, "max_rounds")
        check_choice(self, "scale", True, False)
        check_choice(self, "fallback", "mean", "zero")
        model = _cell(cell)
        classifies = isinstance(model, Adaptor) and model.traits.classifies
        rules = Rules(
            spacing=float(self.spacing),
            neighborhood=self._part("neighborhood", Neighborhood, KNearest()),
            similarity=self._part("similarity", Similarity, ScaledGaussian()),
            projection=self._projection(),
            targets=self._part("targets", TargetRule, Direct() if classifies else LeastChange()),
            cell=model,
            batch_size=int(self.batch_size),
            max_rounds=int(self.max_rounds),
            tolerance=float(self.tolerance),
            scale=bool(self.scale),
            fallback=self.fallback,
            seed=seed,
        )
        return GridPlanner(rules)

    def _projection(self) -> Projection | None:
        if self.projection is None:
            return None
        if hasattr(self.projection, "transform") and not isinstance(self.projection, type):
            return _checked(TransformerProjection(self.projection))
        return self._part("projection", Projection, None)

    def _part(self, name: str, family: type, default: Any) -> Any:
        part = getattr(self, name)
        if part is not None and not isinstance(part, family):
            home = family.__module__.removesuffix(".base")
            raise ValueError(
                f"{name} of Grid must be None or an instance of {home}.{family.__name__}, "
                f"not {part!r}."
            )
        return default if part is None else _checked(part)


def _checked(part: Any) -> Any:
    """A copy, so that a later `set_params` cannot move a model's cells."""
    part._check()
    return clone(part)


def _cell(cell: Any) -> Cell | CompiledCell:
    if isinstance(cell, str) and cell in _NAMED_CELLS:
        return _NAMED_CELLS[cell]()
    return _checked(cell if isinstance(cell, Cell | CompiledCell) else Adaptor(cell))
