import shutil
import subprocess

import pytest

from benchmarks.hosts import Network

# Dask's own timeouts are made for real networks, and would only make the tests wait.
IMPATIENT = {
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s",
    "DASK_DISTRIBUTED__LOGGING__DISTRIBUTED": "warning",
}


@pytest.fixture
def tls(tmp_path):
    pytest.importorskip("cryptography")
    from cluster.certificates import make_certificates

    make_certificates(tmp_path / "tls")
    return tmp_path / "tls"


@pytest.fixture
def network():
    if not shutil.which("ip"):
        pytest.skip("needs `ip`, from iproute2")
    with Network(3, IMPATIENT) as network:
        try:
            network.build()
        except subprocess.CalledProcessError as error:
            pytest.skip(f"needs root, to make network namespaces: {error.stderr.decode().strip()}")
        yield network
