"""XGBoost, LightGBM and dask-ml on the active Dask client, at their defaults."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import sparse

Predict = Callable[[pd.DataFrame], np.ndarray]  # The target, or the chance of a 1.


class Encoded:
    """Copies of the files with text as codes, and times as seconds, hour and weekday."""

    def __init__(self, files: list[str], folder: Path) -> None:
        frame = dd.read_parquet(files)
        text = frame.select_dtypes(exclude=["number", "datetime", "bool"]).columns
        self.levels = {name: pd.Index(frame[name].unique().compute()) for name in text}
        self.sizes = {name: len(levels) + 1 for name, levels in self.levels.items()}
        self.files = [str(folder / Path(file).name) for file in files]
        for file, copy in zip(files, self.files, strict=True):
            table = self.numbers(pd.read_parquet(file))
            table.to_parquet(copy, index=False)
        self.n_rows = len(table)
        plain = table.drop(columns=[*text, "target"])
        self.centre, self.scale = plain.mean(), plain.std().replace(0, 1)

    def numbers(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.assign(
            **{n: levels.get_indexer(table[n]) + 1 for n, levels in self.levels.items()}
        )
        for name, column in table.select_dtypes("datetime").items():
            table[name] = (column - pd.Timestamp(0)).dt.total_seconds()
            table[f"{name}_hour"], table[f"{name}_weekday"] = column.dt.hour, column.dt.day_of_week
        return table


def _for_trees(table: pd.DataFrame, sizes: dict[str, int]) -> pd.DataFrame:
    coded = {n: pd.Categorical.from_codes(table[n], np.arange(size)) for n, size in sizes.items()}
    return table.assign(**coded).drop(columns="target")


def _boosted(model, encoded: Encoded, files: list[str], local) -> Predict:
    frame = dd.read_parquet(files).persist()
    model.fit(frame.map_partitions(_for_trees, encoded.sizes), frame["target"])
    return lambda table: local(model, _for_trees(table, encoded.sizes))


def xgboost(encoded: Encoded, files: list[str], classify: bool, quick: bool = False) -> Predict:
    from xgboost import collective
    from xgboost.dask import DaskXGBClassifier, DaskXGBRegressor

    model = (DaskXGBClassifier if classify else DaskXGBRegressor)(
        n_estimators=1 if quick else None,
        enable_categorical=True,
        coll_cfg=collective.Config(tracker_host_ip="127.0.0.1"),
    )
    return _boosted(model, encoded, files, lambda m, X: m.get_booster().inplace_predict(X))


def lightgbm(encoded: Encoded, files: list[str], classify: bool, quick: bool = False) -> Predict:
    from lightgbm import DaskLGBMClassifier, DaskLGBMRegressor

    kind = DaskLGBMClassifier if classify else DaskLGBMRegressor
    model = kind(n_estimators=1 if quick else 100, tree_learner="data", verbose=-1)
    return _boosted(model, encoded, files, lambda m, X: m.booster_.predict(X))


def _one_hot(table: pd.DataFrame, sizes: dict[str, int], centre, scale) -> sparse.csr_matrix:
    n = len(table)
    blocks = [sparse.csr_matrix(((table[centre.index] - centre) / scale).fillna(0).to_numpy())]
    for name, size in sizes.items():
        entries = np.ones(n), table[name].to_numpy(), np.arange(n + 1)
        blocks.append(sparse.csr_matrix(entries, shape=(n, size)))
    return sparse.hstack(blocks, format="csr")


def dask_ml(encoded: Encoded, files: list[str], classify: bool, quick: bool = False) -> Predict:
    from dask_ml.wrappers import Incremental
    from sklearn.linear_model import SGDClassifier, SGDRegressor

    encode = partial(_one_hot, sizes=encoded.sizes, centre=encoded.centre, scale=encoded.scale)
    n, width = encoded.n_rows, len(encoded.centre) + sum(encoded.sizes.values())
    tables = [dask.delayed(pd.read_parquet)(file) for file in files]
    meta = sparse.csr_matrix((0, 0))
    X = da.concatenate(
        [da.from_delayed(dask.delayed(encode)(t), (n, width), meta=meta) for t in tables]
    )
    y = da.concatenate([da.from_delayed(t["target"].to_numpy(), (n,), float) for t in tables])
    sgd = (
        SGDClassifier(loss="log_loss", random_state=0) if classify else SGDRegressor(random_state=0)
    )
    model = Incremental(sgd, random_state=0)
    fitted = model.fit(X, y, **({"classes": [0, 1]} if classify else {})).estimator_
    if classify:
        return lambda table: fitted.predict_proba(encode(table))[:, 1]
    return lambda table: fitted.predict(encode(table))


PEERS = {"dask-ml": dask_ml, "XGBoost": xgboost, "LightGBM": lightgbm}
