"""The cluster benchmarks, small."""

import dask
import pandas as pd

from benchmarks import chaos, cluster_covtype, cluster_scale, crashes, routing
from benchmarks.clusters import partition


def test_chaos_gives_the_calm_model():
    faults, trials = chaos.run(8, seed=1)
    assert faults.total() == 8 and faults["kill"]
    assert set(trials) == {("pyramid", True), ("grid", True), ("blended", True)}


def test_a_crashed_call_resumes_to_the_calm_model():
    faults, trials = crashes.run(
        2, seed=1, layouts=["pyramid"], kinds=["client", "client in a save"]
    )
    assert faults.total() == 2 and set(trials) == {("pyramid", True)}


def test_routing_counts_the_tasks_that_it_predicts(client):
    (cost,) = routing.run(client, [4]).values()
    assert cost.tasks == routing.graph_tasks(4) and cost.mail_bytes > 0


def test_cells_do_not_pass_through_the_client(capsys):
    with dask.config.set({"dill_learn.small-model": 0}):
        result = cluster_scale.large_grid(25_000, "2GB", n_workers=2)
    assert result.error < 0.03  # In one process it is 0.026, and the variance is 0.5.
    assert result.client_bytes < result.nbytes / 5
    assert "0 workers restarted" in capsys.readouterr().out


def test_covtype_runs_on_any_table(client):
    table = partition(0, 400)
    probabilities = cluster_covtype.fitted(table, table, 0, "the test's workers")
    assert pd.Series(probabilities.argmax(axis=1)).eq(table["target"]).mean() > 0.7
