"""Worker processes that really die, freeze, come and go."""

import os
import signal
import threading
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, KilledWorker, SchedulerPlugin

from benchmarks.clusters import restartable_cluster
from benchmarks.trials import fingerprint
from dill_learn._dask.cluster import ClusterError
from tests.dask.support import (
    LAYOUTS,
    PROBES,
    assert_same,
    both_layouts,
    classifier,
    die,
    frame_of,
    freeze,
    kill,
    on_read,
    owners,
    resize,
    task_states,
    times_read,
    until,
)

TWINS = {"dill_learn.lineage-tasks": 0, "dill_learn.scheduler-copy": 0}


@pytest.fixture(scope="module")
def cluster():
    with restartable_cluster(2) as client:
        yield client


@pytest.fixture
def victims(cluster):
    """A client of two workers, which the test may do anything to."""
    resize(cluster, 2)
    return cluster


@pytest.fixture(scope="module")
def calm(cluster):
    """The fingerprints of undisturbed models, after a first call and after a second."""
    with dask.config.set({"dill_learn.task-rows": 1}):
        models = {layout: classifier(layout).fit(frame_of(12), "y") for layout in LAYOUTS}
        return {k: (fingerprint(m), fingerprint(update(m))) for k, m in models.items()}


def update(model):
    return model.partial_fit(frame_of(4, first=12), "y")


@pytest.mark.parametrize("n_workers", [1, 4])
def test_any_number_of_workers_gives_the_same_model(victims, calm, n_workers):
    resize(victims, n_workers)
    for layout in LAYOUTS:
        model = classifier(layout).fit(frame_of(12), "y")
        assert fingerprint(model) == calm[layout][0]
        assert_same(model, classifier(layout).fit(frame_of(12).compute(scheduler="sync"), "y"))
        assert len(owners(classifier(layout).fit(frame_of(1), "y"))) == n_workers


@both_layouts
def test_a_worker_is_killed_in_the_survey_and_in_a_round(victims, calm, layout, tmp_path):
    model = classifier(layout).fit(frame_of(12, on_read(tmp_path, 9, [1, 3], die)), "y")
    assert times_read(tmp_path) >= 4
    assert fingerprint(model) == calm[layout][0]


@pytest.mark.parametrize("stage", ["route", "sent", "collect", "absorb"])
def test_a_worker_is_killed_at_each_stage_of_the_exchange(victims, calm, stage):
    plugin = Assassin(victims.cluster, f"lattice-{stage}", 5)
    victims.cluster.scheduler.add_plugin(plugin, name="assassin")
    try:
        model = classifier().fit(frame_of(12), "y")
    finally:
        victims.cluster.scheduler.remove_plugin("assassin")
    assert plugin.left < 0
    assert fingerprint(model) == calm["pyramid"][0]
    if stage == "absorb":  # Every round is made again, though nothing holds its messages any more.
        resize(victims, 2)
        kill(victims, [min(victims.cluster.scheduler.workers)])
        assert fingerprint(model) == calm["pyramid"][0]
    until(lambda: "memory" not in task_states(victims, "lattice-route"))


def test_mail_that_cannot_be_made_again_is_an_error_until_it_can(victims, calm, tmp_path):
    model = classifier().fit(frame_of(12, partial(_unless, tmp_path / "away")), "y")
    (tmp_path / "away").touch()
    kill(victims, [min(owners(model))])
    with pytest.raises(ClusterError, match=r"are lost.*has been moved"):
        model.predict(PROBES)
    (tmp_path / "away").unlink()
    assert fingerprint(model) == calm["pyramid"][0]


class Assassin(SchedulerPlugin):
    """Kills the worker that has just finished the nth task of a kind."""

    def __init__(self, cluster, prefix, nth):
        self.cluster, self.prefix, self.left = cluster, prefix, nth

    def transition(self, key, start, finish, *_, worker=None, **__):
        if finish == "memory" and key[0] == self.prefix:
            self.left -= 1
            if self.left == 0:
                name = self.cluster.scheduler.workers[worker].name
                os.kill(self.cluster.workers[name].pid, signal.SIGKILL)


