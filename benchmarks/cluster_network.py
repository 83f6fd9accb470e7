"""The same call on three hosts with slow links, and on loopback.

    python -m benchmarks.cluster_network [--rows 5000000] [--delay 5]

The hosts are network namespaces with a worker each. The first also has the scheduler and the
client. It needs root, `ip`, and Debian's vde2 and vde-wirefilter.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from distributed import Client

from benchmarks.cluster_speed import skill, write
from benchmarks.clusters import socket_bytes
from benchmarks.hosts import Network
from benchmarks.trials import fingerprint
from dill_learn import LatticeClassifier

N_HOSTS = 3


def _sent(dask_worker) -> int:
    return dask_worker.transfer_outgoing_bytes_total


def learn(address: str, folder: Path) -> dict:
    files = sorted(map(str, folder.glob("train/*.parquet")))
    test = pd.read_parquet(folder / "test.parquet")
    with Client(address, timeout=120) as client:
        client.wait_for_workers(N_HOSTS, timeout=120)
        few = dd.read_parquet(files[:4]).sample(frac=0.2, random_state=0)
        LatticeClassifier(progress=False).fit(few, "target")  # Loads the compiled code.
        trips = []
        for _ in range(5):
            started = time.perf_counter()
            client.run(int)
            trips.append(time.perf_counter() - started)
        before, started = sum(client.run(_sent).values()), time.perf_counter()
        with socket_bytes() as moved:
            model = LatticeClassifier(progress=False).fit(dd.read_parquet(files), "target")
        seconds = time.perf_counter() - started
        predicted = model.predict_proba(test.drop(columns="target"))
        return {
            "Round trip": f"{1e3 * min(trips):.0f} ms",
            "Seconds": f"{seconds:.1f}",
            "Sent by workers": f"{(sum(client.run(_sent).values()) - before) / 1e6:.1f} MB",
            "Through the client": f"{sum(moved.values()) / 1e6:.1f} MB",
            "Skill": f"{skill(test.target, predicted, True):.2%}",
            "Hash of the cells": fingerprint(model)[:12],
        }


def run(folder: Path, delay_ms: float | None) -> dict:
    """With no delay, every process is on the first host's loopback."""
    quiet = {"DASK_DISTRIBUTED__LOGGING__DISTRIBUTED": "error"}
    with Network(1 if delay_ms is None else N_HOSTS, quiet) as network:
        network.build(delay_ms or 0)
        hosts = [0] * N_HOSTS if delay_ms is None else range(N_HOSTS)
        names = ["127.0.0.1" if delay_ms is None else network.address(host) for host in hosts]
        address, dask = f"tcp://{names[0]}:8786", [sys.executable, "-m", "dask"]
        network.start(0, [*dask, "scheduler", "--host", names[0], "--no-dashboard"])
        for host, name in zip(hosts, names, strict=True):
            options = ["--host", name, "--nthreads", "1", "--memory-limit", "4GB", "--no-dashboard"]
            network.start(host, [*dask, "worker", address, *options])
        command = [sys.executable, "-m", __spec__.name, "--client", address, str(folder)]
        output, _ = network.start(0, command, stdout=subprocess.PIPE).communicate()
    return json.loads(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--delay", type=float, default=5, help="milliseconds, each way on a link")
    parser.add_argument("--client", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.client:
        print(json.dumps(learn(given.client[0], Path(given.client[1]))))
        sys.exit()
    with tempfile.TemporaryDirectory() as name:
        write("orders", None, given.rows, Path(name))
        results = {"Loopback": run(Path(name), None), "Three hosts": run(Path(name), given.delay)}
    print("| |", " | ".join(results["Loopback"]), "|\n|---|" + "--:|" * len(results["Loopback"]))
    for place, facts in results.items():
        print(f"| {place} |", " | ".join(facts.values()), "|")
    sys.exit(len({facts["Hash of the cells"] for facts in results.values()}) > 1)
