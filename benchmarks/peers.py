"""The learners that the lattice is compared with, at their defaults.

Each takes a task's raw frames. What a peer cannot read is encoded for it, outside the timing:
strings as categories (one-hot for the linear ones), and timestamps as seconds, hour and weekday.
"""

import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.tasks import CODES, Task
from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid

BATCH = 10_000
RIVER_SECONDS = 8


def for_trees(task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = pd.concat([task.X, task.X_test], ignore_index=True)
    for name, column in list(frame.items()):
        if pd.api.types.is_datetime64_any_dtype(column):
            frame[name] = (column - column.min()).dt.total_seconds()
            frame[f"{name}_hour"], frame[f"{name}_weekday"] = column.dt.hour, column.dt.day_of_week
        elif name in CODES.get(task.name, ()) or not pd.api.types.is_numeric_dtype(column):
            frame[name] = column.astype("category")
    frame.columns = [f"x{j}" for j in range(frame.shape[1])]
    return frame[: len(task.X)], frame[len(task.X) :]


def standardised(task: Task) -> tuple[np.ndarray, np.ndarray]:
    train, test = for_trees(task)
    one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=50)
    encoder = make_column_transformer(
        (one_hot, make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
        sparse_threshold=0,
    ).fit(train)
    return tuple(np.ascontiguousarray(encoder.transform(X), float) for X in (train, test))


class Learner:
    """Labels are 0, 1, 2..., and regression targets are standardised."""

    note = ""

    def __init__(self, task: Task, y: np.ndarray, threads: int) -> None:
        self.classify, self.y, self.threads = task.classify, y, threads
        self.X, self.X_test = self.encode(task)
        self.model = self.build()

    def encode(self, task):
        return task.X, task.X_test

    def fit(self):
        self.model.fit(self.X, self.y)

    def predict(self):
        return self.model.predict(self.X_test)

    def probabilities(self):
        able = hasattr(self.model, "predict_proba")
        return self.model.predict_proba(self.X_test) if able else None

    def nbytes(self):
        return len(pickle.dumps(self.model))


class Lattice(Learner):
    effort = "auto"

    def build(self):
        kind = LatticeClassifier if self.classify else LatticeRegressor
        return kind(layout=Pyramid(effort=self.effort), n_jobs=self.threads, progress=False)

    def nbytes(self):
        return self.model.nbytes_


class LatticeFast(Lattice):
    effort = "fast"


class LatticeBest(Lattice):
    effort = "best"


class LightGBM(Learner):
    encode = staticmethod(for_trees)

    def build(self):
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if self.classify else LGBMRegressor)(n_jobs=self.threads, verbose=-1)


class LargeLightGBM(LightGBM):
    """Up to 1,000 trees of 255 leaves, stopped early on a tenth of the rows."""

    def fit(self):
        from lightgbm import early_stopping

        n = len(self.y) // 10
        self.model.set_params(n_estimators=1000, num_leaves=255)
        held, stop = [(self.X[:n], self.y[:n])], [early_stopping(30, verbose=False)]
        self.model.fit(self.X[n:], self.y[n:], eval_set=held, callbacks=stop)


class CatBoost(Learner):
    def encode(self, task):
        frames = for_trees(task)
        self.categories = list(frames[0].select_dtypes("category"))
        return (X.assign(**{c: X[c].cat.codes for c in self.categories}) for X in frames)

    def build(self):
        from catboost import CatBoostClassifier, CatBoostRegressor

        kind = CatBoostClassifier if self.classify else CatBoostRegressor
        quiet = {"verbose": False, "allow_writing_files": False}
        return kind(thread_count=self.threads, cat_features=self.categories, **quiet)

    def predict(self):
        return super().predict().ravel()


class XGBoost(Learner):
    encode = staticmethod(for_trees)

    def build(self):
        from xgboost import XGBClassifier, XGBRegressor

        kind = XGBClassifier if self.classify else XGBRegressor
        return kind(n_jobs=self.threads, enable_categorical=True)


class SGD(Learner):
    encode = staticmethod(standardised)

    def build(self):
        return (SGDClassifier if self.classify else SGDRegressor)(random_state=0)

    def fit(self):
        options = {"classes": np.unique(self.y)} if self.classify else {}
        for start in range(0, len(self.y), BATCH):
            rows = slice(start, start + BATCH)
            self.model.partial_fit(self.X[rows], self.y[rows], **options)


class MLP(SGD):
    def build(self):
        return (MLPClassifier if self.classify else MLPRegressor)(random_state=0)


class River(Learner):
    """A Hoeffding tree. It stops after `RIVER_SECONDS`, and notes how far it got."""

    encode = staticmethod(standardised)

    def build(self):
        from river.tree import HoeffdingTreeClassifier, HoeffdingTreeRegressor

        return (HoeffdingTreeClassifier if self.classify else HoeffdingTreeRegressor)()

    def fit(self):
        stop = time.perf_counter() + RIVER_SECONDS
        for i, (x, y) in enumerate(zip(self.X, self.y.tolist(), strict=True)):
            if time.perf_counter() > stop:
                self.note = f" ({i / len(self.y):.0%} of rows)"
                break
            self.model.learn_one(dict(enumerate(x.tolist())), y)

    def predict(self):
        return np.array([self.model.predict_one(dict(enumerate(x.tolist()))) for x in self.X_test])


class VowpalWabbit(Learner):
    """One pass over a text file in its own format, which is written beforehand."""

    def encode(self, task):
        self.folder = tempfile.TemporaryDirectory()
        train, test = standardised(task)
        # Most values of a one-hot column are its least. Shifted to 0, they need not be written.
        low = train.min(axis=0) * ((train == train.min(axis=0)).mean(axis=0) > 0.5)
        labels = (self.y + self.classify).tolist()
        self.path("train").write_text("\n".join(map(_line, labels, train - low)))
        self.path("test").write_text("\n".join(_line("", x) for x in test - low))
        return train, test

    def path(self, name):
        return Path(self.folder.name) / name

    def build(self):
        return None

    def run(self, *arguments):
        from vowpalwabbit import Workspace

        Workspace(arg_list=["--quiet", *map(str, arguments)]).finish()

    def fit(self):
        task = ["--oaa", self.y.max() + 1] if self.classify else []
        self.run(*task, "-d", self.path("train"), "-f", self.path("model"))

    def predict(self):
        self.run("-t", "-i", self.path("model"), "-d", self.path("test"), "-p", self.path("out"))
        return np.loadtxt(self.path("out")) - self.classify

    def nbytes(self):
        return self.path("model").stat().st_size


def _line(label, x):
    (where,) = x.nonzero()
    return f"{label} | " + " ".join(map("{}:{:.4g}".format, where.tolist(), x[where].tolist()))


LEARNERS = {
    kind.__name__: kind for kind in (Lattice, LightGBM, XGBoost, SGD, MLP, River, VowpalWabbit)
}
#: Those that run only when named, most of them for being slow.
MORE_LEARNERS = {
    kind.__name__: kind for kind in (LatticeFast, LatticeBest, LargeLightGBM, CatBoost)
}


def numeric_targets(task: Task) -> tuple[np.ndarray, np.ndarray]:
    if task.classify:
        classes = np.unique(task.y)
        return np.searchsorted(classes, task.y), np.searchsorted(classes, task.y_test)
    mean, deviation = task.y.mean(dtype=float), task.y.std(dtype=float)
    return (task.y - mean) / deviation, (task.y_test - mean) / deviation
