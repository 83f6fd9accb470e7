import numpy as np
import pandas as pd

from benchmarks import accuracy


def test_the_accuracy_benchmark_scores_every_learner_on_a_raw_table(tmp_path, capsys):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=1000), "kind": random.choice(["a", "b"], 1000)})
    frame["when"] = pd.date_range("2024-01-01", periods=1000, freq="h")
    frame["target"] = np.where(frame.x + 3 * (frame.kind == "a") > 1, "yes", "no")
    frame.to_parquet(tmp_path / "toy.parquet")
    accuracy.main([str(tmp_path), "--sets", "toy", "--learners", "Lattice", "LightGBM", "SGD"])
    first = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("| toy"))
    scores = [float(cell) for cell in first.split("|")[2:-1]]
    assert len(scores) == 3
    assert min(scores) > 85
