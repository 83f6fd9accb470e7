"""What the planner keeps of sampled rows beside their values: their cells as they stood, and what
the model said of them before it had learned them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dill_learn._core.jit import Floats2, Ints1, Keys1
from dill_learn._engine.batch import Batch


@dataclass(frozen=True)
class PastCells:
    """For each row, by its key: its recent cells at the tick `cutoffs`, discounted to then.

    cells : by the lattice's label, (n, width) in single precision.
    """

    keys: Keys1
    cutoffs: Ints1
    cells: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        return 16 * len(self) + sum(cells.nbytes for cells in self.cells.values())

    def take(self, rows: np.ndarray) -> "PastCells":
        cells = {label: sums[rows] for label, sums in self.cells.items()}
        return PastCells(self.keys[rows], self.cutoffs[rows], cells)

    def only(self, labels: Sequence[str]) -> "PastCells":
        return replace(self, cells={label: self.cells[label] for label in labels})

    def widened(self, width: int) -> "PastCells":
        """For a model that has gained classes, or has unlearned its last ones."""
        cells = {
            label: np.pad(sums[:, :width], ((0, 0), (0, max(width - sums.shape[1], 0))))
            for label, sums in self.cells.items()
        }
        return replace(self, cells=cells)

    @staticmethod
    def join(pieces: Sequence["PastCells"]) -> "PastCells":
        """With the lattices that they all have."""
        if len(pieces) == 1:
            return pieces[0]
        labels = [label for label in pieces[0].cells if all(label in one.cells for one in pieces)]
        width = max(sums.shape[1] for piece in pieces for sums in piece.cells.values())
        wide = [piece.widened(width).cells for piece in pieces]
        return PastCells(
            np.concatenate([piece.keys for piece in pieces]),
            np.concatenate([piece.cutoffs for piece in pieces]),
            {label: np.concatenate([cells[label] for cells in wide]) for label in labels},
        )


def appended(pieces: tuple[PastCells, ...], new: PastCells) -> tuple[PastCells, ...]:
    """Pieces are of falling size, so that a small call copies few rows."""
    joined = [*pieces, new]
    while len(joined) > 1 and len(joined[-2]) < 2 * len(joined[-1]):
        joined[-2:] = [PastCells.join(joined[-2:])]
    return tuple(joined)


@dataclass(frozen=True)
class Scored:
    """The latest rows, oldest call first, with what was said of them before they were learned.

    so_far, forecast : (n, outputs), the answer before the forecast, and that of its own trees.
    """

    rows: Batch
    so_far: Floats2
    forecast: Floats2

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.so_far.nbytes + self.forecast.nbytes

    @property
    def answers(self) -> tuple[Floats2, Floats2]:
        return self.so_far, self.forecast

    def take(self, rows: np.ndarray) -> "Scored":
        return Scored(self.rows.take(rows), self.so_far[rows], self.forecast[rows])

    def followed_by(self, later: "Scored", most: int) -> "Scored":
        """With at most so many rows. Rows with other columns or classes start afresh."""
        if (self.rows.X.shape[1], self.so_far.shape[1]) != (
            later.rows.X.shape[1],
            later.so_far.shape[1],
        ):
            return later
        both = Scored(
            Batch.join([self.rows, later.rows]),
            np.vstack([self.so_far, later.so_far]),
            np.vstack([self.forecast, later.forecast]),
        )
        return both.take(np.arange(len(both))[-most:]) if len(both) > most else both
