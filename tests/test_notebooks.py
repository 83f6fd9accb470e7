"""Run each notebook in a real kernel, and check that it shows what its text says."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

# Run in the notebook's own kernel, after its last cell.
CHECKS = {
    "1-forecast-with-quantiles": """
assert updated.n_samples_seen_ == len(flights) and model.n_samples_seen_ == len(history)
daily, never = scores.loc["updated daily"], scores.loc["never updated"]
assert all(abs(daily[f"under the {q:.0%} quantile"] - q) < 0.08 for q in levels)
assert daily["pinball loss"] < never["pinball loss"]
assert abs(why.iloc[0].sum() - updated.predict(tomorrow)[0]) < 1e-6
""",
    "2-rare-event-score": """
assert precision > 2 * july["cancelled"].mean() and 0.2 < recall < 0.8
lattice, _, constant = results.to_dict("records")
assert lattice["ROC AUC"] > 0.72 and lattice["log loss"] < constant["log loss"]
in_storm, in_clear = (predictor.predict_proba_one(flight | sky)[True] for sky in (storm, clear))
assert in_storm > in_clear
""",
    "3-how-it-works": """
assert scores["lattice"].iloc[-1] > 0.85 and scores["SGD"].iloc[-1] < 0.4
""",
    "4-on-a-cluster": """
assert not victim.is_running()
assert model.n_samples_seen_ == resumed.n_samples_seen_ == N_FILES * ROWS
""",
    "5-choosing-and-drift": """
assert results["finished"].all() and results["score"]["lattice"] > 0.9
assert min(streams[2_000].score, streams["auto"].score) > streams[None].score + 0.05
""",
    "6-q-learning": """
assert times[n_steps] < 35 < times[min(times)]
""",
}


def test_every_notebook_has_a_check():
    assert [path.stem for path in NOTEBOOKS] == list(CHECKS)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_outputs_are_kept_small_and_name_no_machine(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert path.stat().st_size < 1e6
    outputs = [output for cell in cells for output in cell.outputs]
    images = [output.get("data", {}).pop("image/png", None) for output in outputs]
    assert any(images)
    assert not re.findall(r"/(?:tmp|home|Users|var)/|site-packages|tcp://|127\.0\.", str(outputs))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS[path.stem]))
    NotebookClient(notebook, timeout=500, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    shown = [output.get("data", {}) for output in outputs]
    assert not re.search(r": False$|Warning:", printed, re.MULTILINE), printed
    assert any("image/png" in data for data in shown)
    assert not list(tmp_path.iterdir())
    pages = [data.get("text/html", "") for data in shown]
    if path.stem == "4-on-a-cluster":
        assert any("stopped <progress" in page for page in pages)
        assert any("Last checkpoint" in page for page in pages)
    if path.stem == "1-forecast-with-quantiles":
        assert sum("learned <progress" in page for page in pages) == 1
