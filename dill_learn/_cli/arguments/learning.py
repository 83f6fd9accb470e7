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
    between,
)


def add_new_model(parser: Any) -> None:
    """What `_cli/new_model.py` reads."""
    parser.add_argument("--task", choices=["classify", "regress"], help="default: a printed guess")
    parser.add_argument(
        "--loss",
        choices=["squared", "poisson", "tweedie", "gamma"],
        help="a regressor's (default: squared)",
    )
    add_columns(parser, "--drop", "a column not to learn from")
    add_columns(parser, "--text", "a column of categories, whatever its values look like")
    add_columns(parser, "--words", "a column of free text or tags, to be learned word by word")
    add_columns(parser, "--time", "a column of dates, such as a spreadsheet's day numbers")
    add_columns(parser, "--increasing", "a column of numbers that answers must never fall with")
    add_columns(parser, "--decreasing", "a column of numbers that answers must never rise with")
    order = parser.add_mutually_exclusive_group().add_argument
    order("--order-by", metavar="COLUMN", help="timestamps or numbers (default: the timestamp)")
    order("--no-order", action="store_true", help="treat every timestamp as an ordinary column")
    parser.add_argument("--window", metavar="DURATION", help="let older rows expire, as with 365D")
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
    parser.add_argument(
        "--data-changes",
        choices=["warn", "error"],
        help="what to do about rows in which check finds something, from now on (at first: warn)",
    )
    parser.add_argument("--max-memory", metavar="SIZE", help="bound on the model, such as 64MB")


def _batch(parser: Any) -> None:
    help_ = "your name for these rows; it counts once, and never with other rows"
    parser.add_argument("--batch-id", metavar="ID", help=help_)
    _tag(parser)


def _resume(parser: Any) -> None:
    help_ = "save while learning; the same command, run again, goes on where it stopped"
    parser.add_argument("--resume", action="store_true", help=help_)


def _saving(parser: Any) -> None:
    either = parser.add_mutually_exclusive_group()
    _resume(either)
    either.add_argument(
        "--validate",
        action="append",
        metavar="DATA",
        help="save only if the update does no worse on these rows than the latest model",
    )
    parser.add_argument(
        "--tolerance",
        type=between(-1, float("inf")),
        default=0.0,
        metavar="SHARE",
        help="by how much its loss may be higher, such as 0.01 (default: 0)",
    )


def _aim(parser: Any) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--precision", type=float, metavar="SHARE", help="of flagged rows that have the class")
    add("--recall", type=float, metavar="SHARE", help="of the class's rows that are flagged")


def _tag(parser: Any) -> None:
    parser.add_argument("--tag", metavar="NAME", help="name the result, and keep it while named")


COMMANDS = [
    Command(
        "fit",
        "learn a new model",
        "learn",
        [
            add_model,
            add_data,
            add_target,
            add_new_model,
            _learning,
            _batch,
            _resume,
            add_cluster,
            add_reading,
        ],
    ),
    Command(
        "update",
        "learn more rows",
        "learn",
        [add_model, add_data, add_target, _learning, _batch, _saving, add_cluster, add_reading],
    ),
    Command(
        "calibrate",
        "fit the probabilities or intervals again, on recent rows that were not learned",
        "learn",
        [add_model, add_data, add_target, _tag, add_cluster, add_reading],
    ),
    Command(
        "tune",
        "set the threshold of two classes, on recent rows that were not learned",
        "learn",
        [add_model, add_data, add_target, _aim, _tag, add_cluster, add_reading],
    ),
    Command("replan", "plan again now, on the sample", "learn", [add_model, _tag, add_cluster]),
    Command(
        "unlearn",
        "take rows back out",
        "learn",
        [add_model, add_data, add_target, _batch, _resume, add_cluster, add_reading],
    ),
]
