"""`check`: what is wrong with new rows, before they are learned."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from dill_learn import _data as tables
from dill_learn._core.warn import warn
from dill_learn._engine.batch import Batch
from dill_learn._engine.checking.comparison import (
    LEAST_ROWS,
    ColumnFinding,
    Comparison,
    with_outliers,
)
from dill_learn._engine.model import Model
from dill_learn._engine.reader import Part, Reader, ReadPart
from dill_learn._engine.source import Source
from dill_learn._engine.survey import Surveyor


@dataclass(frozen=True)
class _WithoutTargets(Reader):
    def read(self, part: Part) -> ReadPart:
        return super().read(part._replace(y=np.zeros(tables.n_rows(part.X))))


def _no_rows(batch: Batch) -> Batch:
    return batch.take(np.empty(0, np.intp))


def findings_frame(
    model: Model, reader: Reader, source: Source, threads: int, labelled: bool
) -> pd.DataFrame:
    reader = replace(reader, strict=False)
    if not labelled:
        given: dict[str, Any] = {one.name: getattr(reader, one.name) for one in fields(reader)}
        reader = replace(_WithoutTargets(**given), classify=False)
    try:
        found = source.survey(Surveyor(reader, _no_rows, previews=True), threads)
        for note in (*found.notes, *found.leaks.notes()):
            warn(note)
        width = found.picked.y.shape[1]
        if labelled and found.n_rows and not reader.classify and width != model.state.n_outputs:
            raise ValueError(
                f"y has {width} column(s), but the model predicts {model.state.n_outputs}."
            )
        findings = []
        if found.n_rows >= LEAST_ROWS:
            findings = Comparison(model, source, found, threads, labelled).findings()
        if labelled and found.n_rows:
            findings = with_outliers(findings, model, found)
    finally:
        source.close()
    if found.n_missing and not (reader.drop_missing and found.n_rows):
        share = f"{found.n_missing:,} of {found.n_missing + found.n_rows:,}"
        name = "y" if reader.target is None else reader.target
        findings.append(ColumnFinding(name, f"is missing in {share} rows"))
    return pd.DataFrame(findings, columns=list(ColumnFinding._fields), dtype=object)
