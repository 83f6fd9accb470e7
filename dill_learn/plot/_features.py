"""A model's columns as the axes of a plot."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from dill_learn._data.columns import TIME
from dill_learn._data.frames import no_such_column
from dill_learn._engine.examples import column_names
from dill_learn._engine.reader import Reader
from dill_learn.plot._canvas import plain

if TYPE_CHECKING:
    from matplotlib.axis import Axis

_DAY = 86_400.0

Feature = int | str  # A column's position, or the name of an axis made from several.


def chosen(reader: Reader, features: Any, derived: Sequence[str] = ()) -> list[Feature]:
    if isinstance(features, str) or not hasattr(features, "__len__") or len(features) not in (1, 2):
        raise ValueError(f"features must be a list of one or two columns, not {features!r}.")
    names, found = column_names(reader), list[Feature]()
    for feature in features:
        if feature in names:
            found.append(names.index(feature))
        elif isinstance(feature, Integral) and 0 <= int(feature) < len(names):
            found.append(int(feature))
        elif feature in derived:
            found.append(feature)
        else:
            raise ValueError(no_such_column(feature, [*names, *derived]))
    if len(set(found)) < len(found):
        raise ValueError(f"features must be different columns, not {features!r}.")
    return found


def _is_time(reader: Reader, feature: Feature) -> bool:
    return not isinstance(feature, str) and reader.schema.kinds[feature] == TIME


def on_axis(reader: Reader, feature: Feature, values: Any) -> np.ndarray:
    """Values as read, in matplotlib's units."""
    from matplotlib.dates import date2num

    values = np.asarray(values, float)
    return values / _DAY + date2num(np.datetime64(0, "s")) if _is_time(reader, feature) else values


def label_axis(axis: "Axis", reader: Reader, feature: Feature) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if isinstance(feature, str):
        axis.set_label_text(plain(feature.strip("()")))
    else:
        names = reader.schema.names
        axis.set_label_text(plain(names[feature]) if names else f"column {feature}")
    if _is_time(reader, feature):
        locator = AutoDateLocator(minticks=3, maxticks=8)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))


def padded(values: np.ndarray, share: float) -> tuple[float, float]:
    """The range of the values, with a margin, and never empty."""
    low, high = float(values.min()), float(values.max())
    margin = share * (high - low) or max(0.5, 1e-6 * abs(low))
    return low - margin, high + margin
