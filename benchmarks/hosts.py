"""Hosts to test with: network namespaces on a bridge of their own, which reach nothing else."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

ROOT = Path(__file__).parents[1]


def launcher(name, *arguments):
    return [sys.executable, str(ROOT / "cluster" / f"{name}.py"), *map(str, arguments)]


@contextlib.contextmanager
def running(command, **options):
    """A process that is ended, with its children, when the block is."""
    with subprocess.Popen(command, start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


class Network(contextlib.ExitStack):
    """Host i has the address 192.0.2.(i + 1). The bridge is in host 0."""

    def __init__(self, n_hosts, environment):
        super().__init__()
        self.names = [f"dill-{uuid.uuid4().hex[:8]}" for _ in range(n_hosts)]
        self.environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}

    def build(self, delay_ms=0):
        """Each link to the bridge holds every packet back for `delay_ms`, in each direction."""
        hub = self.names[0]
        for host, name in enumerate(self.names):
            ip("netns", "add", name)
            self.callback(ip, "netns", "delete", name)
            if host == 0:
                ip("-n", hub, "link", "add", "eth0", "type", "bridge")
            else:
                self._link(host, delay_ms)
                ip("-n", hub, "link", "set", f"port{host}", "master", "eth0", "up")
            ip("-n", name, "address", "add", f"{self.address(host)}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                ip("-n", name, "link", "set", device, "up")

    def _link(self, host, delay_ms):
        hub, name, port = self.names[0], self.names[host], f"port{host}"
        if not delay_ms:
            peer = ["peer", "name", "eth0", "netns", name]
            ip("-n", hub, "link", "add", port, "type", "veth", *peer)
            return
        # In user space, since many kernels lack netem. Debian has it in vde2 and vde-wirefilter.
        near, far = f"near{host}", f"far{host}"
        for device in (port, far):
            ip("-n", hub, "tuntap", "add", device, "mode", "tap")
        ip("-n", hub, "link", "add", near, "type", "veth", "peer", "name", "eth0", "netns", name)
        ip("-n", hub, "link", "add", f"join{host}", "up", "type", "bridge")
        for device in (near, far):
            ip("-n", hub, "link", "set", device, "master", f"join{host}", "up")
        switch = Path(self.enter_context(tempfile.TemporaryDirectory()), "switch")
        quiet = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.DEVNULL,
        }  # Both end at end of input.
        self.start(0, ["vde_switch", "--hub", "--tap", far, "--sock", str(switch)], **quiet)
        deadline = time.monotonic() + 10
        while not (switch / "ctl").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        self.start(0, ["wirefilter", "-v", f"{switch}:tap://{port}", "-d", str(delay_ms)], **quiet)

    @staticmethod
    def address(host):
        return f"192.0.2.{host + 1}"

    def on(self, host, command):
        return ["ip", "netns", "exec", self.names[host], *command]

    def start(self, host, command, env=None, **options):
        environment = self.environment | (env or {})
        return self.enter_context(running(self.on(host, command), env=environment, **options))

    def cut_off(self, host):
        """Its packets vanish: nobody is told, and its processes go on running."""
        ip("-n", self.names[0], "link", "set", f"port{host}", "nomaster")

    def listening(self, host):
        sockets = subprocess.check_output(self.on(host, ["ss", "-Htln"]), text=True)
        return [line.split()[3] for line in sockets.splitlines()]
