import inspect
import sys

import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import SGDClassifier

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid, plot
from dill_learn._dask.store import ClusterStore
from dill_learn.evaluate import compare, test_then_train
from dill_learn.projections import PCAProjection

matplotlib.use("agg")

SMALL = Pyramid(n_lattices=3)
NAME = r"cost $\nonsense^$"  # As mathematics, this cannot be drawn.
X = pd.DataFrame(np.random.default_rng(0).uniform(0, 4, (1200, 2)), columns=[NAME, "depth"])
LABELS = np.where(X[NAME] > X["depth"], "_under", r"$\over^$")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module", params=[SMALL, Grid(0.5)], ids=["pyramid", "grid"])
def model(request):
    model = LatticeClassifier(cell="vector", layout=request.param)
    for start in range(0, len(X), 200):
        model.partial_fit(X[start : start + 200], LABELS[start : start + 200])
    return model


def drawn(ax):
    """Render the figure, and check that it is labelled and that nothing is cut off."""
    figure = ax.figure
    figure.canvas.draw()
    assert ax.get_xlabel() and ax.get_ylabel()
    used, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(used.x0, used.y0, width - used.x1, height - used.y1) > -0.02
    return ax


def legend(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def centres(ax):
    image = ax.images[0]
    (left, right, bottom, top), (n_up, n_across) = image.get_extent(), image.get_array().shape[:2]
    across = left + (right - left) * (np.arange(n_across) + 0.5) / n_across
    up = bottom + (top - bottom) * (np.arange(n_up) + 0.5) / n_up
    return np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)


def artists(ax, kind):
    return [artist for artist in ax.collections if type(artist) is kind]


def test_each_plot_draws_on_the_given_axes_and_changes_nothing(model):
    cells = model.n_cells_
    for draw, arguments in [
        (plot.cell_map, (model, X, LABELS)),
        (plot.neighborhood, (model, X.iloc[0])),
        (plot.learning_curve, (model,)),
        (plot.shard_load, (model,)),
        (plot.score_by_size, ({NAME: model}, X, LABELS)),
    ]:
        drawn(draw(*arguments))
        pyplot.close("all")
        ax = Figure().subplots()
        assert draw(*arguments, ax=ax) is ax and ax.has_data()
        assert not pyplot.get_fignums()
    assert model.n_cells_ == cells


def test_the_map_shows_what_the_model_predicts(model):
    ax = plot.cell_map(model, X, output="_under")
    np.testing.assert_allclose(
        ax.images[0].get_array().ravel(), model.predict_proba(centres(ax))[:, 1]
    )
    ax = plot.cell_map(model, X, LABELS)
    assert legend(ax) == model.classes_.tolist()
    key = np.array([patch.get_facecolor() for patch in ax.get_legend().legend_handles])
    predicted = np.searchsorted(model.classes_, model.predict(centres(ax)))
    np.testing.assert_allclose(ax.images[0].get_array().reshape(-1, 4), key[predicted])
    (dots,) = artists(ax, PathCollection)
    x, z = dots.get_offsets().T
    np.testing.assert_allclose(dots.get_facecolors(), key[(x > z).astype(int)])


def test_sparse_columns_that_are_read_as_words_have_a_map():
    wide = sparse.random(600, 1100, density=0.002, format="lil", random_state=0)
    wide[::2, 3], wide[::3, 7] = 1.0, 2.0
    wide, odd = wide.tocsr(), np.arange(600) % 2
    model = LatticeClassifier().fit(wide, odd)
    assert list(model.describe()["columns"]) == ["(sparse)"]
    ax = plot.cell_map(model, wide, odd, features=(3, 7), output=1)
    pixels = np.zeros((len(centres(ax)), 1100))
    pixels[:, [3, 7]] = centres(ax)
    expected = model.predict_proba(sparse.csr_matrix(pixels))[:, 1]
    np.testing.assert_allclose(ax.images[0].get_array().ravel(), expected)
    assert np.ptp(expected) > 0.3


def test_the_map_outlines_cells_and_hatches_guesses():
    model = LatticeClassifier(layout=Grid(0.5)).fit(X, LABELS)
    ax = plot.cell_map(model, X)
    ends = np.array(artists(ax, LineCollection)[0].get_segments())
    upright = ends[ends[:, 0, 0] == ends[:, 1, 0], 0, 0]
    np.testing.assert_allclose(np.unique(upright), np.arange(0.25, 4, 0.5), atol=0.02)
    assert "hatched" not in ax.get_title()
    assert "hatched" in plot.cell_map(model, 2 * X).get_title()
    fine = LatticeClassifier(layout=Grid(0.03)).fit(X, LABELS)
    assert "too fine" in plot.cell_map(fine, X).get_title()


