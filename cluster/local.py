"""Start a Dask cluster on this machine, on loopback only, and keep it until Ctrl-C."""

import argparse
import os
import signal
import threading

from distributed import LocalCluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="default: one a core")
    parser.add_argument("--memory", default="auto", help="for each worker, such as 4GB")
    parser.add_argument("--port", type=int, default=8786, help="0 picks a free one")
    parser.add_argument("--dashboard-port", type=int, default=8787)
    options = parser.parse_args()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with LocalCluster(
        n_workers=options.workers,
        threads_per_worker=1,
        memory_limit=options.memory,
        host="127.0.0.1",
        scheduler_port=options.port,
        dashboard_address=f"127.0.0.1:{options.dashboard_port}",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        print(f'Connect with Client("{cluster.scheduler_address}")', flush=True)
        stop.wait()


if __name__ == "__main__":
    main()
