"""The shell commands of the daily guide run as they are written, with a real server."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from dill_learn import generations

GUIDE = Path(__file__).parents[1] / "docs" / "daily-job.md"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE.read_text(), re.M | re.S)


def free_port():
    """One below those that the system hands out, so that no other test is given it meanwhile."""
    for port in range(18_000, 19_000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("bash") and shutil.which("curl")), reason="needs bash, curl")
def test_the_guide_runs_in_a_shell(tmp_path):
    subprocess.run([sys.executable, "-c", blocks("python")[0]], cwd=tmp_path, check=True)
    script = "".join(blocks("sh")).replace("8000", str(free_port()))
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    run = subprocess.run(
        ["bash", "-ec", f"trap 'kill $(jobs -p)' EXIT\n{script}"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr[-3000:]
    assert "another unit" in run.stdout and "Held back" in run.stdout

    answer = json.loads(re.search(r'\{"predictions".*?\}', run.stdout)[0])
    ((low, high),) = answer["quantiles"]
    assert 15 < low < answer["predictions"][0] < high < 25  # 5 km at 4 minutes each.

    # The file in seconds was rolled back: the next day scores well, and two days were added.
    assert json.loads((tmp_path / "scores.jsonl").read_text())["r2"] > 0.9
    assert generations(tmp_path / "trips.zarr")["rows"].iloc[-1] == (59 + 2) * 48
