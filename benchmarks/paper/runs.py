"""Repeats of one row, kept on disk so that a later run adds to them."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sklearn

from benchmarks.paper import protocol
from benchmarks.paper.published import Row


def paper_repeats(row: Row) -> int:
    return 10 if isinstance(row.data, str) else 100


@dataclass(frozen=True)
class Runs:
    """`compiled` is for the lasso and the SVM. `mixed` draws PIE's training images at random."""

    data: Path
    output: Path
    max_rounds: int
    tolerance: float
    capped: bool = True
    compiled: bool = True
    mixed: bool = False
    authors_step: bool = False

    def rounds(self, row: Row) -> int:
        """The most rounds for a batch. Cells that are fitted anew in each round get fewer."""
        caps = {"ILL(RF)": 10, "ILL(KNN)": 20} if self.capped else {}
        return min(self.max_rounds, caps.get(row.model, self.max_rounds))

    def results(self, row: Row) -> np.ndarray:
        """A line for each repeat so far: the row's figure first, and processor seconds last."""
        path = self._path(row)
        return np.array(json.loads(path.read_text())) if path.exists() else np.empty((0, 2))

    def extend(self, row: Row, repeats: int, seconds: float) -> None:
        """Repeat until there are `repeats` results, or all of them have taken `seconds`."""
        results = self.results(row).tolist()
        while len(results) < repeats and sum(result[-1] for result in results) < seconds:
            started = time.process_time()
            results.append([*self._once(row, len(results)), time.process_time() - started])
            self.output.mkdir(parents=True, exist_ok=True)
            draft = self._path(row).with_suffix(".part")
            draft.write_text(json.dumps(results))
            draft.replace(self._path(row))

    def _once(self, row: Row, seed: int) -> list[float]:
        model = protocol.model_of(row, self.rounds(row), self.tolerance, self.compiled)
        if self.authors_step and row.model.startswith("ILL"):
            model.set_params(layout__targets=protocol.AuthorsStep())
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            try:
                if isinstance(row.data, str):
                    return protocol.generalization(model, row.data, self.data, self.mixed, seed)
                return protocol.retention(model, row.data, seed)
            except FloatingPointError:
                return [np.nan] * (2 if isinstance(row.data, str) else 1)

    def _path(self, row: Row) -> Path:
        settings = [row.data, row.model, row.spacing, row.k, row.dimensions]
        settings += [self.rounds(row), self.tolerance]
        settings += ["sklearn"] * (not self.compiled and row.cell in ("Lasso", "SVM"))
        settings += ["authors"] * (self.authors_step and row.model.startswith("ILL"))
        settings += ["mixed"] * (self.mixed and row.data == "PIE")
        return self.output / f"{'_'.join(map(str, settings))}.json"
