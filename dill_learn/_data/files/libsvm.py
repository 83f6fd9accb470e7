"""LIBSVM's sparse text: a label, then index:value pairs. What a row leaves out is zero."""

import io
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dill_learn._data.files.base import PART_CELLS, Span
from dill_learn._data.files.lines import TextSource
from dill_learn._data.matrix import MAX_DENSIFIED_COLUMNS
from dill_learn._data.sparse import ENTRIES, SPARSE

_LABEL = "label"


@dataclass
class Libsvm(TextSource):
    """A narrow file has a column for each index. A wide one has a single column of `ENTRIES`.

    first, width : the lowest index, if that is 0, and otherwise 1; and the highest plus 1.
    shift : what is taken from each index of a wide file.
    """

    absent = 0.0

    first: int = 1
    width: int = 1
    shift: int = 0

    def open(self, expected: frozenset[str]) -> list[Span]:
        spans, first, width, row_bytes = self.cut(), 1, 1, np.inf
        for span in spans:
            X, _ = self._load(span, [])
            first, width = min(first, X.indices.min(initial=1)), max(width, X.shape[1])
            row_bytes = min(row_bytes, (span.stop - span.start) / max(X.shape[0], 1))
        self.first, self.width = int(first), width
        if width - first > MAX_DENSIFIED_COLUMNS or SPARSE in expected:
            self.names, self.usual_target = [_LABEL, SPARSE], _LABEL
            self.declared = {_LABEL: pa.float64(), SPARSE: ENTRIES}
            return spans
        self.names = [_LABEL, *(f"feature_{j}" for j in range(first, width))]
        self.declared, self.usual_target = dict.fromkeys(self.names, pa.float64()), _LABEL
        # Parts are read dense, so their size follows from the number of columns.
        part_bytes = row_bytes * PART_CELLS / max(width, len(expected))
        if part_bytes >= self.options.part_bytes:
            return spans
        self.options = replace(self.options, part_bytes=int(part_bytes))
        return self.cut()

    def read(self, span: Span, names: list[str], notes: list[str]) -> pa.Table:
        X, y = self._load(span, notes)
        if SPARSE in self.declared:
            parts = X.indptr.astype(np.int32), X.indices.astype(np.int32) - self.shift, X.data
            return pa.table({_LABEL: y, SPARSE: pa.MapArray.from_arrays(*parts)})
        wanted, dense = set(names), X.toarray(order="F")
        columns = {n: dense[:, j] for j in range(X.shape[1]) if (n := f"feature_{j}") in wanted}
        return pa.table({_LABEL: y, **columns})

    def _load(self, span: Span, notes: list[str]) -> tuple[Any, np.ndarray]:
        from sklearn.datasets import load_svmlight_file

        block = self.block(span, notes)
        try:
            return load_svmlight_file(io.BytesIO(block), zero_based=True)
        except OverflowError:
            raise ValueError(f"it has an index above the limit, {2**31 - 1:,}.") from None
        except ValueError as error:
            bad = (
                k for k, line in enumerate(block.decode().split("\n")) if not is_libsvm_line(line)
            )
            where = next((self.line(span.index, k) for k in bad), "it")
            raise ValueError(f"{where} is not valid LIBSVM: {error}.") from None


def is_libsvm_line(line: str) -> bool:
    number = r"[-+]?(\d[\d.]*|\.\d+|nan|inf)(e[-+]?\d+)?"
    pattern = rf"\s*({number}(\s+qid:\d+)?(\s+\d+:{number})*+)?\s*(#.*)?"
    return re.fullmatch(pattern, line, re.IGNORECASE) is not None
