"""Slurm and Kubernetes are not needed: their files are validated, and their commands are run."""

import os
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest
import yaml
from distributed import Client

from benchmarks.hosts import ROOT, running

MANIFEST = ROOT / "cluster" / "kubernetes" / "cluster.yaml"
DEFINITION = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"


def test_the_slurm_job_script_starts_a_worker_over_tls(tls, tmp_path):
    pytest.importorskip("dask_jobqueue")
    from cluster import slurm

    loopback = "lo" if sys.platform == "linux" else "lo0"
    arguments = ["--tls", str(tls), "--interface", loopback, "--cores", "1", "--port", "0"]
    with slurm.slurm_cluster(slurm.parser().parse_args([*arguments, "--queue", "q"])) as cluster:
        script = cluster.job_script()
        assert {"#SBATCH -p q", "#SBATCH -t 240", "#SBATCH --mem=30G"} <= set(script.splitlines())
        with running(["bash", "-c", script], cwd=tmp_path), Client(cluster) as client:
            assert client.submit(sum, [1, 2]).result(300) == 3
            assert all(address.startswith("tls://127.0.0.1") for address in client.nthreads())


# Slurm's commands, over a folder with a file for each job in the queue.
SLURM = {
    "sbatch": 'touch "$QUEUE/$$"; echo "Submitted batch job $$"',
    "squeue": 'test ! -e "$QUEUE.down" && ls "$QUEUE"',
    "scancel": 'rm "$QUEUE/$1"',
}


@pytest.mark.parametrize("cores", ["1", "4"])
def test_a_slurm_job_that_has_ended_is_replaced(cores, tls, tmp_path, monkeypatch):
    pytest.importorskip("dask_jobqueue")
    from cluster import slurm

    queue = tmp_path / "queue"
    queue.mkdir()
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("QUEUE", str(queue))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def jobs_after_a_poll():
        slurm.keep_running(cluster, 2)
        deadline = time.monotonic() + 60
        while cluster.workers.keys() != cluster.worker_spec.keys():
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return set(queue.iterdir())

    loopback = "lo" if sys.platform == "linux" else "lo0"
    arguments = ["--tls", str(tls), "--interface", loopback, "--cores", cores, "--port", "0"]
    with slurm.slurm_cluster(slurm.parser().parse_args(arguments)) as cluster:
        ended, running_on = first = jobs_after_a_poll()
        queue.with_suffix(".down").touch()  # A controller that does not answer ends no job.
        assert jobs_after_a_poll() == first
        queue.with_suffix(".down").unlink()
        ended.unlink()
        second = jobs_after_a_poll()
        assert len(second) == 2 and second & first == {running_on}
        assert jobs_after_a_poll() == second
    assert not list(queue.iterdir())


def strict(schema):
    """Kubernetes drops a field that it does not know. Here that is an error."""
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "properties" in schema else {}
    schema = {key: strict(value) for key, value in schema.items()}
    if schema.get("x-kubernetes-int-or-string") or schema.get("format") == "int-or-string":
        schema["type"] = ["integer", "string"]
    return closed | schema


def test_the_manifest_fits_the_operators_schema():
    jsonschema = pytest.importorskip("jsonschema")
    if "DASK_OPERATOR" not in os.environ:
        pytest.skip("needs DASK_OPERATOR=DIR, from `pip install --no-deps -t DIR dask-kubernetes`")
    text = Path(os.environ["DASK_OPERATOR"], DEFINITION, "daskcluster.yaml").read_text()
    definition, manifest = yaml.safe_load(text)["spec"], yaml.safe_load(MANIFEST.read_text())
    (version,) = definition["versions"]
    assert manifest["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert manifest["kind"] == definition["names"]["kind"]
    schema = strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    validator = jsonschema.Draft7Validator(schema)
    validator.validate(manifest["spec"])
    manifest["spec"]["worker"]["spec"]["containers"][0]["volumeMount"] = []
    assert not validator.is_valid(manifest["spec"])


CLIENT = """
import sys
from distributed import Client, Security
tls = sys.argv[1]
keys = {"tls_client_cert": f"{tls}/client.pem", "tls_client_key": f"{tls}/client.key"}
with Client(sys.argv[2], security=Security(tls_ca_file=f"{tls}/ca.pem", **keys), timeout=300) as c:
    print(c.submit(sum, [1, 2]).result(300))
"""


def test_the_manifests_commands_make_a_cluster(network, tls):
    def here(text):
        text = text.replace("/tls/", f"{tls}/").replace("$(DASK_WORKER_NAME)", "worker")
        return text.replace("dill-learn-scheduler", network.address(0))

    spec = yaml.safe_load(MANIFEST.read_text())["spec"]
    for host, role in enumerate(["scheduler", "worker"]):
        (container,) = spec[role]["spec"]["containers"]
        environment = {item["name"]: here(item["value"]) for item in container["env"]}
        network.start(host, [sys.executable, "-m", *map(here, container["args"])], environment)
    script = [sys.executable, "-c", CLIENT, tls, f"tls://{network.address(0)}:8786"]
    assert network.start(2, script, stdout=PIPE).communicate()[0] == "3\n"
