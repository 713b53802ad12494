"""One self-signed certificate, which serves every webhook and signs each user's own."""

import base64
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

# Kueue and the training operator replace a certificate that lacks their names, or ends soon.
_NAMES = (
    "kueue-ca",
    "kueue-webhook-service.kueue-system.svc",
    "training-operator-ca",
    "training-operator.kubeflow.svc",
)
_LIFETIME = timedelta(days=3650)
_AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "rig")])


class Authority:
    def __init__(self):
        self._key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        names = [x509.IPAddress(ip_address("127.0.0.1")), *map(x509.DNSName, _NAMES)]
        certificate = self._sign(
            _AUTHORITY,
            self._key,
            x509.BasicConstraints(ca=True, path_length=None),
            x509.SubjectAlternativeName(names),
        )
        key = _pem(self._key)
        self.files = {"ca.crt": certificate, "ca.key": key, "tls.crt": certificate, "tls.key": key}
        self.bundle = encoded(certificate)

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in self.files.items():
            (folder / name).write_bytes(data)
        return folder

    def secret(self, namespace, name):
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace},
            "data": {file: encoded(data) for file, data in self.files.items()},
        }

    def identity(self, user, groups):
        """A certificate and key with which the API server knows a user and its groups."""
        key = ec.generate_private_key(ec.SECP256R1())
        parts = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, user), *parts])
        return self._sign(subject, key), _pem(key)

    def _sign(self, subject, key, *extensions):
        start = datetime.now(UTC) - timedelta(hours=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            _AUTHORITY, subject, key.public_key(), serial, start, start + _LIFETIME
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def encoded(data):
    return base64.b64encode(data).decode()


def _pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
