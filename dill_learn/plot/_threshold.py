"""What each threshold of a classifier would give."""

from typing import TYPE_CHECKING, Any

import numpy as np

import dill_learn.plot._canvas as canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RARE = 0.05  # With a lower share of the second class, thresholds go on a logarithmic axis.


def threshold(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Precision and recall against the threshold, with the model's own marked.

    All the rows are read, once, and on a cluster by the workers.

    Parameters
    ----------
    model : LatticeClassifier
        Of two classes.
    X, y, sample_weight
        Rows that the model has not learned, as for its `score`.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> from dill_learn import LatticeClassifier, plot
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(200, noise=0.3, random_state=0)
    >>> model = LatticeClassifier(cell="vector").fit(X[:100], y[:100])
    >>> ax = plot.threshold(model, X[100:], y[100:])
    """
    canvas.require_matplotlib()
    if canvas.model_of(model).state.classes is None:
        raise TypeError("A threshold needs a classifier, and this is a regressor.")
    curve = model._precision_recall(X, y, sample_weight)
    ax = canvas.axes_or_new(ax)
    precision = np.where(curve.trusted, curve.precision, np.nan)
    lines = [ax.plot(curve.thresholds, values)[0] for values in (precision, curve.recall)]
    lines.append(ax.axvline(model.threshold_, color="0.5", linestyle=":"))
    canvas.legend(ax, lines, ["precision", "recall", f"threshold_ = {model.threshold_:.3g}"])
    if curve.precision[-1] < _RARE:
        ax.set_xscale("log")
    ax.set(xlabel=f"threshold on the probability of {canvas.plain(model.classes_[1])}")
    ax.set_ylim(-0.02, 1.02)
    ax.grid(alpha=0.3)
    return ax
