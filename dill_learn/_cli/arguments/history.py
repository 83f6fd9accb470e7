"""Arguments of the commands that describe a checkpoint, or pick among its generations."""

from typing import Any

from dill_learn._cli.arguments.common import (
    Command,
    add_json,
    add_model,
)


def _generation(parser: Any) -> None:
    parser.add_argument("generation", metavar="GENERATION", help="a number, a tag, or previous")


def _old_tag(parser: Any) -> None:
    parser.add_argument("tag", metavar="TAG")


COMMANDS = [
    Command("info", "describe a model", "report", [add_model, add_json]),
    Command("log", "list a model's generations", "history", [add_model, add_json]),
    Command(
        "rollback", "make an earlier generation the latest", "history", [add_model, _generation]
    ),
    Command("untag", "remove a tag", "history", [add_model, _old_tag]),
]
