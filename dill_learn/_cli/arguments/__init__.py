"""The command's arguments. They are public: once released, none may go or change meaning.

To add a command, give it a file here with a list `COMMANDS`, and name the file in `_FILES`. These
files import nothing heavy, so that `--help` and a mistyped flag are answered at once.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from dill_learn import __version__
from dill_learn._cli.arguments import answering, backtest, demo, history, learning, serve
from dill_learn._cli.arguments.common import Command

_FILES = (learning, backtest, answering, serve, history, demo)
_LISTING = ("--by", "--drop", "--keep", "--text", "--time", "--words", "--missing")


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
    for file in _FILES:
        for command in file.COMMANDS:
            _add(commands, command)
    args, rest = parser.parse_known_args(_attached(sys.argv[1:] if argv is None else argv))
    if rest and (not hasattr(args, "data") or any(word.startswith("-") for word in rest)):
        commands.choices[args.command].error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # Files may also follow the flags.
        args.data += rest
    # An unset shell variable must not stand for the current folder.
    paths = [*getattr(args, "data", []), *(getattr(args, "validate", None) or [])]
    if "" in [getattr(args, "model", None), getattr(args, "out", None), *paths]:
        commands.choices[args.command].error("a path is empty")
    return args


def _add(commands: Any, command: Command) -> None:
    description = f"{command.summary[0].upper()}{command.summary[1:]}."
    parser = commands.add_parser(command.name, help=command.summary, description=description)
    for add_group in command.groups:
        add_group(parser)
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    parser.set_defaults(module=command.module)


def _attached(argv: Sequence[str]) -> list[str]:
    """Join values such as `-1,-2` and `-1e30` to their flags, or argparse takes them for flags."""
    words: list[str] = []
    for word in argv:
        if words and words[-1] in _LISTING and re.match(r"-[\d.]", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words
