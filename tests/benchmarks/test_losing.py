import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

from benchmarks import losing


@pytest.fixture
def run(tmp_path, monkeypatch):
    X, y = make_blobs(160, centers=[[0, 0], [6, 0], [0, 6]], random_state=0)
    frame = pd.DataFrame(X, columns=["a", "b"])
    frame.assign(target=y, split=["train"] * 120 + ["test"] * 40).to_parquet(
        tmp_path / "border.parquet"
    )
    monkeypatch.setattr(losing, "RESULTS", tmp_path / "results.json")
    monkeypatch.setattr(losing, "DOC", tmp_path / "page.md")
    common = [str(tmp_path), "--sets", "border", "--repeats", "1"]
    return lambda *flags: losing.main([*common, "--settings", str(tmp_path / "s.json"), *flags])


def test_every_learner_runs_with_its_stored_settings(run, tmp_path, capsys):
    stored = losing.read(losing.HERE / "losing_settings.json")
    (tmp_path / "s.json").write_text(json.dumps({"border": stored["border"]}))
    row = run()["border"]
    assert list(row) == losing.LEARNERS
    assert all(row[name]["accuracy"] > 80 for name in ("ISVM", "ORF", "ILVQ", "Lattice"))
    assert "| 9 (9) | 12 (12) |" in capsys.readouterr().out


def test_tuning_never_sees_the_test_rows_and_is_kept(run, tmp_path, monkeypatch):
    path = tmp_path / "border.parquet"
    frame = pd.read_parquet(path)
    frame.loc[frame["split"] == "test", "target"] = 7
    frame.to_parquet(path)
    seen, validate = set(), losing.validate
    monkeypatch.setattr(losing, "validate", lambda *a: seen.update(a[2][1]) or validate(*a))
    first = run("--learners", "ISVM", "SGD")
    assert seen == {0, 1, 2}
    seen.clear()
    assert run("--learners", "ISVM", "SGD") == first
    assert not seen


def test_recording_keeps_other_columns_and_shows_what_is_unfinished(run):
    losing.DOC.write_text(f"before\n{losing.BEGIN}\nold\n{losing.END}\nafter\n")
    run("--learners", "GNB", "--record")
    run("--learners", "SGD", "--record", "--cap", "-1")
    page = losing.DOC.read_text()
    assert "| border | unfinished (9) | 12 (12) |" in page
    assert page.startswith("before") and page.endswith("after\n") and "old" not in page


def test_the_figure_is_drawn(run, tmp_path, monkeypatch):
    monkeypatch.setattr(losing, "WINDOW_SIZES", [50, 100])
    monkeypatch.setattr(losing, "choices", lambda *_: {})
    run("--learners", "--figure", str(tmp_path / "figure.svg"))
    assert "Window or chunk" in (tmp_path / "figure.svg").read_text()


def test_the_docs_show_the_recorded_results():
    assert losing.report(losing.read(losing.RESULTS)) in losing.DOC.read_text()


def test_the_papers_figures_add_up_to_its_own_means():
    gisette = [98.0, 94.6, 93.0, 94.2, 91.4, 93.1, 71.7]
    table = [
        [losing.published(s, n, "accuracy") for n in losing.LEARNERS[:7]] for s in losing.PAPER
    ]
    means = np.nanmean([*table, gisette], axis=0)
    np.testing.assert_allclose(means, [92.3, 90.2, 89.8, 88.0, 86.5, 64.7, 74.9], atol=0.11)