def test_a_death_changes_no_bit_of_a_call_in_waves(tmp_path, short_waves):
    def fitted(hook=None):
        return fingerprint(classifier().fit(frame_of(11, hook), "y"))

    with restartable_cluster(3) as client:
        expected = fitted()
        assert fitted(on_read(tmp_path, 9, [1, 3], die)) == expected
        resize(client, 3)
        resize(client, 2)  # A worker that has died may not be back by the next call.
        assert fitted() == expected


def test_the_only_worker_is_killed(victims, calm, tmp_path):
    resize(victims, 1)
    model = classifier().fit(frame_of(12, on_read(tmp_path, 9, [2], die)), "y")
    assert times_read(tmp_path) == 3
    assert fingerprint(model) == calm["pyramid"][0]


def test_every_worker_is_killed_between_updates(victims, calm):
    models = {layout: classifier(layout).fit(frame_of(12), "y") for layout in LAYOUTS}
    before = models["grid"].predict_proba(PROBES)
    lazy = models["grid"].predict_proba(dd.from_pandas(PROBES, npartitions=2))
    kill(victims)
    for layout, model in models.items():
        assert fingerprint(update(model)) == calm[layout][1]
    np.testing.assert_array_equal(lazy.compute(), before)


def test_scaling_from_two_to_one_to_three(victims, calm):
    models = {layout: classifier(layout).fit(frame_of(12), "y") for layout in LAYOUTS}
    resize(victims, 1)
    for layout, model in models.items():
        assert fingerprint(model) == calm[layout][0]
    resize(victims, 3)
    for layout, model in models.items():
        assert fingerprint(update(model)) == calm[layout][1]
        assert len(owners(model)) == 3


def test_an_adaptive_cluster_starts_from_no_workers(calm):
    with restartable_cluster(0) as client:
        client.cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=2)
        model = classifier().fit(frame_of(12), "y")
        until(lambda: len(client.cluster.scheduler.workers) == 1)
        assert fingerprint(update(model)) == calm["pyramid"][1]


def test_a_frozen_worker_is_replaced(calm, tmp_path):
    with restartable_cluster(2, scheduler_kwargs={"worker_ttl": "5s"}):
        model = classifier().fit(frame_of(12, on_read(tmp_path, 9, [2], freeze)), "y")
        assert times_read(tmp_path) >= 3
        assert fingerprint(model) == calm["pyramid"][0]


def test_twin_copies_survive_one_death_after_another(victims, calm, tmp_path):
    with dask.config.set(TWINS):
        model = classifier().fit(frame_of(12, on_read(tmp_path, 0, (), None)), "y")
    reads = times_read(tmp_path)
    first, second = sorted(owners(model))
    kill(victims, [first])
    assert fingerprint(model) == calm["pyramid"][0]
    with dask.config.set({"dill_learn.scheduler-copy": 0}):
        update(model)
    kill(victims, [second])
    assert fingerprint(model) == calm["pyramid"][1]
    assert times_read(tmp_path) == reads


def test_losing_both_twins_names_the_last_checkpoint(victims, tmp_path):
    model = classifier().fit(frame_of(12), "y")
    model.save(tmp_path / "last.zarr")
    with dask.config.set(TWINS):
        model.partial_fit(frame_of(12, first=50), "y")
    kill(victims)
    for use in (lambda: model.predict(PROBES), lambda: update(model)):
        with pytest.raises(ClusterError, match=r"Cells of this model are lost.*last\.zarr"):
            use()


def _unless(flag, index):
    if flag.exists():
        raise FileNotFoundError("The file has been moved.")


def test_lost_cells_whose_input_is_away_come_back_with_it(victims, calm, tmp_path):
    model = classifier().fit(frame_of(12, partial(_unless, tmp_path / "away")), "y")
    (tmp_path / "away").touch()
    kill(victims, [min(owners(model))])
    with pytest.raises(ClusterError, match=r"are lost.*has been moved.*no checkpoint"):
        model.predict(PROBES)
    (tmp_path / "away").unlink()
    assert fingerprint(model) == calm["pyramid"][0]


