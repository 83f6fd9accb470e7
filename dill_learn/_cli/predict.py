"""`predict`: a part at a time, in the input's order."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from dask import delayed

from dill_learn._cli.cluster import connected
from dill_learn._cli.console import counted, watched
from dill_learn._cli.inputs import Known
from dill_learn._cli.models import opened
from dill_learn._cli.output import OutputFile
from dill_learn._dask.files import frame_of
from dill_learn._data.files.base import PART_CELLS
from dill_learn._data.files.table import FileTable


def predict(args: Namespace) -> None:
    output = OutputFile(args.out)
    with connected(args) as client:
        model = opened(args)
        if args.proba and not hasattr(model, "classes_"):
            raise ValueError("--proba needs a classifier, and this model is a regressor.")
        if (args.interval or args.quantiles) and hasattr(model, "classes_"):
            raise ValueError("--interval and --quantiles need a regressor. Use --proba.")
        known = Known(model)
        data = known.open(args, client)
        output.refuse_overwriting(data.files)
        kept = data.find_all(args.keep)
        table = known.table(data, kept=kept)
        types = {name: data.exact_type(name) for name in kept}
        numeric = {name for name in kept if data.holds_numbers(name)}
        answers = _Answers(model, args, kept)
        schema = pa.schema([*types.items(), *answers.fields()])
        n_rows = 0
        with output.writer(schema, numeric) as write:
            copy_as = dict.fromkeys(kept) if output.is_delimited else types
            for columns in _rows(table, answers, copy_as, client):
                write(columns)
                n_rows += len(columns[0])
    if args.out != "-":
        print(f"Wrote {counted(n_rows, 'prediction')} to {args.out}.")


class _Answers:
    """The columns that the model adds, named so as not to clash with those that are kept."""

    def __init__(self, model: Any, args: Namespace, kept: list[str]) -> None:
        self.model, self.proba, self.kept = model, args.proba, kept
        self.coverage, self.quantiles = args.interval, args.quantiles

    def ask(self, X: Any) -> list[Any]:
        """The model's answers, whose columns are those of `fields` in turn."""
        answers = [self.model.predict_proba(X) if self.proba else self.model.predict(X)]
        if self.coverage:
            answers.append(self.model.predict_interval(X, self.coverage))
        if self.quantiles:
            answers.append(self.model.predict_quantiles(X, self.quantiles))
        return answers

    def fields(self) -> list[tuple[str, pa.DataType]]:
        if hasattr(self.model, "classes_"):
            fields = [("prediction", pa.array(self.model.classes_).type)]
            labels = self.model.classes_.tolist() if self.proba else []
            fields += [(f"probability_{label}", pa.float64()) for label in labels]
        else:
            outputs = self.model._state.n_outputs
            suffixes = [f"_{k}" for k in range(outputs)] if outputs > 1 else [""]
            bounds = ["lower", "upper"] if self.coverage else []
            quantiles = [f"quantile_{level:g}" for level in self.quantiles or ()]
            fields = [
                (name + suffix, pa.float64())
                for names in (["prediction"], bounds, quantiles)
                for suffix in suffixes
                for name in names
            ]
        return [(self._free(name), type_) for name, type_ in fields]

    def _free(self, name: str) -> str:
        return self._free(f"{name}_new") if name in self.kept else name

    def columns(self, answers: list[Any]) -> list[pa.Array]:
        arrays = [np.asarray(answer) for answer in answers]
        columns = [pa.array(column) for array in arrays for column in np.atleast_2d(array.T)]
        if self.proba:
            return [pa.array(self.model.classes_[arrays[0].argmax(axis=1)]), *columns]
        return columns


def _rows(
    table: FileTable, answers: _Answers, copy_as: dict[str, Any], client: Any
) -> Iterator[list[pa.Array]]:
    if client is None or not table.parts:
        pieces = _answered_here(table, answers)
    else:
        pieces = _answered_on(client, table, answers)
    for part, slices in watched(
        zip(table.parts, pieces, strict=True), len(table.parts), "predicting"
    ):
        copies, start = part.copies(copy_as).values(), 0
        for answer in slices:
            stop = start + len(answer[0])
            if stop > start:
                yield [*(copy[start:stop] for copy in copies), *answers.columns(answer)]
            start = stop


def _answered_here(table: FileTable, answers: _Answers) -> Iterator[Any]:
    step = PART_CELLS // len(answers.fields())
    for part in table.parts:
        frame = part.read(list(table.columns.values()))
        yield map(answers.ask, [frame.iloc[i : i + step] for i in range(0, len(frame), step)])


def _answered_on(client: Any, table: FileTable, answers: _Answers) -> Iterator[Any]:
    """Only as many parts as there are threads are computed ahead of the writer."""
    asked = [answer.to_delayed(optimize_graph=False) for answer in answers.ask(frame_of(table))]
    lazy = [delayed(list)(part) for part in zip(*asked, strict=True)]
    window = max(1, sum(client.nthreads().values()))
    for start in range(0, len(lazy), window):
        yield from ([future.result()] for future in client.compute(lazy[start : start + window]))
