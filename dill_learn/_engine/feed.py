"""A surveyed source, as the batches that a plan learns."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dill_learn._core.records import changed
from dill_learn._engine.batch import Batch
from dill_learn._engine.classes import Classes
from dill_learn._engine.outliers import Bounds
from dill_learn._engine.parts import Parts
from dill_learn._engine.reader import Part, Reader, digest
from dill_learn._engine.survey import Receipt


@dataclass(frozen=True)
class Loader:
    """Makes the batch that a plan learns from a part. It is small, and travels to workers."""

    reader: Reader
    classes: Classes | None
    sign: float = 1.0
    bounds: Bounds | None = None  # What targets and weights are clipped to.

    def load(self, part: Part, index: int, receipt: Receipt, start: int) -> Batch:
        """Read a part again, and check that it is what was surveyed."""
        batch = self.reader.read(part).batch
        if digest(batch) != receipt.digest:
            raise RuntimeError(
                f"Part {index} of the input gave other rows when it was read again "
                f"({receipt.n_rows} rows, then {len(batch)}). A source must repeat: seed any "
                "random step, or write the data to Parquet first."
            )
        return self.numbered(batch, start)

    def numbered(self, batch: Batch, start: int) -> Batch:
        """Turn label codes into class positions."""
        batch = self.bounds.clipped(batch) if self.bounds else batch
        y = batch.y
        if self.classes is not None and len(y):
            y = self.classes.positions(y).astype(np.float64)
        weight = batch.weight if self.sign == 1 else self.sign * batch.weight
        return changed(batch, y=y, weight=weight, start=start)


class Feed:
    """A surveyed source, as one run of rows. Part i is rows `offsets[i]` to `offsets[i + 1]`.

    origin : how many rows the model had learned before row 0.
    """

    def __init__(
        self, source: Parts, loader: Loader, receipts: tuple[Receipt, ...], origin: int
    ) -> None:
        self.source, self.loader, self.receipts, self.origin = source, loader, receipts, origin
        self.offsets = [0, *accumulate(receipt.n_rows for receipt in receipts)]
        self._last: tuple[int, Batch] | None = None

    @property
    def n_rows(self) -> int:
        return self.offsets[-1]

    def part_at(self, row: int) -> int:
        return bisect_right(self.offsets, row) - 1

    def batch(self, index: int) -> Batch:
        """One part's batch, in this process."""
        if self._last is None or self._last[0] != index:
            source = self.source
            loader = self.loader
            start = self.origin + self.offsets[index]
            if source.volatile:
                batch = loader.load(source.part(index), index, self.receipts[index], start)
            else:
                batch = loader.numbered(source.rows(index, loader.reader).batch, start)
            self._last = index, batch
        return self._last[1]

    def between(self, first: int, stop: int) -> Batch:
        """Rows `first` to `stop`, in this process."""
        if len(self.receipts) == 1 and (first, stop) == (0, self.n_rows):
            return self.batch(0)
        return Batch.join(
            [
                self.batch(i).slice(max(first - self.offsets[i], 0), stop - self.offsets[i])
                for i in range(self.part_at(first), self.part_at(stop - 1) + 1)
            ]
        )
