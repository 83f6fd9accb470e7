"""Arguments of the commands that ask a model about rows, or export it."""

from typing import Any

from dill_learn._cli.arguments.common import (
    Command,
    add_cluster,
    add_columns,
    add_data,
    add_generation,
    add_json,
    add_model,
    add_model_or_export,
    add_reading,
    add_target,
    between,
)


def _predict(parser: Any) -> None:
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="a .csv, .tsv, .jsonl or .parquet file, or - for CSV on stdout",
    )
    add_columns(parser, "--keep", "a column to copy to the predictions")
    parser.add_argument("--proba", action="store_true", help="add each class's probability")
    parser.add_argument(
        "--interval",
        type=between(0, 1),
        metavar="COVERAGE",
        help="add lower and upper bounds, as for 0.9",
    )
    parser.add_argument(
        "--quantiles",
        type=quantiles,
        metavar="LIST",
        help="add a column for each, as in 0.1,0.5,0.9",
    )


def quantiles(text: str) -> list[float]:
    return list(dict.fromkeys(map(between(0, 1), text.split(","))))


def _score(parser: Any) -> None:
    add_columns(parser, "--by", "a column to score each value of")
    periods = ["hour", "day", "week", "month", "quarter", "year"]
    parser.add_argument("--period", choices=periods, help="what --by groups a column of times into")
    parser.add_argument("--quantiles", type=quantiles, metavar="LIST", help="measure each of these")


def _export(parser: Any) -> None:
    parser.add_argument("out", metavar="FILE", help="the file to write, such as model.lattice")


COMMANDS = [
    Command(
        "check",
        "compare new rows with those learned, and list what has changed",
        "check",
        [add_model, add_data, add_generation, add_target, add_json, add_cluster, add_reading],
    ),
    Command(
        "predict",
        "write a prediction for each row",
        "predict",
        [add_model_or_export, add_data, add_generation, _predict, add_cluster, add_reading],
    ),
    Command(
        "score",
        "measure predictions",
        "score",
        [
            add_model_or_export,
            add_data,
            add_generation,
            add_target,
            _score,
            add_json,
            add_cluster,
            add_reading,
        ],
    ),
    Command(
        "export",
        "write a small file that only predicts",
        "export",
        [add_model, _export, add_generation, add_cluster],
    ),
]
