from benchmarks import monotonic, rare_events


def cells(capsys):
    return capsys.readouterr().out.strip().splitlines()[2].split("|")[2:-1]


def test_the_benchmark_of_constraints_finds_wrong_steps_only_without_them(capsys):
    monotonic.main(["--rows", "2000"])
    ours, theirs, wrong, in_export, _, unconstrained = map(float, cells(capsys))
    assert min(ours, theirs) > 50 and wrong == in_export == 0 < unconstrained


def test_the_benchmark_of_rare_events_scores_each_model(capsys):
    rare_events.main(["--sets", "machines", "--rows", "4000", "--one-in", "20", "--calls", "2"])
    _, best, *scores = map(float, cells(capsys))
    assert all(0 < skill < best for skill in scores[::3])
