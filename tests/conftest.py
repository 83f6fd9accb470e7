import signal
from pathlib import Path

import dask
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

# `make quick` runs these files and folders, but for their tests that need a cluster.
QUICK = [
    "checkpoint/test_schema.py",
    "cli/test_score.py",
    "core/test_hashing.py",
    "core/test_table.py",
    "data/files/test_spellings.py",
    "data/test_labels.py",
    "data/test_schema.py",
    "engine/test_classes.py",
    "engine/test_messages.py",
    "neighborhoods",
    "pyramid/test_cells.py",
    "pyramid/test_encoding.py",
    "pyramid/test_parts.py",
    "pyramid/test_trees.py",
    "similarities",
    "targets",
    "test_docstrings.py",
    "text/test_tokens.py",
]


def pytest_itemcollected(item):
    quick = any(item.path.is_relative_to(Path(__file__).parent / name) for name in QUICK)
    if not quick or "shared_cluster" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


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


@pytest.fixture(autouse=True)
def no_stale_scheduler():
    """After a client is closed in the middle of a call, Dask can go on asking for a cluster."""
    yield
    if dask.config.get("scheduler", None) == "dask.distributed":
        from distributed import default_client

        try:
            default_client()
        except ValueError:
            del dask.config.config["scheduler"]
