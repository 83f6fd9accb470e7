"""`dill-learn serve` beside LightGBM on loopback: `python -m benchmarks.serving_http DATA`.

Both servers run on Starlette and Uvicorn, in a process each, and get the same raw rows as JSON, one
to a request, over a few connections that stay open. They take turns, so that a busy machine slows
both alike. In each of our turns the export is replaced by another. Run it with OMP_NUM_THREADS=1.
"""

import argparse
import asyncio
import hashlib
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from datetime import datetime
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.tasks import load_task, markdown
from dill_learn import LatticeClassifier, LatticeRegressor

SETS = ("adult", "calhousing", "hotel_bookings")
CONNECTIONS = 8


def peer_server(path):
    """What one would write for a booster. It has no limits, no metrics and no reloading."""
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    from dill_learn._server import running

    booster, readers, classes = pickle.loads(Path(path).read_bytes())

    def number(value, codes):
        if value is None:
            return np.nan
        if codes == "time":
            return datetime.fromisoformat(value).timestamp()
        return value if codes is None else codes.get(value, np.nan)

    async def predict(request):
        rows = (await request.json())["rows"]
        X = np.array([[number(row[name], codes) for name, codes in readers] for row in rows], float)
        answers = booster.predict(X, num_threads=1).tolist()
        if classes is None:
            return JSONResponse({"predictions": answers})
        shares = [[1 - p, p] for p in answers] if len(classes) == 2 else answers
        labels = [classes[line.index(max(line))] for line in shares]
        return JSONResponse({"predictions": labels, "classes": classes, "probabilities": shares})

    with running.listener("127.0.0.1", 0) as listening:
        print(running.url_of(listening), file=sys.stderr, flush=True)
        running.run(Starlette(routes=[Route("/predict", predict, methods=["POST"])]), listening)


def write_peer(task, path):
    """Default LightGBM, with the codes of its categories."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    columns, readers = {}, []
    for j, (name, values) in enumerate(task.X.items()):
        if values.dtype.kind == "M":
            columns[j], codes = (values - values.min()).dt.total_seconds(), "time"
            columns[j] += values.min().timestamp()
        elif values.dtype.kind in "biuf":
            columns[j], codes = values.astype(float), None
        else:
            columns[j] = values.astype("category")
            codes = {level: code for code, level in enumerate(columns[j].cat.categories)}
        readers.append((name, codes))
    peer = (LGBMClassifier if task.classify else LGBMRegressor)(n_jobs=1, verbose=-1)
    peer.fit(pd.DataFrame(columns), task.y)
    classes = peer.classes_.tolist() if task.classify else None
    path.write_bytes(pickle.dumps((peer.booster_, readers, classes)))


def write_exports(task, folder):
    """Of a default model before and after its last update."""
    model = (LatticeClassifier if task.classify else LatticeRegressor)(n_jobs=1, progress=False)
    paths = [folder / "first.lattice", folder / "second.lattice"]
    cut = len(task.y) * 9 // 10
    model.fit(task.X[:cut], task.y[:cut]).export(paths[0])
    model.partial_fit(task.X[cut:], task.y[cut:]).export(paths[1])
    return paths


class Server:
    def __init__(self, process):
        self.url = process.stderr.readline().split()[-1]
        self.port, self.process = int(self.url.rpartition(":")[2]), psutil.Process(process.pid)
        self.latencies, self.n_failed, self.seconds, self.cpu = [], 0, 0.0, 0.0

    async def _ask(self, requests, until):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        while (began := time.perf_counter()) < until:
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
            self.latencies.append(time.perf_counter() - began)
            self.n_failed += not head.startswith(b"HTTP/1.1 200")
        writer.close()

    async def turn(self, requests, seconds):
        began, cpu = time.perf_counter(), sum(self.process.cpu_times()[:2])
        await asyncio.gather(*(self._ask(requests, began + seconds) for _ in range(CONNECTIONS)))
        self.seconds += time.perf_counter() - began
        self.cpu += sum(self.process.cpu_times()[:2]) - cpu

    def serves(self, export):
        with urllib.request.urlopen(f"{self.url}/health") as reply:
            return json.load(reply)["sha256"] == hashlib.sha256(export.read_bytes()).hexdigest()


@contextmanager
def started(*arguments):
    with subprocess.Popen(
        [sys.executable, *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()


def requests_for(X):
    rows = X.astype(object).where(X.notna(), None).to_dict("records")
    bodies = [json.dumps({"rows": [row]}, default=str).encode() for row in rows]
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    return cycle([head % len(body) + body for body in bodies])


def measure(task, folder, turns, seconds):
    exports, live = write_exports(task, folder), folder / "live.lattice"
    write_peer(task, folder / "peer.pickle")
    shutil.copy(exports[-1], live)
    requests, n_replaced = requests_for(task.X_test[:2000]), 0
    peer = f"from benchmarks.serving_http import *; peer_server({str(folder / 'peer.pickle')!r})"
    with (
        started("-m", "dill_learn", "serve", live, "--port", "0") as ours,
        started("-c", peer) as theirs,
    ):
        for _, export in zip(range(turns), cycle(exports)):
            asyncio.run(theirs.turn(requests, seconds))
            Path(shutil.copy(export, folder / "new")).replace(live)
            asyncio.run(ours.turn(requests, seconds))
            deadline = time.monotonic() + 60
            while not (replaced := ours.serves(export)) and time.monotonic() < deadline:
                asyncio.run(ours.turn(requests, 0.05))  # The whole cost of loading is ours.
            n_replaced += replaced
    rates = [len(server.latencies) / server.seconds for server in (ours, theirs)]
    by_cpu = [len(server.latencies) / server.cpu for server in (ours, theirs)]
    return {
        "requests/s": round(rates[0]),
        "LightGBM requests/s": round(rates[1]),
        "ratio": rates[0] / rates[1],
        "ratio by CPU time": by_cpu[0] / by_cpu[1],
        "p99 ms": 1000 * np.percentile(ours.latencies, 99),
        "LightGBM p99 ms": 1000 * np.percentile(theirs.latencies, 99),
        "replaced": n_replaced,
        "failed": ours.n_failed + theirs.n_failed,
    }


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each turn")
    options, lines = parser.parse_args(argv), {}
    for name in options.sets:
        with tempfile.TemporaryDirectory() as folder:
            task = load_task(options.data, name)
            lines[name] = measure(task, Path(folder), options.turns, options.seconds)
    print(markdown(pd.DataFrame.from_dict(lines, orient="index").round(2)))


if __name__ == "__main__":
    main()
