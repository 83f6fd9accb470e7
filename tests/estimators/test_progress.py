import io
import re
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, Pyramid
from dill_learn._core.units import count_text, size_text
from dill_learn._engine.learning import summing
from dill_learn._estimators import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def fit(setting, checkpoint=None):
    x = np.random.default_rng(0).normal(size=2000)
    frame = dd.from_pandas(pd.DataFrame({"x": x, "y": x > 0}), npartitions=4)
    model = LatticeClassifier(cell="vector", layout=Pyramid(n_lattices=2), progress=setting)
    return model.fit(frame, "y", checkpoint=checkpoint)


def lines(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


def test_the_bar_has_rows_rate_cells_memory_and_score(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0)
    model = fit(True)
    out, err = capsys.readouterr()
    shown = lines(err)
    assert not out
    assert re.fullmatch(r"0%.* planning: 2k rows", shown[0])
    assert re.match(r"50%.* 1k rows, .*/s, \d:\d\d left", shown[2])
    assert re.match(r"100%.* 2k rows, .*/s, in \d:\d\d", shown[-1])
    size = f"{count_text(model.n_cells_)} cells, {size_text(model.nbytes_)}"
    assert shown[-1].endswith(f"{size}, acc. {model.history_['score'].iloc[-2]:.3f}")


@pytest.mark.parametrize("limit", ["_LONG_ROWS", "_LONG_SECONDS"])
def test_auto_shows_long_calls_to_people_only(limit, monkeypatch):
    def shown(stream, setting="auto"):
        monkeypatch.setattr(sys, "stderr", stream)
        fit(setting)
        return stream.getvalue()

    monkeypatch.setattr(progress, "_LONG_SECONDS", 1e6)
    assert not shown(Terminal())
    monkeypatch.setattr(progress, limit, 1e-9)
    assert "100%" in shown(Terminal())
    assert not shown(io.StringIO())
    assert not shown(Terminal(), False)


def test_a_stopped_call_says_how_far_it_came_and_resumes_from_there(capsys, monkeypatch, tmp_path):
    whole = summing._round

    def stopping(transaction, feed, found, first, settings):
        if first == 1000:
            raise KeyboardInterrupt
        return whole(transaction, feed, found, first, settings)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(summing, "_round", stopping)
        fit(True, tmp_path)
    assert re.match("50%.* stopped: 1k rows", lines(capsys.readouterr().err)[-1])
    fit(True, tmp_path)
    assert lines(capsys.readouterr().err)[1].startswith("75%")
    fit(True, tmp_path)
    assert "stopped" not in capsys.readouterr().err


def test_a_bad_setting_is_refused():
    with pytest.raises(ValueError, match="progress must be"):
        fit("yes")


def test_large_numbers_keep_three_digits():
    assert [count_text(n) for n in (0, 999, 999.6, 12_540, 1.2e9)] == [
        "0",
        "999",
        "1k",
        "12.5k",
        "1.2G",
    ]
    assert size_text(999_999) == "1 MB"


@pytest.mark.parametrize(("setting", "shown"), [(True, True), (False, False)])
def test_the_first_read_of_many_parts_is_announced(setting, shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LONG_PARTS", 1)
    fit(setting)
    assert ("reading: " in capsys.readouterr().err) == shown


@pytest.mark.parametrize("n_parts", [None, 5])
def test_the_running_score_speaks_for_the_whole_batch(n_parts):
    random, model = np.random.default_rng(0), LatticeClassifier(cell="vector")
    for parts in (None, n_parts):
        # The first fifth is easy, and the rest is noise.
        x = np.r_[random.uniform(0, 1, 1000), random.uniform(1, 2, 4000)]
        frame = pd.DataFrame({"x": x, "y": (x > 1) * random.integers(0, 2, 5000)})
        model.partial_fit(dd.from_pandas(frame, npartitions=parts) if parts else frame, "y")
    assert model.history_.set_index("rows")["score"][5000] == pytest.approx(0.6, abs=0.05)
