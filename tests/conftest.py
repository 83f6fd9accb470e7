import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_cluster():
    from dill_learn._dask.launch import loopback_cluster

    with loopback_cluster(2, memory_limit="4GB") as cluster:
        yield cluster


@pytest.fixture
def client(shared_cluster):
    """The active client of two one-thread worker processes, which tests share: kill none."""
    from distributed import Client

    with Client(shared_cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture(autouse=True)
def ctrl_c():
    """Ctrl-C as users have it. Background jobs ignore it, and some libraries take it over."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
