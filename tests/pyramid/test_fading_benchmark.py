import numpy as np
import pandas as pd
import pytest

from benchmarks import drift


def test_the_drift_benchmark_runs_small(tmp_path, capsys):
    pytest.importorskip("river")
    X = np.random.default_rng(0).random((150, 2))
    table = pd.DataFrame(X, columns=["a", "b"]).assign(target=(X[:, 0] > 0.5).astype(int))
    for name in ("easy", "covtype"):
        table.to_parquet(tmp_path / f"{name}.parquet")
    drift.main([str(tmp_path), "--streams", "easy"])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    batches, peers, rows = (line for line in lines if line[:1] == ["easy"])
    assert peers[2] == rows[2]
    assert min(float(batches[2]), float(rows[2])) > 85
    assert sum(line[0].startswith("forgetting=") for line in lines if line) == 2
