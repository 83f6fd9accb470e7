import numpy as np
import pandas as pd

from benchmarks import serving


def test_the_serving_benchmark_measures_both_on_a_raw_table(tmp_path, capsys):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=600), "kind": random.choice(["a", "b"], 600)})
    frame["when"] = pd.date_range("2024-01-01", periods=600, freq="h")
    frame["target"] = np.where(frame.x + 3 * (frame.kind == "a") > 1, "yes", "no")
    frame.to_parquet(tmp_path / "toy.parquet")
    serving.main([str(tmp_path), "--sets", "toy", "--large", "--starts", "1"])
    names, _, values = (
        line.split(" | ")[1:-1] for line in capsys.readouterr().out.splitlines()[:3]
    )
    line = dict(zip(names, values, strict=True))
    assert min(float(line[name]) for name in ("score", "LightGBM score")) > 85
    assert min(float(line[name]) for name in ("µs", "start s", "large MB")) > 0
