"""Users' names and labels come out as text, in well-formed SVG and HTML."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from IPython import display
from matplotlib import pyplot

from dill_learn import Grid, LatticeClassifier, LatticeRegressor, Pyramid, plot
from dill_learn._core.printable import printable
from dill_learn._estimators import progress
from dill_learn.evaluate import report

matplotlib.use("agg")

ODD = "\x00\x1b\x7f\uffff$x^$<&-->"
SHOWN = r"\x00\x1b\x7f\uffff$x^$<&-->"
A, B, KIND, TARGET = (ODD + end for end in "abcd")
rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.normal(size=(400, 2)), columns=[A, B])
ROWS[KIND] = np.where(rng.random(400) < 0.5, ODD + "e", ODD + "f")
ROWS[TARGET] = np.where(ROWS[A] + ROWS[B] > 0, ODD + "g", ODD + "h")
AMOUNTS = ROWS.assign(**{TARGET: ROWS[A]})
DAYS = pd.Series(pd.date_range("2025", periods=400, freq="h").normalize(), name=ODD + "i")


@pytest.fixture(scope="module")
def models():
    model = LatticeClassifier(cell="vector", layout=Pyramid(n_lattices=2))
    for start in range(0, 400, 100):
        model.partial_fit(ROWS[start : start + 100], TARGET)
    return model, LatticeRegressor(cell="vector", layout=Grid()).fit(
        AMOUNTS.drop(columns=KIND), TARGET
    )


# Each plot, and the last letters of the names that it shows.
PLOTS = {
    "map": (lambda c, r: plot.cell_map(c, ROWS, TARGET, features=[A, KIND]), "acdefgh"),
    "map of a class": (
        lambda c, r: plot.cell_map(c, ROWS, features=[A, B], output=ODD + "g"),
        "abg",
    ),
    "map of amounts": (lambda c, r: plot.cell_map(r, AMOUNTS), "abd"),
    "cells": (lambda c, r: plot.neighborhood(c, ROWS[:1], features=[A, B]), "abd"),
    "cells of a class": (lambda c, r: plot.neighborhood(c, ROWS[:1], output=ODD + "h"), "h"),
    "curve": (
        lambda c, r: plot.learning_curve(c, label=A, ax=plot.learning_curve(c, label=B)),
        "ab",
    ),
    "size": (lambda c, r: plot.score_by_size({A: c}, ROWS, TARGET), "a"),
    "calibration": (lambda c, r: plot.calibration(c, ROWS, TARGET, label=A), "ah"),
    "groups": (lambda c, r: plot.score_by_group(report(c, ROWS, TARGET, by=KIND)), "cef"),
    "periods": (
        lambda c, r: plot.score_by_group(
            report(c, ROWS, TARGET, by=pd.concat([DAYS, ROWS[KIND]], axis=1))
        ),
        "cefi",
    ),
}


def svg_text(draw, **settings):
    with matplotlib.rc_context({"svg.fonttype": "none", **settings}):
        figure, saved = draw().figure, io.BytesIO()
        figure.savefig(saved, format="svg")
    pyplot.close(figure)
    root = ElementTree.fromstring(saved.getvalue())
    ids = [node.get("id") for node in root.iter() if node.get("id")]
    assert len(ids) == len(set(ids))
    return "\n".join(root.itertext())


@pytest.mark.parametrize("name", PLOTS)
def test_plots_show_names_as_written(models, name):
    draw, ends = PLOTS[name]
    text = svg_text(lambda: draw(*models))
    assert [end for end in ends if SHOWN + end not in text] == []


@pytest.mark.parametrize("parse_math", [True, False])
def test_dollars_and_backslashes(models, parse_math):
    names = ["$x$", r"\$x\$", r"a\\$b$", "$", "\udc80"]
    table = pd.DataFrame({"rows": 1, "r2": 0.5}, pd.Index(names, dtype=object))
    text = svg_text(lambda: plot.score_by_group(table), **{"text.parse_math": parse_math})
    assert {*names[:-1], r"\udc80"} <= set(text.splitlines())


def test_the_view_and_the_progress_bar(models, monkeypatch):
    sent = []
    monkeypatch.setattr(progress, "in_notebook", lambda: True)
    monkeypatch.setattr(
        display.DisplayHandle, "display", lambda _, bundle, raw: sent.append(bundle)
    )
    monkeypatch.setattr(display.DisplayHandle, "update", lambda _, bundle, raw: sent.append(bundle))
    model = LatticeClassifier(**models[0].get_params(deep=False) | {"progress": True})
    model.set_params(class_weight={ODD + "g": 2}).fit(ROWS, TARGET)
    assert sent
    for source in [*(bundle["text/html"] for bundle in sent), model._repr_html_()]:
        page = ElementTree.fromstring(f"<body>{source.replace('&nbsp;', ' ')}</body>")
    assert all(SHOWN + end in "".join(page.itertext()) for end in "abcdgh")


def test_every_character_becomes_one_that_xml_allows():
    everything = printable("".join(map(chr, range(0x11000))))
    assert ElementTree.fromstring(f"<a><![CDATA[{everything}]]></a>".encode()).text == everything
    assert printable("می\u200cشود 東京\u3000é") == "می\u200cشود 東京\u3000é"