def test_a_pyramids_levels_can_be_chosen():
    model = LatticeClassifier(cell="vector", layout=SMALL).fit(X, LABELS)
    lengths = [
        len(artists(plot.cell_map(model, X, lattice=0, level=k), LineCollection)[0].get_segments())
        for k in range(3)
    ]
    assert 0 == lengths[0] < lengths[1] < lengths[2]
    with pytest.raises(ValueError, match="level must be from 0"):
        plot.cell_map(model, X, level=40)
    with pytest.raises(ValueError, match="lattice must be from 0 to 2"):
        plot.cell_map(model, X, lattice=3)


def test_times_categories_gaps_and_a_named_target():
    frame = pd.DataFrame(
        {
            "when": pd.date_range("2024-01-01", periods=1200, freq="h"),
            "shop": np.resize(["b", "a", None], 1200),
            "depth": X["depth"].where(X["depth"] > 0.1),
        }
    )
    frame["sales"] = (frame["shop"] == "a") + 10 * frame["depth"]
    model = LatticeRegressor(cell="vector", layout=SMALL, missing_target="drop").fit(frame, "sales")
    ax = drawn(plot.cell_map(model, frame, "sales", features=["when", "shop"]))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["(missing)", "a", "b"]
    assert "Feb" in [label.get_text() for label in ax.get_xticklabels()]
    assert ax.figure.axes[1].get_ylabel() == "predicted sales"
    assert ax.images[0].get_array().mean() == pytest.approx(20, abs=3)
    ax = plot.cell_map(
        model, frame, features=["when", "shop"], at=frame.loc[frame["depth"].idxmax()]
    )
    assert ax.images[0].get_array().mean() == pytest.approx(40, abs=3)
    assert "depth" in (ax := plot.cell_map(model, frame)).get_xlabel() + ax.get_ylabel()
    with pytest.raises(ValueError, match="'shop' holds categories"):
        plot.neighborhood(model, frame.iloc[0], features=["shop", "depth"])


def test_vectors_and_tags_can_be_drawn():
    vectors = np.random.default_rng(0).normal(size=(100, 3))
    rows = pd.DataFrame({"e": list(vectors), "t": [["a", "b"], ["c"]] * 50})
    fitted = LatticeRegressor(cell="vector").fit(rows, vectors[:, 0])
    assert plot.cell_map(fitted, rows).get_xlabel() == "e[0]"
    for n in (1, 20):
        ax = plot.contributions(fitted.contributions(rows[:n]), rows[:n])
        assert any("e[0]" in label.get_text() for label in ax.get_yticklabels())


def test_many_classes_long_names_and_many_rows_fit_on_the_page():
    points = np.random.default_rng(0).uniform(0, 8, (21_000, 2))
    labels = np.array([f"{k} {'long ' * 30}" for k in range(64)])[points.astype(int) @ [8, 1]]
    model = LatticeClassifier(layout=Grid(0.5)).fit(points, labels)
    assert legend(drawn(plot.cell_map(model, points, labels)))[18:] == ["others"]


def test_a_model_that_cannot_explain_still_has_a_map():
    model = LatticeClassifier(layout=SMALL, forgetting=500).fit(X, LABELS)
    assert drawn(plot.cell_map(model, X)).images
    with pytest.raises(NotImplementedError, match="cannot be taken apart"):
        plot.neighborhood(model, X.iloc[0])


def test_the_neighborhood_has_the_heaviest_cells_around_the_row(model):
    ax = plot.neighborhood(model, [1.1, 2.6], n_cells=3)
    weight = model.explain([1.1, 2.6])["weight"][:3].sum()
    assert len(ax.patches) == 3 and f"{weight:.0%} of the weight" in ax.get_title()
    assert ax.patches[-1].get_bbox().contains(1.1, 2.6)
    assert ax.lines[0].get_xydata().tolist() == [[1.1, 2.6]]


