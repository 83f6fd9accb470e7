import numpy as np
import pandas as pd

from benchmarks import report_speed


def test_the_report_benchmark_gives_ratios_and_a_small_gap(tmp_path, capsys):
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    pd.DataFrame({"x": x, "target": x > noise}).to_parquet(tmp_path / "toy.parquet")
    report_speed.main([str(tmp_path), "--sets", "toy", "--repeats", "1", "--train", "200"])
    *_, ratio, grouped, gap, _ = capsys.readouterr().out.splitlines()[-1].split("|")
    assert float(ratio) > 0 and float(grouped) > 0 and float(gap) < 1e-3
