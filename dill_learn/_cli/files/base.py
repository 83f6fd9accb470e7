"""What every file format provides."""

import unicodedata
from dataclasses import dataclass, field

import pyarrow as pa

from dill_learn._cli.files.paths import File

PART_CELLS = 8_000_000

NUMBER, TEXT, TIME = "number", "text", "time"
INTEGER, BOOLEAN = "integer", "boolean"  # Numbers that keep their type, as labels must.


@dataclass(frozen=True)
class Options:
    """What the user said about the files. None leaves the matter to be worked out."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    part_bytes: int = 16 << 20


@dataclass(frozen=True)
class Span:
    """One part of a file: its number, its range, its first line, and whether it ends the file."""

    index: int
    start: int
    stop: int
    line: int = 1
    last: bool = False


@dataclass
class Source:
    """A file whose layout is known. It is small, since it travels with each of its parts.

    `declared` holds the kinds that the format itself states. Other columns are surveyed.
    `nominal` names the columns whose possible values it lists.
    """

    file: File
    options: Options
    names: list[str] = field(default_factory=list)
    named: bool = True
    declared: dict[str, str] = field(default_factory=dict)
    nominal: set[str] = field(default_factory=set)
    usual_target: str | None = None
    notes: list[str] = field(default_factory=list)

    def open(self, expected: frozenset[str]) -> list[Span]:
        """Fill in the fields, and cut the file. `expected` has the keys of likely column names."""
        raise NotImplementedError

    def read(self, span: Span, names: list[str], notes: list[str]) -> pa.Table:
        """A part's rows, with at least those of `names` that it has."""
        raise NotImplementedError

    def absent_value(self) -> float | None:
        """What a column that the file lacks stands for."""
        return None


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def key_of(name: str) -> str:
    """What is left of a column's name when spaces, underscores and letter case are ignored."""
    return tidy(name).casefold().replace(" ", "").replace("_", "")


def position_name(position: int) -> str:
    return f"column_{position}"


def flattened(table: pa.Table) -> pa.Table:
    """The table with the fields of its structs as columns, named `outer.inner`."""
    while any(pa.types.is_struct(type_) for type_ in table.schema.types):
        table = table.flatten()
    return table
