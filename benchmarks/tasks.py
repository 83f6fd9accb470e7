"""The benchmark tasks: which rows of which Parquet file are learned, and which are scored.

Each file holds the features, `target`, and `split` where the literature fixes one. Otherwise
every fifth row is a test row. Training rows are shuffled.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.generators import orders
from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

TABLES = (
    "covtype", "household_power", "flights", "skin", "calhousing", "kin40k", "diamonds", "adult",
    "magic", "pendigits", "letter",
)  # fmt: skip
ID_TABLES = (
    "amazon_access", "insteval", "airline_delay", "jester", "connect4", "otto", "hotel_bookings",
    "rain_australia",
)  # fmt: skip
#: The integer columns that are IDs. Peers are told, and the lattice is not.
CODES = {
    "amazon_access": [
        "RESOURCE", "MGR_ID", "ROLE_ROLLUP_1", "ROLE_ROLLUP_2", "ROLE_DEPTNAME", "ROLE_TITLE",
        "ROLE_FAMILY_DESC", "ROLE_FAMILY", "ROLE_CODE",
    ],
    "insteval": ["s", "d", "dept"],
    "airline_delay": ["Flight"],
    "jester": ["user_id", "joke_id"],
    "hotel_bookings": ["agent", "company"],
    "rossmann": ["Store"],
    "taxi_green": ["PULocationID", "DOLocationID", "VendorID"],
}  # fmt: skip
LOSING = ("border", "overlap", "letter", "outdoor", "coil", "dna", "usps", "isolet", "mnist")
_REGRESSIONS = {
    "household_power", "flights", "flights_3m", "calhousing", "kin40k", "diamonds", "insteval",
    "jester", "fremtpl2", "clothing_reviews",
}  # fmt: skip
# Columns that give the target away, or only number the rows.
_LEAKS = {
    "flights": ["dep_time", "dep_delay", "arr_time", "air_time"],
    "household_power": ["Global_intensity"],
    "fremtpl2": ["IDpol"],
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


def skill(y: np.ndarray, predicted: np.ndarray, y_learned: np.ndarray) -> float:
    """In %: R² or, for probabilities of the sorted classes, the share of the base rates' log loss
    that they remove."""
    if predicted.ndim == 1:
        return 100 * (1 - np.mean((y - predicted) ** 2) / np.var(y))
    classes, counts = np.unique(y_learned, return_counts=True)
    truth = np.searchsorted(classes, y)
    likelihood = np.log(predicted[np.arange(len(y)), truth].clip(1e-6)).mean()
    return 100 * (1 - likelihood / np.log(counts[truth] / counts.sum()).mean())


def warm_up() -> None:
    """Compile or load every kernel, so that no timing includes that."""
    X = np.random.default_rng(0).random((300, 3))
    for cell in ("vector", "linear", "rbf"):
        LatticeRegressor(cell=cell).fit(X, X.sum(axis=1)).predict(X)
    rows, y, _ = orders(6000, customers=300, products=100)
    LatticeClassifier(layout=Pyramid(sample_size=5000)).fit(rows, y).predict(rows)


def markdown(frame: pd.DataFrame) -> str:
    lines = [["", *frame.columns], ["---", *["--:"] * frame.shape[1]], *frame.itertuples()]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
