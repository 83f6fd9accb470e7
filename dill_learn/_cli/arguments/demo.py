"""Arguments of the demo."""

from pathlib import Path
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
    add("--picture", type=Path, metavar="FILE", help="draw the result, as .png or .svg")


COMMANDS = [
    Command("demo", "update a model daily on real flights, beside retraining", "demo", [_demo])
]
