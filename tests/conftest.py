import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import dask
import fsspec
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

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # Workers inherit it.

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


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The storage options of a MinIO server on loopback, which has the bucket "data"."""
    pytest.importorskip("s3fs")
    if not shutil.which("minio"):
        pytest.skip("needs `minio` on PATH: conda-forge's package minio-server has it")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    home, key, secret = tmp_path_factory.mktemp("minio"), "test-user", "test-password"
    variables = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "HOME": str(home)}
    variables |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "PATH": os.environ["PATH"]}
    options = {"endpoint_url": f"http://{address}", "key": key, "secret": secret}
    options["config_kwargs"] = {"proxies": {}, "region_name": "us-east-1"}
    serve = ["minio", "server", "--quiet", "--address", address, home / "data"]
    with subprocess.Popen(serve, env=variables) as server:
        try:
            make_bucket(options, server)
            yield options
        finally:
            server.kill()


def make_bucket(options, server):
    while True:
        assert server.poll() is None, "MinIO has stopped"
        try:
            return fsspec.filesystem("s3", **options).mkdir("data")
        except Exception:
            time.sleep(0.2)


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
