"""Run a scheduler here and its workers as Slurm jobs, over TLS, until Ctrl-C."""

import argparse
import getpass
import signal
import subprocess
import sys
import threading
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Security

POLL_SECONDS = 30


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tls", type=Path, required=True, help="the folder of certificates, on a shared disk")
    add("--interface", required=True, help="the network that the nodes share, such as ib0")
    add("--jobs", type=int, default=2, help="jobs to keep running")
    add("--cores", type=int, default=8, help="cores, and so workers, in each job")
    add("--memory", default="32GB", help="for each job")
    add("--minutes", type=int, default=240, help="each job's time limit")
    add("--queue")
    add("--account")
    add("--port", type=int, default=8786, help="the scheduler's; 0 picks a free one")
    add("--print-job", action="store_true", help="show the job script, and submit nothing")
    return parser


def _security(folder: Path) -> Security:
    files = {
        f"tls_{role}_{kind}": str(folder / f"{role}.{suffix}")
        for role in ("scheduler", "worker", "client")
        for kind, suffix in (("cert", "pem"), ("key", "key"))
    }
    return Security(require_encryption=True, tls_ca_file=str(folder / "ca.pem"), **files)


def slurm_cluster(options: argparse.Namespace) -> SLURMCluster:
    # Workers retire ahead of the time limit, one by one, and hand their shards to the others.
    seconds = 60 * options.minutes
    lifetime = ["--lifetime", f"{seconds * 9 // 10}s", "--lifetime-stagger", f"{seconds // 20}s"]
    return SLURMCluster(
        job_name="dill_learn",
        queue=options.queue,
        account=options.account,
        cores=options.cores,
        processes=options.cores,
        memory=options.memory,
        walltime=str(options.minutes),
        interface=options.interface,
        security=_security(options.tls.resolve()),
        scheduler_options={"port": options.port, "dashboard_address": "127.0.0.1:8787"},
        worker_extra_args=[*lifetime, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )


def keep_running(cluster: SLURMCluster, n_jobs: int) -> None:
    """Replace the jobs that have left Slurm's queue, however they ended.

    `adapt` cannot: it never notices the end of a job that had several processes.
    """
    jobs = dict(cluster.workers)  # Before the queue is read, so that no new job looks ended.
    queue = ["squeue", "--noheader", "--all", "--format=%i", f"--user={getpass.getuser()}"]
    listed = subprocess.run(queue, capture_output=True, text=True)
    if listed.returncode:
        print(f"squeue failed, and will be asked again: {listed.stderr.strip()}", file=sys.stderr)
    elif ended := {name for name, job in jobs.items() if job.job_id not in listed.stdout.split()}:
        cluster.sync(cluster.scale_down, ended)
    cluster.scale(jobs=n_jobs)


def main() -> None:
    options = parser().parse_args()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with slurm_cluster(options) as cluster:
        if options.print_job:
            print(cluster.job_script())
            return
        cluster.scale(jobs=options.jobs)
        print(f"The scheduler is at {cluster.scheduler_address}", flush=True)
        while not stop.wait(POLL_SECONDS):
            keep_running(cluster, options.jobs)


if __name__ == "__main__":
    main()
