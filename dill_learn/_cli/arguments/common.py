"""What a command is, and the groups of arguments that several commands share."""

import argparse
import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " "}
_DATA = (
    "files, folders, globs or URLs of Parquet, CSV, TSV, JSON Lines, Excel, ARFF or LIBSVM, "
    "or Delta or Iceberg tables"
)


@dataclass(frozen=True)
class Command:
    """A command is run by the function of its name in `dill_learn._cli.<module>`.

    The function takes the parsed arguments, and may return an exit status.
    """

    name: str
    summary: str
    module: str
    #: Each adds some arguments to the command's parser.
    groups: Sequence[Callable[[Any], None]]


def at_least(least: int, most: int | None = None) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        if most is not None and int(text) > most:
            raise argparse.ArgumentTypeError(f"{text} is more than {most}")
        return int(text)

    return read


def between(low: float, high: float) -> Callable[[str], float]:
    """The ends are not allowed."""

    def number(text: str) -> float:
        if not low < float(text) < high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low:g} and {high:g}")
        return float(text)

    return number


def _character(text: str) -> str:
    text = _DELIMITERS.get(text, text)
    if len(text) != 1 or not text.isascii() or text in "\r\n":
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character")
    return text


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None
    return codecs.lookup(text).name


def add_columns(parser: Any, flag: str, help_: str) -> None:
    help_ += " (repeat it, or use commas)"
    parser.add_argument(flag, action="append", default=[], metavar="COLUMN", help=help_)


def add_model(parser: Any) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's folder or URL")


def add_model_or_export(parser: Any) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's folder or URL, or an export")


def add_generation(parser: Any) -> None:
    help_ = "a generation's number or tag, or previous (default: the latest)"
    parser.add_argument("--generation", "--tag", metavar="NAME", help=help_)


def add_data(parser: Any) -> None:
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)


def add_target(parser: Any) -> None:
    parser.add_argument(
        "--target",
        metavar="COLUMN",
        help="the column to predict: a name, or a position (0 is the first, -1 the last)",
    )
    parser.add_argument("--weight", metavar="COLUMN", help="a column with each row's weight")
    parser.add_argument(
        "--drop-missing-target", action="store_true", help="leave out rows that have no target"
    )


def add_json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_cluster(parser: Any) -> None:
    group = parser.add_argument_group("cluster (default: this process)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--workers", type=at_least(0), metavar="N", help="start N worker processes here")
    add("--scheduler", metavar="ADDRESS", help="use the Dask cluster at this address")


def add_reading(parser: Any) -> None:
    add = parser.add_argument_group("reading files (default: worked out from each)").add_argument
    add("--format", choices=["parquet", "csv", "jsonl", "arff", "libsvm", "excel"])
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1252 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--delimiter", type=_character, metavar="CHAR", help="a character, tab or spaces")
    add(
        "--quote",
        type=lambda text: "" if text == "none" else _character(text),
        metavar="CHAR",
        help='a character or none (default: ")',
    )
    add("--escape", type=_character, metavar="CHAR", help="such as the backslash in a\\,b")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--skip-rows", type=at_least(0), metavar="N", help="lines above the table")
    add("--skip-footer", type=at_least(0), metavar="N", help="rows below the table")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--date-order", choices=["dmy", "mdy"], help="whether 01/02/2024 has the day first")
    add("--table-version", metavar="VERSION", help="a version, snapshot, tag or time of a table")
    add("--since-version", type=at_least(0), metavar="N", help="read only rows appended after it")
    add(
        "--missing",
        action="append",
        default=[],
        metavar="VALUE",
        help="one more mark for a missing value (repeat it for several)",
    )
