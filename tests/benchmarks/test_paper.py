import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from benchmarks import grid_speed
from benchmarks.paper import protocol, report
from benchmarks.paper.__main__ import main
from benchmarks.paper.published import MODELS, TABLES


def test_every_line_of_the_paper_is_listed():
    assert [len(rows) for rows in TABLES.values()] == [13, 65, 70, 27, 27, 27]
    assert tuple(row.model for row in TABLES["1"]) == MODELS


def test_results_are_kept_and_added_to(tmp_path, capsys):
    common = [str(tmp_path), "--output", str(tmp_path / "out"), "--tables", "4-5", "3"]
    common += ["--models", "ILL(RBF)", "--sets", "Iris", "--seconds", "1000"]
    main([*common, "--repeats", "1"])
    kept = {path: path.read_text() for path in (tmp_path / "out").glob("*.json")}
    main([*common, "--repeats", "2"])
    assert len(kept) == 11
    assert all(path.read_text().startswith(text[:-1] + ", [") for path, text in kept.items())
    printed = capsys.readouterr().out
    assert "(0.0069) <sub>n=2</sub>" in printed
    assert "| Iris | 9" in printed
    assert (tmp_path / "out" / "figure_8.png").stat().st_size > 5000


def test_all_13_models_run():
    for row in TABLES["6"][::3] + TABLES["6"][-6:]:
        assert 0 <= protocol.retention(protocol.model_of(row, 2, 0.04, True), 40, 0)[0] < 2


def test_the_papers_cut_of_pie(tmp_path):
    frame = pd.DataFrame({"x": np.tile(np.arange(42), 68), "target": np.repeat(np.arange(68), 42)})
    frame.to_parquet(tmp_path / "pie.parquet")
    X, _, training = protocol.data_set("PIE", tmp_path, False)
    assert (len(X), training.sum()) == (1407, 670)
    assert X[training].max() < X[~training].min()


def test_the_authors_step_is_one_iteration_of_slsqp():
    pytest.importorskip("scipy", "1.16")  # Older versions count iterations otherwise.
    weights, target = np.array([0.6, 0.25, 0.1, 0.04, 0.01]), np.array([1.0, 0.0, -0.5])
    solved = minimize(
        lambda t: ((t.reshape(5, 3) ** 2).mean(axis=1) / weights).mean(),
        np.zeros(15),
        constraints={
            "type": "eq",
            "fun": lambda t: ((weights @ t.reshape(5, 3) - target) ** 2).mean(),
        },
        options={"maxiter": 1},
    )
    gains = protocol.AuthorsStep()._gains(np.array([0, 5]), weights)
    np.testing.assert_allclose(solved.x.reshape(5, 3), np.outer(gains, target), atol=1e-5)


def test_a_miss_is_a_miss():
    row, errors = TABLES["1"][0]._replace(figure=0.1), np.tile([-0.1, 0.1], 50)
    assert not report.misses(row, errors + 0.14)
    assert report.misses(row, errors + 0.15)
    assert report.misses(row, errors + 0.14, strict=True)
    assert report.misses(row, errors * np.nan)


def test_the_speed_benchmark_checks_that_both_agree(capsys):
    grid_speed.main(["--rows", "3000", "--plain-rows", "300", "--repeats", "1"])
    assert "| predict |" in capsys.readouterr().out
