"""What all the plots share: the Axes, the model, and text that is drawn as it is written."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from dill_learn._core.printable import printable
from dill_learn._engine.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST = 32
_NAMED: WeakSet[Any] = WeakSet()  # Lines with labels from users, which may begin with "_".


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "dill_learn.plot needs matplotlib, which the 'plot' extra installs: "
            "pip install matplotlib"
        ) from error


def axes_or_new(ax: "Axes | None", size: tuple[float, float] = (6.4, 4.0)) -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def date_axis(ax: "Axes") -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=3, maxticks=12)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def model_of(estimator: Any) -> Model:
    if not hasattr(type(estimator), "_fitted"):
        raise TypeError(
            f"Expected a LatticeClassifier or LatticeRegressor, not {type(estimator).__name__}."
        )
    return estimator._fitted


def plain(value: Any) -> str:
    """A user's name or label: printable, on one line, short, and never read as mathematics."""
    from matplotlib import rcParams

    text = printable(" ".join(str(value).split()))
    text = text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def name_line(ax: "Axes", line: Any, label: Any) -> None:
    """Add a line to the legend, if it has a label, beside those that are there."""
    if label is not None:
        line.set_label(plain(label))
        _NAMED.add(line)
        named = [line for line in ax.lines if line in _NAMED or str(line.get_label())[:1] != "_"]
        legend(ax, named, [str(line.get_label()) for line in named])


def legend(ax: "Axes", handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """Labels are set afterwards, since matplotlib may drop those that begin with "_"."""
    box = ax.legend(handles, ["?"] * len(labels), **{"fontsize": "small", **options})
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)


def legend_beside(ax: "Axes", handles: Sequence[Any], labels: Sequence[str], title: str) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0}
    legend(ax, handles, labels, title=title or None, frameon=False, **place)
