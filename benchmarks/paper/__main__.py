"""Reproduce the paper's tables: python -m benchmarks.paper DATA_FOLDER"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.paper import report
from benchmarks.paper.published import DATA_SETS, MODELS, TABLES
from benchmarks.paper.runs import Runs, paper_repeats


def _arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="holds calhousing.parquet, usps11000.parquet and pie.parquet")
    add("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    add("--models", nargs="+", choices=MODELS, default=MODELS)
    add("--sets", nargs="+", choices=DATA_SETS, default=DATA_SETS, help="for Table 3")
    add("--repeats", type=int, help="by default the paper's: 100 random sets, or 10 shuffles")
    add("--seconds", type=float, default=10, help="stop repeating a row once it has taken this")
    add("--max-rounds", type=int, default=100, help="for a batch; 1000 in the authors' code")
    add("--tolerance", type=float, default=0.04, help="for a batch; 0.002 in the authors' code")
    add("--uncapped", action="store_true", help="as many rounds for ILL(RF) and ILL(KNN) as others")
    add("--mixed-pie", action="store_true", help="10 random images of each person, not the first")
    add("--authors-step", action="store_true", help="the step that SLSQP takes in equation 8")
    add("--sklearn", action="store_true", help="SGDRegressor itself, not its compiled equal")
    add(
        "--output",
        type=Path,
        default=Path(tempfile.gettempdir()) / "dill_learn-paper",
        help="results are kept here, and later runs add to them; empty it after changing the code",
    )
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    arguments = _arguments(argv)
    runs = Runs(
        arguments.data,
        arguments.output,
        arguments.max_rounds,
        arguments.tolerance,
        capped=not arguments.uncapped,
        compiled=not arguments.sklearn,
        mixed=arguments.mixed_pie,
        authors_step=arguments.authors_step,
    )
    print(
        "Ours (the paper's). n: repeats, if fewer than the paper's. r: cap on rounds. Bold: a miss."
    )
    for table in arguments.tables:
        rows = [
            row
            for row in TABLES[table]
            if row.model in arguments.models and (table != "3" or row.data in arguments.sets)
        ]
        for row in rows:
            runs.extend(row, arguments.repeats or paper_repeats(row), arguments.seconds)
        if rows:
            print(f"\n### Table {table}\n\n{report.markdown(runs, table, rows)}", flush=True)
    if "4-5" in arguments.tables and arguments.output.exists():
        report.figure_8(runs, arguments.output / "figure_8.png")
    print(f"\nResults are in {arguments.output}", file=sys.stderr)


if __name__ == "__main__":
    main()
