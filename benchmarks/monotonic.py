"""Constrained models after three updates, beside LightGBM with the same constraints on all rows."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import for_trees
from benchmarks.tasks import Task, load_task, markdown, skill
from dill_learn import LatticeClassifier, LatticeRegressor, serving

LOANS = {"int_rate": 1, "dti": 1, "annual_inc": -1}
PRICES = {"area": 1, "distance": -1, "age": -1}
SWEPT_ROWS, STOPS = 2000, 50


def prices(n_rows, seed=0):
    """Prices of homes, which rise with the area and fall with the distance and the age."""
    random = np.random.default_rng(seed)
    area = random.lognormal(4.3, 0.4, n_rows)
    distance = random.exponential(8, n_rows)
    age, floor = random.integers(0, 90, n_rows), random.integers(0, 20, n_rows)
    district = random.integers(0, 200, n_rows)
    light = random.normal(size=n_rows)
    level = random.normal(size=200)[district]
    y = np.sqrt(area) * (1 + np.exp(-distance / 6)) - 2 * (age > 40) - age / 50 * (floor < 5)
    y += level + np.sin(floor / 2) + light * np.log(area) / 4 + random.normal(0, 2, n_rows)
    X = pd.DataFrame(
        {"area": area, "distance": distance, "age": age, "floor": floor, "light": light}
    ).assign(district=district.astype(str))
    cut = n_rows * 4 // 5
    return Task("prices", False, X[:cut], y[:cut], X[cut:], y[cut:])


def answers(model, X, classify):
    return model.predict_proba(X) if classify else model.predict(X)


def wrong_steps(model, task, constraints):
    """Each constrained column of each row goes through the quantiles of its values."""
    rows = task.X_test.sample(min(SWEPT_ROWS, len(task.X_test)), random_state=0)
    count = 0
    for column, direction in constraints.items():
        stops = task.X[column].quantile(np.linspace(0, 1, STOPS)).to_numpy()
        swept = rows.loc[rows.index.repeat(STOPS)].assign(**{column: np.tile(stops, len(rows))})
        said = np.reshape(answers(model, swept, task.classify), (len(rows), STOPS, -1))[:, :, -1]
        count += int((direction * np.diff(said, axis=1) < 0).sum())
    return count


def lightgbm_skill(task, constraints):
    """It chooses its leaves and its number of trees on a fifth of the rows, and then learns all."""
    import lightgbm

    X, X_test = for_trees(task)
    directions = [constraints.get(name, 0) for name in task.X]
    directions += [0] * (X.shape[1] - len(directions))
    fixed = {
        "objective": "binary" if task.classify else "regression", "learning_rate": 0.05,
        "monotone_constraints": directions, "num_threads": 1, "verbose": -1,
    }  # fmt: skip
    held, tried = np.arange(len(X)) % 5 == 0, []
    for leaves in (8, 31):
        rows = lightgbm.Dataset(X[~held], task.y[~held])
        valid = rows.create_valid(X[held], task.y[held])
        stop = lightgbm.early_stopping(50, verbose=False)
        model = lightgbm.train(
            fixed | {"num_leaves": leaves}, rows, 2000, [valid], callbacks=[stop]
        )
        tried.append((min(model.best_score["valid_0"].values()), leaves, model.best_iteration))
    _, leaves, n_trees = min(tried)
    model = lightgbm.train(fixed | {"num_leaves": leaves}, lightgbm.Dataset(X, task.y), n_trees)
    said = model.predict(X_test)
    return skill(task.y_test, np.column_stack([1 - said, said]) if task.classify else said, task.y)


def updated(task, constraints):
    kind = LatticeClassifier if task.classify else LatticeRegressor
    model = kind(monotonic_cst=constraints, n_jobs=1, progress=False)
    for rows in np.array_split(np.arange(len(task.y)), 4):
        model.partial_fit(task.X.iloc[rows], task.y[rows])
    return model


def compared(task, constraints):
    model, free = updated(task, constraints), updated(task, None)
    with tempfile.TemporaryDirectory() as folder:
        model.export(Path(folder) / "model.lattice")
        export = serving.load(Path(folder) / "model.lattice")
    ours, without = (
        skill(task.y_test, answers(fitted, task.X_test, task.classify), task.y)
        for fitted in (model, free)
    )
    return {
        "Skill": f"{ours:.2f}",
        "LightGBM's": f"{lightgbm_skill(task, constraints):.2f}",
        "Wrong steps": wrong_steps(model, task, constraints),
        "In the export": wrong_steps(export, task, constraints),
        "Skill, unconstrained": f"{without:.2f}",
        "Its wrong steps": wrong_steps(free, task, constraints),
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder with lending_club.parquet")
    parser.add_argument("--rows", type=int, default=100_000, help="of the generated table")
    options = parser.parse_args(arguments)
    lines = {"Generated prices": compared(prices(options.rows), PRICES)}
    if options.data:
        for name, in_time_order in (("shuffled", False), ("in time order", True)):
            task = load_task(options.data, "lending_club", in_time_order=in_time_order)
            lines[f"lending_club, {name}"] = compared(task, LOANS)
    print(markdown(pd.DataFrame(lines).T))


if __name__ == "__main__":
    main()
