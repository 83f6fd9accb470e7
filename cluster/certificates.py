"""Make a cluster's own certificate authority, and a certificate for each role.

Dask runs whatever a connected client sends, and admits any certificate that its authority has
signed. So the authority serves this one cluster, and its key is never written down.
"""

import argparse
import datetime as dt
import os
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

ROLES = ("scheduler", "worker", "client")
_AUTHORITY = "dill_learn cluster authority"
_PEM = serialization.Encoding.PEM


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _certificate(
    subject: str, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey, days: int
) -> bytes:
    now = dt.datetime.now(dt.UTC)
    signs = key is signer
    builder = x509.CertificateBuilder(
        issuer_name=_name(_AUTHORITY),
        subject_name=_name(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - dt.timedelta(hours=1),  # Hosts' clocks differ.
        not_valid_after=now + dt.timedelta(days=days),
    ).add_extension(x509.BasicConstraints(ca=signs, path_length=0 if signs else None), True)
    return builder.sign(signer, hashes.SHA256()).public_bytes(_PEM)


def make_certificates(folder: Path, days: int = 365) -> None:
    """Write ca.pem, and ROLE.pem and ROLE.key for each role, into a new folder."""
    folder.mkdir(mode=0o700, parents=True)
    authority = ec.generate_private_key(ec.SECP256R1())
    (folder / "ca.pem").write_bytes(_certificate(_AUTHORITY, authority, authority, days))
    for role in ROLES:
        key = ec.generate_private_key(ec.SECP256R1())
        (folder / f"{role}.pem").write_bytes(_certificate(role, key, authority, days))
        form, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        descriptor = os.open(folder / f"{role}.key", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            file.write(key.private_bytes(_PEM, form, plain))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--days", type=int, default=365, help="how long they are valid")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists, and its keys may be in use. Name a new folder.")
    make_certificates(options.folder, options.days)


if __name__ == "__main__":
    main()
