"""Arguments of `backtest`."""

from typing import Any

from dill_learn._cli.arguments.common import (
    Command,
    add_cluster,
    add_data,
    add_json,
    add_reading,
    add_target,
)
from dill_learn._cli.arguments.learning import add_new_model


def _periods(parser: Any) -> None:
    add = parser.add_argument_group("periods").add_argument
    add("--every", metavar="PERIOD", help="such as month, week or 14D (default: to get 8 or more)")
    add("--start", metavar="DATE", help="of the first period (default: after half of the rows)")
    add("--gap", metavar="DURATION", help="how late targets come, such as 28D")
    add("--refit", action="store_true", help="fit on all the past each period, and never update")


COMMANDS = [
    Command(
        "backtest",
        "learn the past, then predict each later period before learning it",
        "backtest",
        [add_data, add_target, add_new_model, _periods, add_json, add_cluster, add_reading],
    ),
]
