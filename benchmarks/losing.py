"""Table 2 and Figure 1 of Losing, Hammer and Wersing (2016), with the lattice beside them.

    python -m benchmarks.losing DATA_FOLDER

The folder holds border.parquet and so on: features, `target`, and `split` ("train" or "test").
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import dill_learn
from dill_learn.baselines import seven_learners
from dill_learn.evaluate import count_parameters

Rows = tuple[np.ndarray, np.ndarray]
Records = dict[str, dict[str, dict[str, Any]]]  # By data set, then by learner.

HERE = Path(__file__).parent
RESULTS, DOC = HERE / "losing_results.json", HERE.parent / "docs" / "papers.md"
BEGIN, END = "<!-- losing: begin -->", "<!-- losing: end -->"
BATCH = 1000
# Above this many features the paper learns no metric, and the costliest settings are left out.
WIDE = 250
LEARNERS = ["ISVM", "ORF", "ILVQ", "LPP", "IELM", "SGD", "GNB", "Lattice"]

# The paper's Table 2, in the order of LEARNERS: accuracy in %, then parameters.
PAPER = {
    "border": ("99.4 97.6 96.8 96.5 96.0 35.5 96.4", "797 3.7k 193 1.9k 750 9 12"),
    "overlap": ("82.2 83.7 83.0 81.7 83.4 67.6 66.4", "10k 2.3k 235 1.9k 900 12 16"),
    "letter": ("97.0 93.2 93.9 87.0 70.0 56.4 63.4", "131k 168k 16k 51k 8.4k 442 832"),
    "outdoor": ("70.9 71.0 66.9 68.5 70.9 23.2 62.2", "40k 8.8k 11k 6.2k 12k 880 1.7k"),
    "coil": ("96.5 92.9 94.3 89.2 91.5 12.4 92.4", "58k 61k 18k 9.2k 36k 2.2k 4.2k"),
    "dna": ("94.9 89.6 92.1 90.5 88.8 93.0 89.1", "237k 5.0k 33k 1.6k 55k 543 1.0k"),
    "usps": ("95.4 92.5 91.4 90.3 92.1 89.0 75.8", "710k 33k 15k 9.6k 106k 2.6k 5.1k"),
    "isolet": ("96.2 92.5 92.0 90.0 91.9 91.5 80.1", "2.8M 31k 21k 12k 322k 16k 32k"),
    "mnist": ("nan 94.3 94.8 92.4 89.1 86.0 51.2", "nan 111k 315k 73k 397k 7.9k 16k"),
}
WINDOWS = {"ISVM": "max_candidates", "ILVQ": "window_size", "LPP": "chunk_size"}
WINDOW_SIZES = [50, 100, 200, 500, 1000]


def load(folder: Path, name: str) -> tuple[Rows, Rows]:
    frame = pd.read_parquet(folder / f"{name}.parquet")
    X, y = frame.drop(columns=["target", "split"]).to_numpy(float), frame["target"].to_numpy()
    train = (frame["split"] == "train").to_numpy()
    return (X[train], y[train]), (X[~train], y[~train])


def make(learner: str, settings: dict[str, Any], seed: int) -> Any:
    if learner == "Lattice":
        return dill_learn.LatticeClassifier(random_state=seed)
    model = seven_learners(random_state=seed)[learner]
    if learner == "LPP":
        model.set_params(estimator=DecisionTreeClassifier())
    return model.set_params(**settings)


def choices(learner: str, X: np.ndarray) -> dict[str, list[Any]]:
    """The values to try for each parameter. The search starts from the first of each."""
    scale, wide = 1 / (X.shape[1] * X.var()), X.shape[1] > WIDE
    spaces: dict[str, dict[str, list[Any]]] = {
        "ISVM": {
            "gamma": [float(f"{scale * factor:.2g}") for factor in (1, 0.3, 3, 10)],
            "C": [10, 1, 100, 1000],
        },
        "ORF": {
            "min_samples_split": [10, 5, 20, 40, 80],
            "n_tests": [20, 5, 100],
            "n_estimators": [100],
        },
        "ILVQ": {
            "errors_per_prototype": [3, 10, 30] if wide else [3, 1, 10, 30],
            "metric_learning_rate": [0] if wide else [0.05, 0, 0.01, 0.2],
            "steepness": [10, 4, 20],
            "learning_rate": [0.1, 0.03, 0.3],
            "window_size": [500 if wide else 1000],
            "max_prototypes": [1000 if wide else 2000],
        },
        "LPP": {
            "estimator__max_features": ["sqrt", 0.1 if wide else None],
            "estimator__min_samples_leaf": [1, 3, 10],
            "n_estimators": [10, 30],
            "chunk_size": [1000, 500],
            "max_members": [None],
        },
        "IELM": {"gain": [2, 1, 4, 8], "alpha": [1e-3, 1e-5, 0.1], "n_hidden": [400, 150, 800]},
        "SGD": {"eta0": [0.01, 1e-5, 1e-4, 1e-3, 0.1, 1], "learning_rate": ["constant", "optimal"]},
    }
    return spaces.get(learner, {})


def one_pass(model: Any, train: Rows, seed: int, cap: float = np.inf) -> bool:
    """Learn the shuffled rows. Return False if that takes over `cap` seconds of processor time."""
    X, y = train
    order, classes = np.random.default_rng(seed).permutation(len(y)), np.unique(y)
    started = time.process_time()
    for rows in np.split(order, range(BATCH, len(y), BATCH)):
        model.partial_fit(X[rows], y[rows], classes=classes)
        if time.process_time() - started > cap:
            return False
    return True


def validate(learner: str, settings: dict[str, Any], train: Rows) -> float:
    """Held-out accuracy within a sample of the training rows, on one or three of five folds."""
    X, y = train
    size, n_folds = (3000, 1) if X.shape[1] > WIDE else (5000, 3)
    sample, scores = np.random.default_rng(0).permutation(len(y))[:size], []
    for fold in range(n_folds):
        held = np.arange(len(sample)) % 5 == fold
        rows = X[sample[~held]], y[sample[~held]]
        if learner == "ISVM":  # SVC solves the same problem, sooner.
            model = SVC(**settings).fit(*rows)
        else:
            one_pass(model := make(learner, settings, fold), rows, fold)
        scores.append(model.score(X[sample[held]], y[sample[held]]))
    return float(np.mean(scores))


def tune(learner: str, train: Rows) -> dict[str, Any]:
    """One sweep over the parameters, keeping the best value of each in turn."""
    space = choices(learner, train[0])
    best = {name: values[0] for name, values in space.items()}
    best_score = validate(learner, best, train) if space else 0.0
    for name, values in space.items():
        for value in values[1:]:
            trial = {**best, name: value}
            if (score := validate(learner, trial, train)) > best_score:
                best, best_score = trial, score
    return best


def measure(
    learner: str, settings: dict[str, Any], data: tuple[Rows, Rows], repeats: int, cap: float
) -> dict[str, Any]:
    runs = []
    for seed in range(repeats):
        model = make(learner, settings, seed)
        if not one_pass(model, data[0], seed, cap):
            return {"cap": cap}
        runs.append((100 * model.score(*data[1]), count_parameters(model)))
    accuracy, parameters = np.mean(runs, axis=0)
    return {"accuracy": round(accuracy, 2), "parameters": round(parameters), "runs": repeats}


def published(name: str, learner: str, half: str) -> float:
    figures = [*PAPER[name][half == "parameters"].split(), "nan"]
    return float(figures[LEARNERS.index(learner)].replace("k", "e3").replace("M", "e6"))


def shown(value: float, half: str) -> str:
    if np.isnan(value):
        return "unfinished"
    if half == "accuracy":
        return f"{value:.1f}"
    unit, suffix = (1e6, "M") if value >= 999_500 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / unit:.{int(unit > 1 and value / unit < 9.95)}f}{suffix}"


def column(results: Records, learner: str, half: str) -> list[str]:
    """A cell per data set, then the mean over those that both we and the paper finished."""
    cells, complete = [], []

    def cell(ours: float, theirs: float) -> str:
        return shown(ours, half) + ("" if learner == "Lattice" else f" ({shown(theirs, half)})")

    for name, row in results.items():
        pair = row.get(learner, {}).get(half, np.nan), published(name, learner, half)
        cells.append(cell(*pair) if learner in row else "not run")
        if not np.isnan(pair[0]) and (learner == "Lattice" or not np.isnan(pair[1])):
            complete.append(pair)
    count = f", {len(complete)} sets" if len(complete) < len(results) else ""
    return [*cells, cell(*np.mean(complete, axis=0)) + count if complete else ""]


def report(results: Records) -> str:
    results = {name: results[name] for name in PAPER if name in results}
    learners = [name for name in LEARNERS if any(name in row for row in results.values())]
    lines = []
    for half, title in (("accuracy", "Test accuracy in %"), ("parameters", "Parameters")):
        columns = [[*results, "**Mean**"], *(column(results, name, half) for name in learners)]
        lines += [f"{title}, ours (the paper's):", "", f"| Set | {' | '.join(learners)} |"]
        lines += ["|---|" + "--:|" * len(learners)]
        lines += [*(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)), ""]
    return "\n".join([*lines, footnote(results)])


def footnote(results: Records) -> str:
    records = pd.DataFrame(
        [{"set": s, "learner": n, **r} for s, row in results.items() for n, r in row.items()]
    ).reindex(columns=["set", "learner", "runs", "cap"])
    lines = ["Runs behind each figure (10 in the paper):", ""]
    sets = records.groupby(["runs", "learner"], sort=False)["set"].agg(", ".join).reset_index()
    for (runs, names), group in sets.groupby(["runs", "set"], sort=False):
        lines.append(f"- {runs:g} for {', '.join(group['learner'])} on {names}.")
    for late in records.dropna(subset="cap").itertuples():
        lines.append(f"- {late.learner} on {late.set} passed the cap of {late.cap:g} s.")
    return "\n".join(lines)


def draw(data: tuple[Rows, Rows], settings: dict[str, Any], repeats: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    for (learner, window), marker in zip(WINDOWS.items(), "os^", strict=True):
        trials = ({**settings[learner], window: size} for size in WINDOW_SIZES)
        records = pd.DataFrame([measure(learner, t, data, repeats, np.inf) for t in trials])
        left.plot(WINDOW_SIZES, records["accuracy"], marker=marker, label=learner)
        right.plot(WINDOW_SIZES, records["parameters"], marker=marker)
    left.set(xscale="log", ylabel="Test accuracy on Border, %")
    right.set(yscale="log", ylabel="Parameters")
    for axes in (left, right):
        axes.set_xticks(WINDOW_SIZES, [str(size) for size in WINDOW_SIZES])
        axes.set_xlabel("Window or chunk, rows")
        axes.grid(alpha=0.3)
    left.legend()
    figure.savefig(path, dpi=100)


def read(path: Path) -> Records:
    return json.loads(path.read_text()) if path.exists() else {}


def keep(path: Path, name: str, learner: str, record: dict[str, Any]) -> None:
    records = read(path)
    records.setdefault(name, {})[learner] = record
    blocks = (
        f'"{key}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in row.items()) + "\n}"
        for key, row in records.items()
    )
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


def settings_for(name: str, learner: str, train: Rows, args: argparse.Namespace) -> dict[str, Any]:
    settings = read(args.settings).get(name, {}).get(learner)
    if settings is None or args.tune:
        settings = tune(learner, train)
        if settings:
            keep(args.settings, name, learner, settings)
    return settings


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("data", type=Path, help="folder of Parquet files with `target` and `split` columns")
    add("--sets", nargs="+", choices=list(PAPER), default=list(PAPER))
    add("--learners", nargs="*", choices=LEARNERS, default=LEARNERS)
    add("--repeats", type=int, default=3, help="shuffled runs for each figure (3)")
    add("--cap", type=float, default=150, help="processor seconds allowed for one pass (150)")
    add("--settings", type=Path, default=HERE / "losing_settings.json", help="tuned settings")
    add("--tune", action="store_true", help="tune again, even where settings are stored")
    add("--figure", type=Path, help="also draw Figure 1 to this file")
    add("--record", action="store_true", help="store the results, and rewrite the docs' table")
    args = parser.parse_args(argv)
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    needed = {*(args.sets if args.learners else []), *(["border"] if args.figure else [])}
    if missing := sorted(n for n in needed if not (args.data / f"{n}.parquet").exists()):
        parser.error(f"{args.data} has no Parquet file for: {', '.join(missing)}")
    return args


@threadpool_limits.wrap(1)
def main(argv: list[str] | None = None) -> Records:
    args = parse(argv)
    results: Records = {}
    for name in args.sets if args.learners else []:
        data = load(args.data, name)
        for learner in args.learners:
            settings = settings_for(name, learner, data[0], args)
            record = measure(learner, settings, data, args.repeats, args.cap)
            results.setdefault(name, {})[learner] = record
            print(name, learner, json.dumps(record), flush=True)
            if args.record:
                keep(RESULTS, name, learner, record)
    if results:
        print(f"\n{report(results)}")
    if args.record:
        head, rest = DOC.read_text().split(BEGIN)
        DOC.write_text(f"{head}{BEGIN}\n{report(read(RESULTS))}\n{END}{rest.split(END)[1]}")
    if args.figure:
        data = load(args.data, "border")
        tuned = {learner: settings_for("border", learner, data[0], args) for learner in WINDOWS}
        draw(data, tuned, args.repeats, args.figure)
    return results


if __name__ == "__main__":
    main()
