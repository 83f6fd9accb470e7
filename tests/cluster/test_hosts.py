"""The launchers for one machine and for several, run for real."""

import signal
import subprocess
import sys
from subprocess import PIPE

import psutil
import pytest
from distributed import Client

from benchmarks.hosts import launcher, running


def test_three_hosts_over_tls_survive_losing_one_and_turn_strangers_away(network, tls, tmp_path):
    address = f"tls://{network.address(0)}:8786"
    network.start(0, launcher("hosts", "scheduler", "--tls", tls, "--host", network.address(0)))
    for host in range(3):
        options = ["--tls", tls, "--host", network.address(host), "--workers", 1, "--no-nanny"]
        network.start(host, launcher("hosts", "worker", address, *options))
    script = [sys.executable, "-m", "tests.cluster.three_hosts", address, tls, tmp_path / "model"]
    client = network.start(0, script, stdin=PIPE, stdout=PIPE)
    assert client.stdout.readline() == "cut\n"
    # Beyond loopback there are only the TLS ports: the scheduler's, and one for each worker.
    exposed = [[a for a in network.listening(host) if "127.0.0.1" not in a] for host in range(3)]
    assert [len(ports) for ports in exposed] == [2, 1, 1]
    network.cut_off(2)
    assert client.communicate("\n")[0] == "survived\n"


def test_the_local_launcher_stays_on_loopback():
    command = launcher("local", "--workers", 1, "--port", 0, "--dashboard-port", 0)
    with running(command, stdout=PIPE) as cluster:
        with Client(cluster.stdout.readline().split('"')[1]) as client:
            assert client.submit(sum, [1, 2]).result() == 3
        parent = psutil.Process(cluster.pid)
        ours = {process.pid for process in (parent, *parent.children(True))}
        sockets = [socket for socket in psutil.net_connections() if socket.pid in ours]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        cluster.send_signal(signal.SIGTERM)
        assert cluster.wait() == 0


def test_keys_are_private_and_never_replaced(tls):
    before = {path: path.read_bytes() for path in tls.iterdir()}
    assert {path.stat().st_mode & 0o777 for path in tls.glob("*.key")} == {0o600}
    assert subprocess.run(launcher("certificates", tls), check=False, stderr=PIPE).returncode == 2
    assert {path: path.read_bytes() for path in tls.iterdir()} == before


@pytest.mark.parametrize(
    ("address", "cause"), [("tcp://127.0.0.1:1", "tls://"), ("tls://127.0.0.1:1", "ca.pem")]
)
def test_a_worker_does_not_start_without_tls(address, cause, tmp_path):
    command = launcher("hosts", "worker", address, "--tls", tmp_path)
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert done.returncode == 2 and cause in done.stderr
