"""The client of a run on three hosts. It asks for one to be cut off, once all hold cells."""

import ssl
import sys
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, Security

from cluster.certificates import make_certificates
from dill_learn import Checkpoint, load
from dill_learn._estimators import snapshots
from tests.checkpoint.models import KINDS, assert_same, frame, new


def credentials(authority, holder):
    keys = {"tls_client_cert": f"{holder}/client.pem", "tls_client_key": f"{holder}/client.key"}
    return Security(tls_ca_file=f"{authority}/ca.pem", require_encryption=True, **keys)


class NoCertificate(Security):
    def get_connection_args(self, role):
        context = ssl.create_default_context(cafile=self.tls_ca_file)
        context.check_hostname = False
        return {"ssl_context": context}


def check_strangers_are_turned_away(address, tls):
    make_certificates(tls.with_name("other"))
    for place, security in [
        (address, NoCertificate(tls_ca_file=f"{tls}/ca.pem")),
        (address, credentials(tls, tls.with_name("other"))),
        (address.replace("tls://", "tcp://"), None),
    ]:
        with pytest.raises(OSError, match="closed"):
            Client(place, security=security, timeout=60)


def hosts_of(model):
    return {load.worker.split("/")[-1].split(":")[0] for load in model._model.store.loads()}


def cut_after_a_save():
    write = snapshots.write

    def write_then_cut(*arguments, **options):
        write(*arguments, **options)
        snapshots.write = write
        print("cut", flush=True)
        input()

    snapshots.write = write_then_cut


def main(address, tls, folder):
    dask.config.set({"dill_learn.task-rows": 1})
    first, more = frame(0), pd.concat(map(frame, range(1, 5)), ignore_index=True)
    expected = {k: new(k).fit(first, "label").partial_fit(more, "label") for k in KINDS}
    with Client(address, security=credentials(tls, tls), timeout=300) as client:
        client.wait_for_workers(3, timeout=300)
        check_strangers_are_turned_away(address, tls)
        models = {kind: new(kind).fit(dd.from_pandas(first, 3), "label") for kind in KINDS}
        assert all(len(hosts_of(model)) == 3 for model in models.values())
        # One model loses the host in the middle of a call, and the other between two calls.
        cut_after_a_save()
        lazy = dd.from_pandas(more, 12)
        models["pyramid"].partial_fit(lazy, "label", checkpoint=Checkpoint(folder, every=0))
        models["grid"].partial_fit(lazy, "label")
        for kind, model in models.items():
            assert len(hosts_of(model)) == 2
            assert_same(model, expected[kind], 1e-9)
        assert_same(load(folder), expected["pyramid"], 1e-9)
    print("survived", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
