"""The benchmark tasks: which rows of which Parquet file are learned, and which are scored.

Each file holds the features, `target`, and `split` where the literature fixes one. Otherwise
every fifth row is a test row. Training rows are shuffled.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dill_learn import LatticeRegressor

TABLES = (
    "covtype", "household_power", "flights", "skin", "calhousing", "kin40k", "diamonds", "adult",
    "magic", "pendigits", "letter",
)  # fmt: skip
LOSING = ("border", "overlap", "letter", "outdoor", "coil", "dna", "usps", "isolet", "mnist")
_REGRESSIONS = {
    "household_power", "flights", "flights_3m", "calhousing", "kin40k", "diamonds",
}  # fmt: skip
# Columns that give the target away.
_LEAKS = {
    "flights": ["dep_time", "dep_delay", "arr_time", "air_time"],
    "household_power": ["Global_intensity"],
}


@dataclass(frozen=True)
class Task:
    name: str
    classify: bool
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def load_task(folder: Path, name: str, *, in_time_order: bool = False) -> Task:
    """With `in_time_order`, the first 80% of the rows are learned, as they come."""
    frame = pd.read_parquet(Path(folder) / f"{name}.parquet").dropna(subset="target")
    frame = frame.drop(columns=_LEAKS.get(name, [])).reset_index(drop=True)
    if in_time_order:
        tested = frame.index >= 0.8 * len(frame)
    elif "split" in frame:
        tested = frame.pop("split") == "test"
    else:
        tested = frame.index % 5 == 4
    train, test = frame[~tested], frame[tested]
    if not in_time_order:
        train = train.sample(frac=1, random_state=0)
    y, y_test = train["target"].to_numpy(), test["target"].to_numpy()
    X, X_test = train.drop(columns="target"), test.drop(columns="target")
    return Task(name, name not in _REGRESSIONS, X, y, X_test, y_test)


def warm_up() -> None:
    """Compile or load every kernel, so that no timing includes that."""
    X = np.random.default_rng(0).random((300, 3))
    for cell in ("vector", "linear", "rbf"):
        LatticeRegressor(cell=cell).fit(X, X.sum(axis=1)).predict(X)


def markdown(frame: pd.DataFrame) -> str:
    lines = [["", *frame.columns], ["---", *["--:"] * frame.shape[1]], *frame.itertuples()]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
