import matplotlib.pyplot
import numpy as np
import pandas as pd
import pytest

from dill_learn import plot

matplotlib.use("Agg")

X = pd.DataFrame({"$km$": [3.0, 9.0, np.nan], "mode": ["bus", "car", "bus"], "c": 0, "d": 0})
FOUND = pd.DataFrame({"$km$": [-1, 4, 0], "mode": [2, -3, 2], "c": 0.1, "d": 0.2, "(base)": 10.0})


@pytest.fixture(autouse=True)
def closed():
    yield
    matplotlib.pyplot.close("all")


def names(ax):
    ax.figure.canvas.draw()
    return [label.get_text() for label in ax.get_yticklabels()]


def test_one_row_is_a_waterfall_from_the_base_to_the_total():
    ax = plot.contributions(FOUND.iloc[0], X.iloc[0], top=2)
    assert names(ax) == ["(base)", "mode = bus", r"\$km\$ = 3", "2 other columns", "(total)"]
    bars = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    np.testing.assert_allclose(bars, [(10, 2), (12, -1), (11, 0.3)])
    assert ax.texts[-1].get_text() == "11.30"


def test_many_rows_get_a_dot_each_and_the_largest_column_comes_first():
    ax = plot.contributions(FOUND, X)
    assert names(ax) == ["mode", r"\$km\$", "d", "c"]
    dots = np.vstack([collection.get_offsets() for collection in ax.collections])
    assert sorted(dots[dots[:, 1].round() == 1, 0]) == [-1, 0, 4]


def test_other_tables_are_refused():
    with pytest.raises(ValueError, match=r"model\.contributions"):
        plot.contributions(X)
    with pytest.raises(ValueError, match="X has 2 rows"):
        plot.contributions(FOUND, X[:2])