def test_neighborhoods_in_one_dimension_and_under_a_projection():
    line = LatticeRegressor(layout=Grid(0.5)).fit(X[["depth"]], X["depth"])
    assert drawn(plot.neighborhood(line, [1.1])).patches[-1].get_bbox().intervalx.tolist() == [
        0.75,
        1.25,
    ]
    with pytest.raises(ValueError, match="two features"):
        plot.cell_map(line, X[["depth"]])
    projected = LatticeRegressor(layout=Grid(0.5, projection=PCAProjection())).fit(X, X["depth"])
    ax = drawn(plot.neighborhood(projected, X.iloc[0]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("projection 1", "projection 2")
    assert ax.patches[-1].get_bbox().contains(*ax.lines[0].get_xydata()[0])


def test_learning_curves_are_the_scores(model):
    ax = plot.learning_curve(model, label="_mine")
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), model.history_[["rows", "score"]][:-1])
    stream = test_then_train(SGDClassifier(random_state=0), X, LABELS)
    drawn(plot.learning_curve(stream, label=NAME, ax=ax))
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), stream.curve)
    assert legend(ax) == ["_mine", NAME]
    with pytest.raises(ValueError, match="no scores to draw"):
        plot.learning_curve(LatticeClassifier(layout=Grid()).fit(X, LABELS))


def test_score_by_size_reads_a_comparison():
    learners = {"grid": LatticeClassifier(layout=Grid()), "sgd": SGDClassifier(random_state=0)}
    table = compare(learners, X, LABELS)
    table.loc["abandoned"] = table.loc["sgd"]
    table.loc["abandoned", "score"] = np.nan
    ax = drawn(plot.score_by_size(table))
    points = np.vstack([dots.get_offsets() for dots in ax.collections])
    np.testing.assert_array_equal(points, table[["parameters", "score"]][:2].astype(float))
    assert legend(ax) == ["grid", "sgd", "best up to this size", "trivial guess"]


@pytest.mark.parametrize("layout", [SMALL, Grid(0.5, batch_size=600)], ids=["pyramid", "grid"])
def test_a_sharded_model_is_never_gathered(client, layout, monkeypatch):
    frame = dd.from_pandas(X.assign(label=LABELS), npartitions=3)
    local = LatticeClassifier(cell="vector", layout=layout).fit(X, LABELS)
    model = LatticeClassifier(cell="vector", layout=layout).fit(frame, "label")
    with monkeypatch.context() as patch:
        patch.setattr(ClusterStore, "shards", lambda self: pytest.fail("The model was gathered."))
        ours = drawn(plot.cell_map(model, frame, "label", output="_under"))
        theirs = plot.cell_map(local, X, output="_under")
        np.testing.assert_allclose(
            ours.images[0].get_array(), theirs.images[0].get_array(), atol=1e-9
        )
        assert plot.cell_map(model, frame[[NAME, "depth"]], frame["label"]).images
        assert drawn(plot.neighborhood(model, X.iloc[0])).patches
        drawn(plot.score_by_size({"sharded": model}, frame, "label"))
        ax = drawn(plot.shard_load(model, by="cells"))
    assert sum(bar.get_height() for bar in ax.patches) == model.n_cells_
    assert {name.split(": ")[0] for name in legend(ax)} == set(client.nthreads())


def test_bad_input_is_named_and_leaves_no_figure(model):
    for call, message in [
        (lambda: plot.cell_map(model, X, features=[NAME, "dept"]), "Did you mean 'depth'"),
        (lambda: plot.cell_map(model, X, features="depth"), "list of one or two"),
        (lambda: plot.cell_map(model, X, features=[1, "depth"]), "different columns"),
        (lambda: plot.cell_map(model, X, output="nope"), "classes_"),
        (lambda: plot.cell_map(model, X[:0]), "no rows"),
        (lambda: plot.cell_map(model, X, LABELS[:5]), "1200 rows and y has 5"),
        (lambda: plot.cell_map(model, X.assign(depth=np.nan)), "'depth' of X has no values"),
        (lambda: plot.neighborhood(model, X), "one row"),
        (lambda: plot.shard_load(model, by="rows"), "by must be"),
        (lambda: plot.shard_load(LatticeClassifier()), "not fitted"),
        (lambda: plot.score_by_size({"a": model}), "need X and y"),
        (lambda: plot.score_by_size([model]), "results must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="not SGDClassifier"):
        plot.learning_curve(SGDClassifier())
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("name", plot.__all__)
def test_without_matplotlib_the_error_names_the_extra(name, monkeypatch):
    parameters = inspect.signature(getattr(plot, name)).parameters.values()
    arguments = [None for parameter in parameters if parameter.default is parameter.empty]
    with monkeypatch.context() as patch, pytest.raises(ImportError, match="'plot' extra"):
        patch.setitem(sys.modules, "matplotlib", None)
        getattr(plot, name)(*arguments)
