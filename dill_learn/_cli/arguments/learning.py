"""Arguments of the commands that change what a model has learned."""

from typing import Any

from dill_learn._cli.arguments.common import (
    Command,
    add_cluster,
    add_columns,
    add_data,
    add_model,
    add_reading,
    add_target,
    at_least,
)


def add_new_model(parser: Any) -> None:
    """What `_cli/new_model.py` reads."""
    parser.add_argument("--task", choices=["classify", "regress"], help="default: a printed guess")
    add_columns(parser, "--drop", "a column not to learn from")
    add_columns(parser, "--text", "a column of categories, whatever its values look like")
    add_columns(parser, "--words", "a column of free text or tags, to be learned word by word")
    add_columns(parser, "--time", "a column of dates, such as a spreadsheet's day numbers")
    seed = at_least(0, 2**32 - 1)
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


COMMANDS = [
    Command(
        "fit",
        "learn a new model",
        "learn",
        [add_model, add_data, add_target, add_new_model, _learning, add_cluster, add_reading],
    ),
    Command(
        "update",
        "learn more rows",
        "learn",
        [add_model, add_data, add_target, _learning, add_cluster, add_reading],
    ),
    Command(
        "unlearn",
        "take rows back out",
        "learn",
        [add_model, add_data, add_target, _unlearning, add_cluster, add_reading],
    ),
]
