import dask
import pytest

from dill_learn._dask import spans


@pytest.fixture(autouse=True)
def small_tasks():
    """A task for each partition, so that small data takes many tasks and rounds."""
    with dask.config.set({"dill_learn.task-rows": 1}):
        yield


@pytest.fixture
def short_waves(small_tasks, monkeypatch):
    """A few thousand rows are cut as millions are."""
    monkeypatch.setattr(spans, "_LEAST_ROWS", 200)
    monkeypatch.setattr(spans, "_MOST_ROWS", 2000)
    with dask.config.set({"dill_learn.task-rows": "auto"}):
        yield


@pytest.fixture(params=["no client", "client"])
def anywhere(request):
    return request.getfixturevalue("client") if request.param == "client" else None


@pytest.fixture(params=["no client", "replicated", "routed"])
def any_way(request):
    """Each of the ways in which a lazy answer is computed."""
    with dask.config.set({"dill_learn.small-model": 0 if request.param == "routed" else "auto"}):
        yield None if request.param == "no client" else request.getfixturevalue("client")
