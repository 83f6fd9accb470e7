import numpy as np
import pandas as pd

from benchmarks import serving_http


def test_both_servers_answer_while_the_export_is_replaced(tmp_path, capsys):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=300), "kind": random.choice(["a", "b"], 300)})
    frame["when"] = pd.date_range("2024-01-01", periods=300, freq="h")
    frame["target"] = np.where(frame.x + 3 * (frame.kind == "a") > 1, "yes", "no")
    frame.to_parquet(tmp_path / "toy.parquet")
    serving_http.main([str(tmp_path), "--sets", "toy", "--turns", "2", "--seconds", "0.2"])
    names, _, values = (
        line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()
    )
    line = dict(zip(names, map(float, values[1:]), strict=True))
    assert (line["replaced"], line["failed"]) == (2, 0) and line["ratio"] > 0
