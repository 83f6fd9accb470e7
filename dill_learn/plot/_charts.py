"""Charts of a model as a whole: how it learned, where it lies, and what its size buys."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import dill_learn.plot._canvas as canvas
from dill_learn._core.units import count_text, size_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WORKERS = 10  # That the legend names.
_MARKERS = "osD^vP*X"


def _score_name(estimator: Any) -> str:
    return "accuracy" if is_classifier(estimator) else "R²"


def _log_axis(ax: "Axes", values: Any, write: Any) -> None:
    """Ticks in plain words, and enough of them even where the range is short."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    ax.set_xscale("log")
    low, high = np.min(values), np.max(values)
    margin = max((high / low) ** 0.05, 2.5 if high < 3 * low else 1.0)
    ax.set_xlim(low / margin, high * margin)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    ax.xaxis.set_minor_formatter(NullFormatter())


def learning_curve(model: Any, *, label: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """The score on rows that had not been learned yet, against the rows learned so far.

    Parameters
    ----------
    model : LatticeClassifier, LatticeRegressor, or the result of `evaluate.test_then_train`
        A model's curve is its `history_`, on a logarithmic axis.
    label : str, optional
        For the legend, when several curves share `ax`.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from dill_learn import evaluate, plot
    >>> X, y = [[1], [2], [8], [9]] * 50, ["low", "low", "high", "high"] * 50
    >>> ax = plot.learning_curve(evaluate.test_then_train(GaussianNB(), X, y, batch_size=20))
    """
    canvas.require_matplotlib()
    stream = hasattr(model, "curve")
    if not stream:
        canvas.model_of(model)
    curve = (model.curve if stream else model.history_).dropna(subset="score")
    if curve.empty:
        raise ValueError(
            "There are no scores to draw. A model is scored between rounds, and this one may have "
            "learned in one. Use partial_fit on batches, or dill_learn.evaluate.test_then_train."
        )
    ax = canvas.axes_or_new(ax)
    (line,) = ax.plot(curve["rows"], curve["score"], marker="" if stream else "o", markersize=4)
    if stream:
        ax.xaxis.set_major_formatter(lambda value, _: count_text(value))
    else:
        _log_axis(ax, np.concatenate([line.get_xdata() for line in ax.lines]), count_text)
    ax.set_xlabel("rows learned")
    ax.set_ylabel(f"{_score_name(model.estimator if stream else model)} on the next rows")
    ax.grid(alpha=0.3)
    # R² has no floor, and one wild early score would flatten the rest.
    if ax.dataLim.ymin < -1 < ax.dataLim.ymax:
        ax.set_ylim(-1, 1.05)
    canvas.name_line(ax, line, label)
    return ax


def shard_load(model: Any, *, by: str = "nbytes", ax: "Axes | None" = None) -> "Axes":
    """A bar for each shard, coloured by the worker that holds it.

    Parameters
    ----------
    model : LatticeClassifier or LatticeRegressor
        One that is not on a cluster has a single shard.
    by : "nbytes" or "cells"
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, plot
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> model = LatticeClassifier(cell="vector").fit(X, y)
    >>> ax = plot.shard_load(model)
    """
    canvas.require_matplotlib()
    from matplotlib.ticker import MaxNLocator

    if by not in ("nbytes", "cells"):
        raise ValueError(f"by must be 'nbytes' or 'cells', not {by!r}.")
    loads = canvas.model_of(model).store.loads()
    sizes = np.array([load.nbytes if by == "nbytes" else load.n_cells for load in loads])
    homes = np.array([load.worker or "this process" for load in loads])
    workers = np.unique(homes)
    write = size_text if by == "nbytes" else count_text

    ax = canvas.axes_or_new(ax, (7.2, 3.6))
    bars = [ax.bar(np.flatnonzero(homes == worker), sizes[homes == worker]) for worker in workers]
    totals = [sizes[homes == worker].sum() for worker in workers]
    if len(workers) <= _MOST_WORKERS:
        labels = [f"{canvas.plain(w)}: {write(t)}" for w, t in zip(workers, totals, strict=True)]
        canvas.legend_beside(ax, bars, labels, "worker")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(lambda value, _: write(value))
    ax.set(xlabel="shard", ylabel="memory" if by == "nbytes" else "cells")
    ax.set_xlim(-0.9, len(loads) - 0.1)
    excess = max(totals) / (np.mean(totals) or 1)
    balance = f"\nthe fullest of {len(workers)} workers has {excess:.2f} times the mean"
    ax.set_title("Load per shard" + balance * (len(workers) > 1), fontsize="medium")
    return ax


def score_by_size(
    results: pd.DataFrame | Mapping[Any, Any],
    X: Any = None,
    y: Any = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Accuracy or R² against model size, with a line along the best score at each size.

    Parameters
    ----------
    results : DataFrame, or dict from name to fitted lattice model
        A table from `evaluate.compare` is drawn by `parameters`, without the learners that have
        no size or score, and its "trivial" row as a floor. Models are drawn by `nbytes_`.
    X, y : optional
        The rows to score the models on, as for their `score`.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from dill_learn import evaluate, plot
    >>> X, y = [[1], [2], [8], [9]] * 50, ["low", "low", "high", "high"] * 50
    >>> ax = plot.score_by_size(evaluate.compare({"Bayes": GaussianNB()}, X, y))
    """
    canvas.require_matplotlib()
    table, score_name = _scored(results, X, y)
    by_bytes = isinstance(results, Mapping)
    floor = None if by_bytes else table["score"].get("trivial")
    table = table if floor is None else table.drop(index="trivial")
    table = table[table["score"].notna() & (table["size"] > 0)]
    if table.empty:
        raise ValueError("None of the learners has both a score and a size.")

    ax = canvas.axes_or_new(ax, (7.2, 4.0))
    handles: list[Any] = [
        ax.scatter(size, score, 55, marker=_MARKERS[k % len(_MARKERS)], zorder=3)
        for k, (size, score) in enumerate(zip(table["size"], table["score"], strict=True))
    ]
    labels = [canvas.plain(name) for name in table.index]
    rising = table.sort_values("size")
    handles += ax.step(rising["size"], rising["score"].cummax(), where="post", color="0.6", lw=1)
    labels.append("best up to this size")
    if floor is not None and np.isfinite(floor):
        handles.append(ax.axhline(floor, color="0.6", linestyle=":"))
        labels.append("trivial guess")
    _log_axis(ax, table["size"], size_text if by_bytes else count_text)
    ax.set(xlabel="memory" if by_bytes else "parameters", ylabel=score_name)
    ax.grid(alpha=0.3)
    canvas.legend_beside(ax, handles, labels, "")
    return ax


def _scored(results: Any, X: Any, y: Any) -> tuple[pd.DataFrame, str]:
    """A table of `size` and `score`, and the name of that score."""
    if isinstance(results, pd.DataFrame) and {"score", "parameters"} <= set(results.columns):
        table = pd.DataFrame({"size": results["parameters"], "score": results["score"]})
        return table.astype(float), "score on held-out rows"
    if not isinstance(results, Mapping) or not results:
        raise ValueError(
            "results must be a table with the columns 'score' and 'parameters', as from "
            "dill_learn.evaluate.compare, or a dict from name to fitted model."
        )
    if X is None or y is None:
        raise ValueError("Models need X and y to be scored on.")
    sizes = [canvas.model_of(model).size()[1] for model in results.values()]
    names = {_score_name(model) for model in results.values()}
    if len(names) > 1:
        raise ValueError("Give only classifiers or only regressors.")
    scores = [model.score(X, y) for model in results.values()]
    return pd.DataFrame({"size": sizes, "score": scores}, list(results)), names.pop()
