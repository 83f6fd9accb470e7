"""A `Grid`'s settings, checked and frozen."""

from dataclasses import dataclass

from dill_learn.cells import Cell
from dill_learn.cells._compiled import CompiledCell
from dill_learn.neighborhoods import Neighborhood
from dill_learn.projections import Projection
from dill_learn.similarities import Similarity
from dill_learn.targets import TargetRule


@dataclass(frozen=True)
class Rules:
    spacing: float
    neighborhood: Neighborhood
    similarity: Similarity
    projection: Projection | None
    targets: TargetRule
    cell: Cell | CompiledCell
    batch_size: int
    max_rounds: int
    tolerance: float
    scale: bool
    fallback: str
    seed: int
