from html.parser import HTMLParser

import numpy as np
import pandas as pd
import sklearn
from sklearn.pipeline import make_pipeline

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid
from dill_learn.projections import Columns


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)

    def after(self, *names):
        at = 0
        for name in names:
            at = self.texts.index(name, at) + 1
        return self.texts[at]


def fitted():
    X = np.random.default_rng(0).normal(size=(1200, 30))
    return LatticeRegressor(cell="vector", layout=Pyramid(n_lattices=2)).fit(X, X[:, 0]), X


def test_the_view_has_size_plan_shards_and_checkpoint(tmp_path):
    model, X = fitted()
    page = Page(model._repr_mimebundle_()["text/html"])
    assert page.after("Size", "rows") == "1,200"
    assert page.after("cells") == f"{model.n_cells_:,}"
    assert page.after("Plan", "lattices") == "2 vector"
    assert page.after("this process").startswith("1 shard, ")
    assert page.after("30 number columns").endswith("and 18 more")
    assert page.after("saved") == "never"
    model.save(tmp_path)
    page = Page(model.partial_fit(X[:5] + 1, X[:5, 0])._repr_html_())
    assert page.after("place") == str(tmp_path)
    assert page.after("Last checkpoint", "rows") == "1,200 (5 learned since)"


def test_names_labels_and_paths_stay_text(tmp_path):
    column, target, label = "<script>a()</script>", "<img src=x onerror=b()>", '"><i>&amp;'
    frame = pd.DataFrame({column: [0.0, 1.0], target: [label, "</td><b>"]})
    model = LatticeClassifier(layout=Grid(projection=Columns([column])), class_weight={label: 2})
    model.fit(frame, target).save(tmp_path / "<u>x")
    page = Page(model._repr_html_())
    assert page.tags == {"style", "div", "table", "caption", "tbody", "tr", "th", "td"}
    assert page.after("1 number column") == column
    assert page.after("target") == target
    assert page.after("classes (2)") == f"{label}, </td><b>"
    assert page.after("place").endswith("<u>x")


def test_scikit_learns_conventions_hold():
    model, _ = fitted()
    assert "sk-top-container" in LatticeRegressor()._repr_mimebundle_()["text/html"]
    assert "LatticeRegressor" in make_pipeline(model)._repr_html_()
    with sklearn.config_context(display="text"):
        assert not hasattr(model, "_repr_html_")
        assert model._repr_mimebundle_(include=None, exclude=None) == {"text/plain": repr(model)}
