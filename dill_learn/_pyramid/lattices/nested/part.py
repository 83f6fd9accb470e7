"""The nested part: ensembles of lattices whose levels lie one inside another."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Keys1
from dill_learn._core.table import SumTable
from dill_learn._core.threads import in_threads
from dill_learn._engine.batch import Batch
from dill_learn._pyramid.encoding.view import View
from dill_learn._pyramid.lattices.nested.base import Lattice, Targets
from dill_learn._pyramid.lattices.nested.ensemble import Ensemble, padded_sum
from dill_learn._pyramid.lattices.nested.geometry import MOST_LEVELS, levels_of
from dill_learn._pyramid.lattices.nested.linear import LinearLattice
from dill_learn._pyramid.lattices.nested.rbf import RbfLattice
from dill_learn._pyramid.lattices.part import Outputs, Part, Step

# A level's depth counts the cells that most rows are in. On real tables, the thinly filled ones
# have made that 5 to 25 times as many.
_THIN_CELLS = 32


@dataclass(frozen=True)
class Nested(Part):
    """Ensembles, oldest first. Each lattice has a table, whose groups are its levels.

    multiple : how many rows each one that it learns stands for. It is above 1 only while a new
        ensemble learns the past from the sample.
    """

    ensembles: tuple[Ensemble, ...]
    multiple: float = 1.0

    @cached_property
    def lattices(self) -> dict[str, Lattice]:
        return {
            lattice.name: lattice for ensemble in self.ensembles for lattice in ensemble.lattices
        }

    @property
    def planned_outputs(self) -> int:
        return len(self.ensembles[-1].domain.class_shares)

    @property
    def uses_blas(self) -> bool:
        return any(isinstance(lattice, RbfLattice) for lattice in self.lattices.values())

    def with_fewer_ensembles(self) -> Self:
        """Without the older one that has the least say."""
        dropped = min(self.ensembles[:-1], key=lambda ensemble: ensemble.share)
        kept = [ensemble for ensemble in self.ensembles if ensemble is not dropped]
        whole = sum(ensemble.share for ensemble in kept)
        return replace(self, ensembles=tuple(replace(one, share=one.share / whole) for one in kept))

    def importances(self) -> Floats1:
        return padded_sum(*(ensemble.share * ensemble.importances for ensemble in self.ensembles))

    def widths(self, n_outputs: int) -> dict[str, int]:
        return {name: lattice.width(n_outputs) for name, lattice in self.lattices.items()}

    def nbytes(self, n_outputs: int) -> int:
        solutions = sum(8 * n_outputs * lattice.n_solved for lattice in self.lattices.values())
        return solutions + sum(ensemble.nbytes for ensemble in self.ensembles)

    def keys(self, X: Floats2) -> Iterator[tuple[str, np.ndarray]]:
        for ensemble in self.ensembles:
            view = ensemble.encoding.view(X)
            for lattice in ensemble.lattices:
                yield lattice.name, lattice.geometry.keys(view)

    def learn(
        self, table: Callable[[str], SumTable], batch: Batch, outputs: Outputs, threads: int
    ) -> None:
        self.learn_chunks(table, [batch], outputs, threads)

    def learn_chunks(
        self, table: Callable[[str], SumTable], chunks: list[Batch], outputs: Outputs, threads: int
    ) -> None:
        if self.multiple != 1:
            chunks = [replace(chunk, weight=chunk.weight * self.multiple) for chunk in chunks]
        for start in range(0, len(chunks), threads):
            for ensemble in self.ensembles:
                _learn(ensemble, table, chunks[start : start + threads], outputs, threads)

    def readable(self, name: str, table: SumTable, n_outputs: int) -> SumTable:
        return self.lattices[name].readable(table, n_outputs)

    def count(self, name: str, keys: Keys1) -> np.ndarray:
        return np.bincount(levels_of(keys), minlength=MOST_LEVELS)

    def expected_cells(self, name: str, n_rows: int) -> float:
        depths = self.lattices[name].geometry.depths
        return float(np.minimum(_THIN_CELLS * 2**depths, n_rows).sum())

    def steps(self, n_outputs: int) -> list[Step]:
        """A parent already holds the sums of its children, so the rest of the model is as if a
        dropped level had never been."""
        levels = [
            (float(depth + np.log2(lattice.width(n_outputs))), level, name)
            for name, lattice in self.lattices.items()
            for level, depth in enumerate(lattice.geometry.depths)
            if level
        ]
        return [Step(size, (name,), level) for size, level, name in sorted(levels, reverse=True)]

    def coarsened(self, steps: Sequence[Step]) -> tuple[Self, str]:
        kept = {step.tables[0]: step.group for step in steps}
        note = (
            f"{len(steps)} fine level(s), in {len(kept)} of {len(self.lattices)} lattices, "
            "were folded into their parents"
        )
        return self._first(kept), note

    def keeps(self, name: str, table: SumTable) -> np.ndarray:
        lattice, weights = self.lattices[name], table.values[:, 0]
        return (levels_of(table.keys) < len(lattice.geometry)) & (weights > lattice.negligible)

    def same_tables(self, previous: Self) -> bool:
        return all(previous.lattices[name] is lattice for name, lattice in self.lattices.items())

    def shared_with(self, other: Self) -> Self | None:
        if [ensemble.origin for ensemble in self.ensembles] != [
            ensemble.origin for ensemble in other.ensembles
        ]:
            return None
        return self._first(
            {name: len(lattice.geometry) for name, lattice in other.lattices.items()}
        )

    def _first(self, n_levels: Mapping[str, int]) -> Self:
        """With at most so many levels in each lattice that is named."""

        def cut(lattice: Lattice) -> Lattice:
            return lattice.first(n_levels.get(lattice.name, MOST_LEVELS))

        return replace(self, ensembles=tuple(ensemble.changed(cut) for ensemble in self.ensembles))

    def lattice_counts(self) -> Counter[str]:
        return Counter(lattice.kind for lattice in self.lattices.values())

    def describe(self) -> dict[str, Any]:
        return {
            "levels": max(len(lattice.geometry) for lattice in self.lattices.values()),
            "generations": len(self.ensembles),
        }


def _encoded(
    ensemble: Ensemble, outputs: Outputs, threads: int, chunk: Batch
) -> tuple[View, Targets]:
    view = ensemble.encoding.view(chunk.X, threads)
    y = chunk.y if outputs.classify else (chunk.y - ensemble.centre) / ensemble.scale
    for lattice in ensemble.lattices:
        if isinstance(lattice, LinearLattice):
            view.features(lattice.features)  # Or else each lattice's thread would compute them.
    return view, Targets(y, chunk.weight, *outputs)


def _learn(
    ensemble: Ensemble,
    table: Callable[[str], SumTable],
    chunks: list[Batch],
    outputs: Outputs,
    threads: int,
) -> None:
    """Threads encode a chunk each, if there are enough. Then they take a lattice each, but share
    the rows of an rbf lattice, which has one cell."""
    across, within = (threads, 1) if len(chunks) == threads else (1, threads)
    encoded = in_threads(partial(_encoded, ensemble, outputs, within), chunks, across)

    def learn(pair: tuple[Lattice, SumTable]) -> None:
        for view, targets in encoded:
            pair[0].learn(pair[1], view, targets)

    threaded = []
    for lattice in ensemble.lattices:
        if isinstance(lattice, RbfLattice):
            for view, targets in encoded:
                lattice.learn(table(lattice.name), view, targets, threads)
        else:
            threaded.append((lattice, table(lattice.name)))
    if threads > 1:  # The slowest go first, so that no thread is left alone with one at the end.
        threaded.sort(key=lambda pair: -pair[1].nbytes)
    in_threads(learn, threaded, threads)
