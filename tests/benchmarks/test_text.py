from benchmarks import text
from tests.text.corpus import topics


def test_the_text_benchmark_scores_each_case(tmp_path, capsys):
    rows = topics(300).rename(columns={"y": "target"})
    for name in ("imdb", "clothing_reviews"):
        rows.to_parquet(tmp_path / f"{name}.parquet")
    text.main([str(tmp_path), "--parts", "text"])
    lines = capsys.readouterr().out.strip().splitlines()[2:]
    assert len(lines) == 4 and min(float(line.split("|")[2]) for line in lines) > 50
