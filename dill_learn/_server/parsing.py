"""From the body of a request to rows that a predictor can take, or to a refusal that says why."""

import json
from dataclasses import dataclass
from typing import Any

from dill_learn._data.frames import listed
from dill_learn._data.matching import refuse_changes
from dill_learn.serving import Predictor

MAX_QUANTILES = 100

_FIELDS = ("rows", "quantiles", "contributions", "output")
_EXAMPLE = 'The body must be a JSON object such as {"rows": [{"column": "value"}]}.'
_NESTED = frozenset({list, dict})
_KINDS_WITH_LISTS = ("words", "tags", "vector", "empty")
_LONGEST_MESSAGE = 600  # A message may quote what was sent.


class RequestError(Exception):
    """`row` counts from 0. `column` is a name or, for a model without names, a position."""

    def __init__(self, status: int, message: str, row: int | None = None, column: Any = None):
        where = "" if row is None else f"Row {row}: "
        super().__init__(_shortened(where + message))
        self.status, self.row, self.column = status, row, column

    def content(self) -> dict[str, Any]:
        column = _shortened(self.column) if isinstance(self.column, str) else self.column
        place = {"row": self.row, "column": column}
        return {"error": str(self)} | {k: v for k, v in place.items() if v is not None}


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_MESSAGE else text[:_LONGEST_MESSAGE] + "..."


@dataclass(frozen=True)
class Query:
    """Each of `rows` has just the model's columns: a dict in their order, or else a list."""

    rows: list[Any]
    warnings: list[str]
    quantiles: list[float] | None = None
    contributions: bool = False
    output: Any = None


class QueryParser:
    """For one model.

    kinds : of each column, by name or else by position.
    """

    def __init__(self, predictor: Predictor, max_rows: int) -> None:
        reader = predictor._export.reader
        self.named, self.max_rows = reader.schema.names is not None, max_rows
        self.kinds: dict[Any, str] = reader.schema.described()
        if reader.schema.sparse:
            self.kinds = dict.fromkeys(range(reader.schema.sparse), "number")
        elif not self.named:
            self.kinds = dict(enumerate(self.kinds.values()))
        self._columns = tuple(self.kinds)
        self._targets, self._strict = (reader.target, *(reader.schema.outputs or ())), reader.strict

    def parse(self, body: bytes) -> Query:
        fields = _fields(body)
        if len(fields["rows"]) > self.max_rows:
            raise RequestError(
                413, f"There are {len(fields['rows']):,} rows, and the limit is {self.max_rows:,}."
            )
        unknown: dict[str, None] = {}
        absent: dict[str, None] = {}
        rows = [self._row(row, i, unknown, absent) for i, row in enumerate(fields["rows"])]
        warnings = []
        if unknown:
            warnings.append(
                f"Columns that the model did not learn are ignored: {listed([*unknown])}."
            )
        if absent:
            warnings.append(f"Absent columns are taken as missing values: {listed([*absent])}.")
        contributions = fields.get("contributions", False)
        if not isinstance(contributions, bool):
            raise RequestError(422, "contributions must be true or false.")
        if type(fields.get("output")) in _NESTED:
            raise RequestError(422, "output must be one class or one target.")
        quantiles = _quantiles(fields.get("quantiles"))
        return Query(
            rows, [*map(_shortened, warnings)], quantiles, contributions, fields.get("output")
        )

    def _row(self, row: Any, index: int, unknown: dict[str, None], absent: dict[str, None]) -> Any:
        """Adds the row's unknown and absent columns to those found so far."""
        if type(row) is list and len(row) == len(self._columns):
            self._check_values(dict(zip(self._columns, row, strict=True)), index)
            return dict(zip(self._columns, row, strict=True)) if self.named else row
        if type(row) is not dict or not self.named:
            forms = "an object with the model's columns, or " if self.named else ""
            raise RequestError(
                422, f"It must be {forms}a list of {len(self._columns)} values.", index
            )
        self._check_values(row, index)
        if tuple(row) == self._columns:
            return row
        added = [name for name in row if name not in self.kinds and name not in self._targets]
        missing = [name for name in self._columns if name not in row]
        if len(missing) == len(self._columns):
            raise RequestError(
                422, f"It has none of the model's columns: {listed(missing)}.", index
            )
        try:
            if self._strict:
                refuse_changes(added, missing)
        except ValueError as error:
            raise RequestError(422, str(error), index, [*missing, *added][0]) from None
        unknown.update(dict.fromkeys(added))
        absent.update(dict.fromkeys(missing))
        return {name: row.get(name) for name in self._columns}

    def _check_values(self, row: dict[Any, Any], index: int) -> None:
        if _NESTED.isdisjoint(map(type, row.values())):
            return
        for column, value in row.items():
            kind = self.kinds.get(column, "empty")
            if type(value) is dict or (type(value) is list and _NESTED & {*map(type, value)}):
                problem = "is nested too deeply. A value is at most a list of numbers or texts"
            elif type(value) is list and kind not in _KINDS_WITH_LISTS:
                problem = f"takes one {kind}, and has a list"
            else:
                continue
            raise RequestError(422, f"Column {column!r} {problem}.", index, column)


def _fields(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except RecursionError:
        raise RequestError(400, f"The body is nested too deeply. {_EXAMPLE}") from None
    except ValueError as error:
        raise RequestError(400, f"The body is not JSON: {error}.") from None
    if not (isinstance(fields, dict) and isinstance(fields.get("rows"), list)):
        raise RequestError(422, _EXAMPLE)
    unknown = [name for name in fields if name not in _FIELDS]
    if unknown:
        raise RequestError(422, f"The fields are {listed(_FIELDS)}, and not {listed(unknown)}.")
    return fields


def _quantiles(given: Any) -> list[float] | None:
    if given is None:
        return None
    some = isinstance(given, list) and 0 < len(given) <= MAX_QUANTILES
    if not (some and all(type(level) is float and 0 < level < 1 for level in given)):
        raise RequestError(
            422, f"quantiles must be a list of 1 to {MAX_QUANTILES} numbers between 0 and 1."
        )
    return given
