"""What every file format provides."""

import lzma
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

import pyarrow as pa

from dill_learn._data.files.options import Options
from dill_learn._data.files.paths import File

PART_CELLS = 8_000_000

_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowInvalid)


@dataclass(frozen=True)
class Span:
    """One part of a file: its number, its range, and whether it ends the file."""

    index: int
    start: int
    stop: int
    last: bool = False


@dataclass
class SourceFile:
    """A file whose layout is known. It is small, since it travels with each of its parts.

    `declared` holds the types that the format itself states. Other columns are surveyed.
    `nominal` names the columns whose possible values it lists, and `pointed` those whose numbers
    it holds as numbers, which are written with a decimal point whatever the locale.
    """

    #: What a column that the file lacks stands for.
    absent: ClassVar[float | None] = None

    file: File
    options: Options
    names: list[str] = field(default_factory=list)
    named: bool = True
    declared: dict[str, pa.DataType] = field(default_factory=dict)
    nominal: set[str] = field(default_factory=set)
    pointed: set[str] = field(default_factory=set)
    usual_target: str | None = None
    notes: list[str] = field(default_factory=list)

    def open(self, expected: frozenset[str]) -> list[Span]:
        """Fill in the fields, and cut the file. `expected` has the keys of likely column names."""
        raise NotImplementedError

    def read(self, span: Span, names: list[str], notes: list[str]) -> pa.Table:
        """A part's rows, with at least those of `names` that it has."""
        raise NotImplementedError

    def _declare(self, empty: pa.Table) -> None:
        """Take the names and types of a table's columns."""
        self.names = empty.column_names
        if len(set(self.names)) < len(self.names):
            raise ValueError("it has duplicate column names.")
        self.declared = dict(zip(self.names, empty.schema.types, strict=True))


def missing_extra(extra: str) -> ValueError:
    return ValueError(
        f"that needs the extra {extra!r}. In a clone of dill_learn, run: pip install '.[{extra}]'"
    )


@contextmanager
def naming(file: File) -> Iterator[None]:
    """Put the file's name on whatever goes wrong in reading it."""
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(
            f"Cannot read {file.name}: it is damaged or cut short ({error})."
        ) from None
    except pa.ArrowMemoryError as error:
        raise ValueError(
            f"Cannot read {file.name}: it is damaged, or too large for the memory left ({error})."
        ) from None
    except RecursionError:
        raise ValueError(f"Cannot read {file.name}: its values are nested too deeply.") from None
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {file.name}: {error}. Name its encoding with --encoding: Windows and "
            "Excel in the West write cp1252."
        ) from None
    except (ValueError, OSError) as error:
        raise ValueError(f"Cannot read {file.name}: {error}") from None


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
