"""The command's arguments. They are public: once released, none may go or change meaning."""

import argparse
import codecs
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from dill_learn import __version__

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " "}
_LISTING = ("--by", "--drop", "--keep", "--text", "--time", "--words", "--missing")
_DATA = "files, folders, globs or URLs of Parquet, CSV, TSV, JSON Lines, ARFF or LIBSVM"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would be broken by tomorrow's flag.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"dill-learn: error: {message} (see {self.prog} --help)\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="dill-learn",
        description="Learn from data files of any size, in one pass and bounded memory.",
        epilog="Example: dill-learn fit model.zarr '2025/*.csv' --target label",
    )
    parser.add_argument("--version", action="version", version=f"dill-learn {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, *groups) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        for add in groups:
            add(command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    args, rest = parser.parse_known_args(_attached(sys.argv[1:] if argv is None else argv))
    if rest and (not hasattr(args, "data") or any(word.startswith("-") for word in rest)):
        commands.choices[args.command].error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # Files may also follow the flags.
        args.data += rest
    # An unset shell variable must not stand for the current folder.
    if "" in [getattr(args, "model", None), getattr(args, "out", None), *getattr(args, "data", [])]:
        commands.choices[args.command].error("a path is empty")
    return args


def _attached(argv: Sequence[str]) -> list[str]:
    """Join values such as `-1,-2` and `-1e30` to their flags, or argparse takes them for flags."""
    words: list[str] = []
    for word in argv:
        if words and words[-1] in _LISTING and re.match(r"-[\d.]", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _at_least(least: int, most: int | None = None) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        if most is not None and int(text) > most:
            raise argparse.ArgumentTypeError(f"{text} is more than {most}")
        return int(text)

    return read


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


def _columns(parser: Any, flag: str, help_: str) -> None:
    help_ += " (repeat it, or use commas)"
    parser.add_argument(flag, action="append", default=[], metavar="COLUMN", help=help_)


def _model(parser: Any) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's folder or URL")


def _either(parser: Any) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's folder or URL, or an export")


def _export(parser: Any) -> None:
    parser.add_argument("out", metavar="FILE", help="the file to write, such as model.lattice")


def _data(parser: Any) -> None:
    parser.add_argument("data", metavar="DATA", nargs="+", help=_DATA)


def _target(parser: Any) -> None:
    parser.add_argument(
        "--target",
        metavar="COLUMN",
        help="the column to predict: a name, or a position (0 is the first, -1 the last)",
    )
    parser.add_argument(
        "--drop-missing-target", action="store_true", help="leave out rows that have no target"
    )


def _fit(parser: Any) -> None:
    parser.add_argument("--task", choices=["classify", "regress"], help="default: a printed guess")
    _columns(parser, "--drop", "a column not to learn from")
    _columns(parser, "--text", "a column of categories, whatever its values look like")
    _columns(parser, "--words", "a column of free text or tags, to be learned word by word")
    _columns(parser, "--time", "a column of dates, such as a spreadsheet's day numbers")
    seed = _at_least(0, 2**32 - 1)
    parser.add_argument("--seed", type=seed, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--effort",
        choices=("fast", "auto", "best"),
        default="auto",
        help="how much planning may spend for accuracy (default: auto)",
    )


def _learning(parser: Any) -> None:
    parser.add_argument(
        "--schema-changes",
        choices=["warn", "error", "learn"],
        help="what to do about an added or absent column, from now on (at first: warn)",
    )
    parser.add_argument("--max-memory", metavar="SIZE", help="bound on the model, such as 64MB")
    _tag(parser)
    parser.add_argument(
        "--resume",
        action="store_true",
        help="save while learning; the same command, run again, goes on where it stopped",
    )


def _unlearning(parser: Any) -> None:
    help_ = "note the rows in the journal; the same command, run again, changes nothing"
    parser.add_argument("--resume", action="store_true", help=help_)
    _tag(parser)


def _tag(parser: Any) -> None:
    parser.add_argument("--tag", metavar="NAME", help="name the result, and keep it while named")


def _generation(parser: Any) -> None:
    parser.add_argument("generation", metavar="GENERATION", help="a number, a tag, or previous")


def _old_tag(parser: Any) -> None:
    parser.add_argument("tag", metavar="TAG")


def _predict(parser: Any) -> None:
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="a .csv, .tsv, .jsonl or .parquet file, or - for CSV on stdout",
    )
    _columns(parser, "--keep", "a column to copy to the predictions")
    parser.add_argument("--proba", action="store_true", help="add each class's probability")


def _score(parser: Any) -> None:
    _columns(parser, "--by", "a column to score each value of")
    periods = ["hour", "day", "week", "month", "quarter", "year"]
    parser.add_argument("--period", choices=periods, help="what --by groups a column of times into")


def _json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _cluster(parser: Any) -> None:
    group = parser.add_argument_group("cluster (default: this process)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--workers", type=_at_least(0), metavar="N", help="start N worker processes here")
    add("--scheduler", metavar="ADDRESS", help="use the Dask cluster at this address")


def _reading(parser: Any) -> None:
    add = parser.add_argument_group("reading files (default: worked out from each)").add_argument
    add("--format", choices=["parquet", "csv", "jsonl", "arff", "libsvm"])
    add("--encoding", type=_encoding, metavar="NAME", help="such as shift_jis")
    add("--delimiter", type=_character, metavar="CHAR", help="a character, tab or spaces")
    add(
        "--quote",
        type=lambda text: "" if text == "none" else _character(text),
        default='"',
        metavar="CHAR",
        help='a character or none (default: ")',
    )
    add("--escape", type=_character, metavar="CHAR", help="such as the backslash in a\\,b")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--skip-rows", type=_at_least(0), metavar="N", help="lines above the table")
    add("--skip-footer", type=_at_least(0), metavar="N", help="rows below the table")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--date-order", choices=["dmy", "mdy"], help="whether 01/02/2024 has the day first")
    add(
        "--missing",
        action="append",
        default=[],
        metavar="VALUE",
        help="one more mark for a missing value (repeat it for several)",
    )


def _demo(parser: Any) -> None:
    add = parser.add_argument
    add("--workers", type=_at_least(0), default=2, metavar="N", help="default: 2")
    add("--months", type=int, choices=range(2, 13), default=12, metavar="N", help="2 to 12")
    add("--rows", type=_at_least(50), metavar="N", help="use only N flights of each month")


_COMMANDS: dict[str, tuple[Any, ...]] = {
    "fit": ("learn a new model", _model, _data, _target, _fit, _learning, _cluster, _reading),
    "update": ("learn more rows", _model, _data, _target, _learning, _cluster, _reading),
    "unlearn": ("take rows back out", _model, _data, _target, _unlearning, _cluster, _reading),
    "predict": (
        "write a prediction for each row",
        _either,
        _data,
        _predict,
        _cluster,
        _reading,
    ),
    "score": (
        "measure predictions",
        _either,
        _data,
        _target,
        _score,
        _json,
        _cluster,
        _reading,
    ),
    "export": ("write a small file that only predicts", _model, _export, _cluster),
    "info": ("describe a model", _model, _json),
    "log": ("list a model's generations", _model, _json),
    "rollback": ("make an earlier generation the latest", _model, _generation),
    "untag": ("remove a tag", _model, _old_tag),
    "demo": ("learn a year of real flights on a local cluster", _demo),
}
