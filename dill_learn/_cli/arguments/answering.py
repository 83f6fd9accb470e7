"""Arguments of the commands that ask a model about rows, or export it."""

from typing import Any

from dill_learn._cli.arguments.common import (
    Command,
    add_cluster,
    add_columns,
    add_data,
    add_json,
    add_model,
    add_model_or_export,
    add_reading,
    add_target,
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


def _score(parser: Any) -> None:
    add_columns(parser, "--by", "a column to score each value of")
    periods = ["hour", "day", "week", "month", "quarter", "year"]
    parser.add_argument("--period", choices=periods, help="what --by groups a column of times into")


def _export(parser: Any) -> None:
    parser.add_argument("out", metavar="FILE", help="the file to write, such as model.lattice")


COMMANDS = [
    Command(
        "predict",
        "write a prediction for each row",
        "predict",
        [add_model_or_export, add_data, _predict, add_cluster, add_reading],
    ),
    Command(
        "score",
        "measure predictions",
        "score",
        [add_model_or_export, add_data, add_target, _score, add_json, add_cluster, add_reading],
    ),
    Command(
        "export",
        "write a small file that only predicts",
        "export",
        [add_model, _export, add_cluster],
    ),
]
