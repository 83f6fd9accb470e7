"""Arguments of the demo."""

from typing import Any

from dill_learn._cli.arguments.common import (
    Command,
    at_least,
)


def _demo(parser: Any) -> None:
    add = parser.add_argument
    add("--workers", type=at_least(0), default=2, metavar="N", help="default: 2")
    add("--months", type=int, choices=range(2, 13), default=12, metavar="N", help="2 to 12")
    add("--rows", type=at_least(50), metavar="N", help="use only N flights of each month")


COMMANDS = [Command("demo", "learn a year of real flights on a local cluster", "demo", [_demo])]
