"""What a model predicts, against what then happens."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_scalar

import dill_learn.plot._canvas as canvas
from dill_learn._core.jit import Floats1, Floats2
from dill_learn._engine.batch import Batch
from dill_learn._engine.model import ModelState
from dill_learn._engine.reader import Part, Reader
from dill_learn._engine.tally import Tally
from dill_learn.plot._features import padded
from dill_learn.plot._outputs import output_column, target_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FINE_BINS = 4096  # Kept while rows are read, since the edges of the bins depend on them all.
_MOST_BINS = 100


def calibration(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    output: Any = None,
    n_bins: int = 10,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The mean outcome against the mean prediction, in bins of equal weight.

    A calibrated model lies on the diagonal. Bars reach two standard errors either way, with weights
    taken as counts of rows. All the rows are read, once, and on a cluster by the workers.

    Parameters
    ----------
    model : LatticeClassifier or LatticeRegressor
    X, y, sample_weight
        Rows that the model has not learned, as for its `score`.
    output : class or position of a target, optional
        By default the second of two classes; of more, whichever is predicted for each row.
    n_bins : int
        Up to 100. Equal predictions share a bin, so there may be fewer.
    label : str, optional
        For the legend, when several curves share `ax`.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, plot
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> model = LatticeClassifier(cell="vector").fit(X, y)
    >>> ax = plot.calibration(model, X, y)
    """
    canvas.require_matplotlib()
    from matplotlib.collections import LineCollection

    state = canvas.model_of(model).state
    check_scalar(n_bins, "n_bins", Integral, min_val=1, max_val=_MOST_BINS)
    column, spec = output_column(state, output), model._prediction()
    if state.classes is not None:
        spec = model._class_spec("probability", decide=False)
        if column is None and len(state.classes) == 2:
            column = int(state.classes.order[1])
    fine = model._tally(spec, _Binning(state.classes, column), X, y, sample_weight)
    predicted, weight, observed, variance = _binned(fine, n_bins)

    ax = canvas.axes_or_new(ax, (5.2, 4.8))
    if not ax.lines:
        ax.axline((predicted[0],) * 2, slope=1, color="0.6", linestyle=":", zorder=1)
    (line,) = ax.plot(predicted, observed, marker="o", markersize=4)
    reach = 2 * np.sqrt(variance / weight)
    bars = np.column_stack([predicted, observed - reach, predicted, observed + reach])
    style: Any = {"colors": line.get_color(), "linewidths": 0.8}
    ax.add_collection(LineCollection(list(bars.reshape(-1, 2, 2)), **style), autolim=False)
    limits = padded(ax.dataLim.get_points(), 0.08)
    xlabel, ylabel = _axis_names(state, column)
    ax.set(xlim=limits, ylim=limits, xlabel=xlabel, ylabel=ylabel)
    ax.set_title("Calibration\ndotted: perfect; bars: two standard errors", fontsize="medium")
    ax.grid(alpha=0.3)
    canvas.name_line(ax, line, label)
    return ax


def _axis_names(state: ModelState, column: int | None) -> tuple[str, str]:
    if state.classes is None:
        return f"predicted {target_name(state, column)}", f"observed {target_name(state, column)}"
    if column is None:
        return "probability of the predicted class", "share of rows that have it"
    name = canvas.plain(state.classes.labels[column])
    return f"probability of {name}", f"share of rows that are {name}"


@dataclass(frozen=True)
class _Binning(Tally[Floats2]):
    """`column` is the position of a class or target, or None for each row's likeliest class."""

    classes: Any
    column: int | None

    def open(self, reader: Reader, part: Part) -> tuple[Floats2, Batch]:
        batch = reader.scored(part).batch
        return batch.X, batch

    def of(self, context: Batch, answer: np.ndarray) -> Floats2:
        predicted, observed = self._pairs(context.y, answer.reshape(len(context), -1))
        return _binned(np.array([predicted, context.weight, observed, 0 * observed]), _FINE_BINS)

    def _pairs(self, y: Floats2, answer: Floats2) -> tuple[Floats1, Floats1]:
        if self.classes is None:
            if y.shape != answer.shape:
                raise ValueError(
                    f"y has {y.shape[1]} column(s), but the model has {answer.shape[1]}."
                )
            return answer[:, self.column], y[:, self.column]
        order, truth = self.classes.order, self.classes.positions(y[:, 0])
        if self.column is None:
            return answer.max(axis=1), 1.0 * (order[answer.argmax(axis=1)] == truth)
        return answer[:, np.argsort(order)[self.column]], 1.0 * (truth == self.column)

    def join(self, first: Floats2, second: Floats2) -> Floats2:
        return _binned(np.hstack([first, second]), _FINE_BINS)


def _binned(points: Floats2, n_bins: int) -> Floats2:
    """Points pooled into at most `n_bins` of about equal weight, by rising prediction.

    Both are (4, n): the mean prediction, the weight, and the mean and variance of the outcome.
    """
    predicted, weight, observed, variance = points[:, np.argsort(points[0])]
    tie = np.cumsum(np.append(0, np.diff(predicted) > 0))
    tied = np.bincount(tie, weight)
    rank = (np.cumsum(tied) - tied / 2) / tied.sum()
    bins = np.unique(np.minimum(rank * n_bins, n_bins - 1).astype(int), return_inverse=True)[1][tie]
    total = np.bincount(bins, weight)

    def mean(values: Floats1) -> np.ndarray:
        return np.bincount(bins, values * (weight / total[bins]))

    # From each bin's least prediction, so that equal ones stay exactly equal.
    least = predicted[np.searchsorted(bins, np.arange(len(total)))]
    outcome = mean(observed)
    spread = mean(variance + (observed - outcome[bins]) ** 2)
    return np.array([least + mean(predicted - least[bins]), total, outcome, spread])
