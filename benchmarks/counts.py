"""Claims per year of French motor policies (fremtpl2), by the Poisson loss, beside LightGBM's."""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.metrics import mean_poisson_deviance

from benchmarks.peers import for_trees
from benchmarks.tasks import load_task, markdown
from dill_learn import LatticeRegressor


def main(arguments=None):
    from lightgbm import LGBMRegressor

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files")
    task = load_task(parser.parse_args(arguments).data, "fremtpl2")
    years, test_years = task.X.pop("Exposure"), task.X_test.pop("Exposure")
    learners = {
        "Lattice": (LatticeRegressor(loss="poisson", progress=False), task.X, task.X_test),
        "LightGBM": (LGBMRegressor(objective="poisson", verbose=-1), *for_trees(task)),
    }
    results = {}
    for name, (model, X, X_test) in learners.items():
        rate = model.fit(X, task.y / years, sample_weight=years).predict(X_test)
        deviance = mean_poisson_deviance(task.y_test / test_years, rate, sample_weight=test_years)
        total = rate @ test_years / task.y_test.sum()
        results[name] = {"Deviance": f"{deviance:.5f}", "Predicted over seen": f"{total:.3f}"}
    print(markdown(pd.DataFrame(results).T))


if __name__ == "__main__":
    main()
