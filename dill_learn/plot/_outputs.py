"""How predictions are named and coloured."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dill_learn._engine.model import ModelState
from dill_learn.plot._canvas import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CLASSES = 18  # That are told apart by colour. The rest share grey.


def output_column(state: ModelState, output: Any) -> int | None:
    """The column of raw results to colour by, or None for the most probable class."""
    if state.classes is None:
        names = state.reader.schema.outputs or ()
        if output in names:
            return names.index(output)
        if output is not None and output not in range(state.n_outputs):
            raise ValueError(f"output must be from 0 to {state.n_outputs - 1}, not {output!r}.")
        return int(output or 0)
    if output is None:
        return None
    found = [k for k, label in enumerate(state.classes.labels) if label == output]
    if not found:
        raise ValueError(f"output must be one of the model's classes_, not {output!r}.")
    return found[0]


def target_name(state: ModelState, column: int | None = None) -> str:
    if state.reader.target is not None:
        return plain(state.reader.target)
    if state.classes is not None:
        return "class"
    if state.reader.schema.outputs and column is not None:
        return plain(state.reader.schema.outputs[column])
    return f"target {column}" if state.n_outputs > 1 else "target"


class Palette:
    """Colours for the classes, by their positions. A class has one colour in every plot, unless
    there are too many: then the commonest among `shown` get them."""

    def __init__(self, state: ModelState, shown: np.ndarray) -> None:
        from matplotlib import colormaps
        from matplotlib.colors import to_rgba

        assert state.classes is not None
        self._classes, order = state.classes, state.classes.order
        counts = np.bincount(shown[shown >= 0], minlength=len(order))
        named = np.argsort(-counts, kind="stable")[:MOST_CLASSES]
        coloured = order[np.isin(order, named)]
        self._listed = coloured[counts[coloured] > 0]
        self._others = bool((~np.isin(shown, coloured)).any())
        hues = [k for k in (*range(0, 20, 2), *range(1, 20, 2)) if k not in (14, 15)]
        self.colours = np.tile(to_rgba("0.6"), (len(order) + 1, 1))  # The last is for position -1.
        self.colours[coloured] = colormaps["tab20"](hues[: len(coloured)])

    def entries(self) -> tuple[list[Any], list[str]]:
        from matplotlib.patches import Patch

        positions = [*self._listed, *[-1] * self._others]
        labels = [plain(self._classes.labels[k]) if k >= 0 else "others" for k in positions]
        return [Patch(color=self.colours[k]) for k in positions], labels


def colour_bar(ax: "Axes", mappable: Any, label: str) -> None:
    ax.figure.colorbar(mappable, ax=ax, label=label)
