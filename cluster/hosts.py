"""Run the scheduler, or one host's workers, of a cluster that speaks only TLS."""

import argparse
import os
import sys
from pathlib import Path


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--tls", type=Path, required=True, help="the folder of certificates")
    common.add_argument(
        "--host", default="127.0.0.1", help="this host's address to listen on; default: loopback"
    )
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `dask scheduler` or `dask worker`."
    )
    roles = parser.add_subparsers(dest="role", required=True)
    scheduler = roles.add_parser("scheduler", parents=[common], allow_abbrev=False)
    scheduler.add_argument("--port", type=int, default=8786)
    worker = roles.add_parser("worker", parents=[common], allow_abbrev=False)
    worker.add_argument("scheduler", help="its address, such as tls://10.0.0.1:8786")
    worker.add_argument("--workers", type=int, default=os.cpu_count(), help="default: one a core")
    return parser


def main() -> None:
    parser = _parser()
    options, others = parser.parse_known_args()
    command = [sys.executable, "-m", "dask", options.role]
    if options.role == "scheduler":
        command += ["--port", str(options.port), "--dashboard-address", "127.0.0.1:8787"]
    elif options.scheduler.startswith("tls://"):
        command += [options.scheduler, "--nworkers", str(options.workers), "--nthreads", "1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    else:
        parser.error(f"The scheduler's address must start with tls://, not {options.scheduler!r}.")
    files = {"ca-file": "ca.pem", "cert": f"{options.role}.pem", "key": f"{options.role}.key"}
    for option, name in files.items():
        if not (options.tls / name).is_file():
            parser.error(f"{options.tls / name} is missing. certificates.py makes it.")
        command += [f"--tls-{option}", str(options.tls / name)]
    command += ["--protocol", "tls", "--host", options.host, *others]
    environment = {**os.environ, "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    os.execve(sys.executable, command, environment)


if __name__ == "__main__":
    main()
