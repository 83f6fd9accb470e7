"""One loaded export, answering queries in plain values."""

import hashlib
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from dill_learn._server.parsing import Query, QueryParser, RequestError
from dill_learn.serving import Predictor

_FEW_ROWS = 16  # Up to here, answering row by row is quicker than making a table.
_BAD_VALUE = (ValueError, TypeError, OverflowError)


class ServedModel:
    """It keeps its own copy of the export, so nothing that happens to the file can reach it.

    version : the SHA-256 of the file.
    classes : a classifier's labels, or None.
    """

    def __init__(self, content: bytes, name: str, max_rows: int) -> None:
        self.predictor = Predictor(content, name)
        self.parser = QueryParser(self.predictor, max_rows)
        self.version = hashlib.sha256(content).hexdigest()
        self.classes = self.predictor._labels

    def warm_up(self) -> None:
        """Compile the kernels for one row and for many, so that no request waits for that."""
        values = dict.fromkeys(self.parser.kinds)
        row = values if self.parser.named else list(values.values())
        for n_rows in (1, _FEW_ROWS + 1):
            self.answer(Query([row] * n_rows, []))

    def answer(self, query: Query) -> dict[str, Any]:
        try:
            answer = self._predictions(query.rows)
        except _BAD_VALUE:
            self._refuse_bad_row(query.rows)
            raise
        try:
            if query.quantiles is not None:
                answer["quantiles"] = self._quantiles(query)
            if query.contributions:
                answer["contributions"] = self._contributions(query)
        except (ValueError, NotImplementedError) as error:  # The model does not give these.
            raise RequestError(422, str(error)) from None
        if query.warnings:
            answer["warnings"] = query.warnings
        return answer

    def _predictions(self, rows: list[Any]) -> dict[str, Any]:
        predictor, few = self.predictor, len(rows) <= _FEW_ROWS
        if self.classes is None:
            if few:
                return {"predictions": [predictor.predict_one(row) for row in rows]}
            return {"predictions": predictor.predict(rows).tolist()}
        if few:
            probabilities = [list(predictor.predict_proba_one(row).values()) for row in rows]
        else:
            probabilities = predictor.predict_proba(rows).tolist()
        labels = [predictor._label_for(line) for line in probabilities]
        return {"predictions": labels, "classes": self.classes, "probabilities": probabilities}

    def _quantiles(self, query: Query) -> list[list[float]]:
        if self.classes is not None:
            raise ValueError("quantiles need a regressor, and this is a classifier.")
        if not query.rows:
            return []
        return self.predictor.predict_quantiles(query.rows, query.quantiles).tolist()

    def _contributions(self, query: Query) -> list[dict[str, float]]:
        if len(query.rows) < 2:
            return [
                self.predictor.contributions_one(row, output=query.output) for row in query.rows
            ]
        return self.predictor.contributions(query.rows, output=query.output).to_dict("records")

    def _error_of(self, rows: list[Any]) -> Exception | None:
        try:
            self._predictions(rows)
        except _BAD_VALUE as error:
            return error
        return None

    def _refuse_bad_row(self, rows: list[Any]) -> None:
        """Find the first row that the predictor refuses, and in it the first such value."""
        index = _first_failing(len(rows), lambda n: self._error_of(rows[:n]))
        columns = list(self.parser.kinds)
        values = list(rows[index].values()) if self.parser.named else rows[index]

        def error_of_first(n_values: int) -> Exception | None:
            return self._error_of([[*values[:n_values], *[None] * (len(values) - n_values)]])

        position = _first_failing(len(values), error_of_first)
        error = error_of_first(position + 1)
        if error is None:  # It clashes with an earlier row.
            raise RequestError(422, str(self._error_of(rows[: index + 1])), index)
        message, label = str(error), f"Column {columns[position]!r}"
        if not message.startswith(label):
            message = f"{label} has a value that cannot be read: {message}"
        raise RequestError(422, message, index, columns[position])


def _first_failing(n_items: int, error_of_first: Callable[[int], Exception | None]) -> int:
    """By bisection, the position of the item from which on there is an error."""
    return bisect_left(range(n_items - 1), True, key=lambda i: error_of_first(i + 1) is not None)