def _shifted(partition, flag):
    return partition.assign(a=partition.a + flag.exists())


def test_recovery_from_an_input_that_has_changed_is_refused(victims, tmp_path):
    model = classifier().fit(frame_of().map_partitions(_shifted, tmp_path / "changed"), "y")
    (tmp_path / "changed").touch()
    kill(victims, [min(owners(model))])
    with pytest.raises(ClusterError, match=r"are lost.*gave other rows"):
        update(model)
    assert model.n_samples_seen_ == 4000


def test_models_of_inputs_that_cannot_be_read_again_survive_a_death(victims):
    pieces = victims.scatter([part.compute() for part in frame_of(4).partitions])
    scattered = dd.from_delayed(pieces, meta=frame_of()._meta)
    models = [classifier().fit(frame, "y") for frame in (scattered, frame_of().shuffle("a"))]
    before = [fingerprint(model) for model in models]
    kill(victims)
    assert [fingerprint(model) for model in models] == before


def test_a_partition_that_kills_every_reader_ends_in_an_error(victims, tmp_path):
    with pytest.raises(KilledWorker):
        classifier().fit(frame_of(1, on_read(tmp_path, 0, range(99), die)), "y")


def test_a_cluster_without_workers_is_an_error(victims):
    resize(victims, 0)
    with dask.config.set({"dill_learn.patience": "1s"}), pytest.raises(ClusterError) as error:
        classifier().fit(frame_of(), "y")
    assert "no workers for 1 seconds" in str(error.value)


def test_a_model_moves_to_another_cluster(victims, calm, shared_cluster):
    model = classifier().fit(frame_of(12), "y")
    with Client(shared_cluster) as other:
        assert fingerprint(update(model)) == calm["pyramid"][1]
        assert owners(model) == set(other.run(os.getpid))


def test_after_a_restart_only_a_saved_model_goes_on(victims, calm, tmp_path):
    unsaved, saved = (classifier().fit(frame_of(12), "y") for _ in range(2))
    saved.save(tmp_path / "model.zarr")
    victims.restart()
    assert fingerprint(update(saved)) == calm["pyramid"][1]
    with pytest.raises(ClusterError, match=r"are lost.*restarted"):
        update(unsaved)


def _slowly_unless(folder, index):
    if (folder / "away").exists():
        (folder / "missed").touch()
        until((folder / "give up").exists)
        raise FileNotFoundError("The file has been moved.")


def test_a_read_that_missed_the_input_does_not_fail_a_call_after_its_return(
    victims, calm, tmp_path
):
    model = classifier().fit(frame_of(12, partial(_slowly_unless, tmp_path)), "y")
    (tmp_path / "away").touch()
    kill(victims, [min(owners(model))])
    until((tmp_path / "missed").exists)
    (tmp_path / "away").unlink()
    threading.Timer(0.5, (tmp_path / "give up").touch).start()  # Once the call has begun.
    assert fingerprint(model) == calm["pyramid"][0]


def test_every_round_that_failed_is_made_again(victims, calm, tmp_path):
    scheduler = victims.cluster.scheduler
    others = set(scheduler.tasks.copy())
    model = classifier().fit(frame_of(12, partial(_unless, tmp_path / "away")), "y")
    barriers = [key for key in scheduler.tasks.copy().keys() - others if "barrier" in key[0]]
    (tmp_path / "away").touch()
    # When one round fails, Dask cancels the others, unless it is too late or they are wanted.
    victims.run_on_scheduler(_call, "client_desires_keys", barriers, "bystander")
    kill(victims, [min(owners(model))])
    until(lambda: all(scheduler.tasks[key].state == "erred" for key in barriers))
    victims.run_on_scheduler(_call, "client_releases_keys", barriers, "bystander")
    (tmp_path / "away").unlink()
    assert len(barriers) > 1 and fingerprint(model) == calm["pyramid"][0]


def _call(method, *arguments, dask_scheduler):
    getattr(dask_scheduler, method)(*arguments)
