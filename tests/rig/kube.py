"""A real Kubernetes control plane on loopback: etcd, the API server and, on demand, the rest."""

import base64
import json
import shutil
import subprocess
import tempfile
from http.client import HTTPException
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.rig.kube_client import ApiError, Client, load_objects
from tests.rig.tools import free_port, require, shared_folder, wait_for

__all__ = ["USERS", "ApiError", "Kube", "load_objects"]

# A user's token is its name. Only admin has rights until a test binds a role.
USERS = {"admin": "system:masters", "alice": "researchers", "bob": "researchers", "eve": "guests"}


class Kube(Client):
    """A control plane with RBAC on and no kubelet, and an administrator's client for it."""

    def __init__(self):
        require("etcd")
        require("kube-apiserver")
        super().__init__(free_port(), ca_file=None, kubeconfig=None, token="admin")
        self._processes = {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="clusterfit-kube-"))
        self.ca_file = self.folder / "certs" / "apiserver.crt"
        try:
            self._start_api_server(self._start_etcd())
            self.kubeconfig = self.kubeconfig_for("admin")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.close()
        for process in reversed(self._processes.values()):
            process.kill()
            process.wait()
        shutil.rmtree(self.folder)

    @property
    def ca_data(self):
        return base64.b64encode(self.ca_file.read_bytes()).decode()

    def kubeconfig_for(self, user, login=None):
        cluster = {"server": self.url, "certificate-authority-data": self.ca_data}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": user, "user": login or {"token": user}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def start_scheduler(self):
        self._start_component("kube-scheduler")

    def start_controllers(self, controllers="job,daemonset"):
        self._start_component("kube-controller-manager", f"--controllers={controllers}")

    def ensure_namespace(self, namespace, service_account="default"):
        """Makes a namespace and a service account in it, as no controller here will."""
        for kind, name in (("Namespace", namespace), ("ServiceAccount", service_account)):
            metadata = {"name": name, "namespace": namespace}
            self.create({"apiVersion": "v1", "kind": kind, "metadata": metadata}, exist_ok=True)

    def dry_run(self, *sources):
        """A strict server-side dry run of each object. Raises ApiError at the first refusal."""
        objects = load_objects(*sources)
        assert objects, "there is nothing to judge"
        for manifest in objects:
            account = (manifest.get("spec") or {}).get("serviceAccountName", "default")
            self.ensure_namespace(manifest["metadata"].get("namespace", "default"), account)
        return [self.create(manifest, exist_ok=True, dryRun="All") for manifest in objects]

    def install_crds(self, *groups):
        """Installs the upstream schemas whose file names hold one of `groups`, or all of them."""
        files = sorted(shared_folder("crds").glob("*.yaml"))
        files += shared_folder("controllers").glob("kueue/*topologies.yaml")
        crds = load_objects(f for f in files if not groups or any(g in f.name for g in groups))
        for crd in crds:
            # No conversion webhook runs here.
            crd["spec"].pop("conversion", None)
        self.create_crds(crds)
        return self

    def create_crds(self, crds):
        for crd in crds:
            self.create(_undescribed(crd), exist_ok=True)
        for crd in crds:
            wait_for(lambda crd=crd: self._lists(crd["spec"]), crd["metadata"]["name"])

    def serve_kind(self, group, kind, scope):
        """Serves `kind` in v1 with any fields, for a kind whose schema is not in the test data."""
        plural = f"{kind.lower()}s"
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        crd = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
        self.create_crds([crd])

    def _lists(self, crd):
        version = next(version["name"] for version in crd["versions"] if version["storage"])
        try:
            self.list(f"{crd['group']}/{version}", crd["names"]["kind"])
        except ApiError:
            return False
        return True

    def _spawn(self, name, *flags):
        with (self.folder / f"{name}.log").open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [require(name), *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _start_component(self, name, *flags):
        if name not in self._processes:
            quiet = ("--secure-port=0", "--leader-elect=false")
            fast = ("--kube-api-qps=1000", "--kube-api-burst=1000")
            self._spawn(name, f"--kubeconfig={self.kubeconfig}", *quiet, *fast, *flags)

    def _start_etcd(self):
        url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        return url

    def _start_api_server(self, etcd_url):
        tokens, key = self.folder / "tokens.csv", self.folder / "accounts.key"
        tokens.write_text("".join(f"{u},{u},{u},{group}\n" for u, group in USERS.items()))
        key.write_bytes(_private_key())
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            f"--cert-dir={self.ca_file.parent}",
            f"--secure-port={self.port}",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={self.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
            # EKS and GKE run the first; the second would taint nodes that have no kubelet.
            "--enable-admission-plugins=ExtendedResourceToleration",
            "--disable-admission-plugins=TaintNodesByCondition",
            *self._more_api_server_flags(),
        )
        wait_for(self._ready, "kube-apiserver", seconds=300)

    def _more_api_server_flags(self):
        return []

    def check_processes(self):
        for name, process in self._processes.items():
            log = self.folder / f"{name}.log"
            assert process.poll() is None, f"{name} stopped:\n{log.read_text()[-3000:]}"

    def _ready(self):
        self.check_processes()
        try:
            return self.request("GET", "/readyz") and self.get("v1", "Namespace", "default")
        except (OSError, HTTPException, ApiError):
            self.close()
            return False


def _undescribed(schema):
    """Descriptions are most of a schema, and the API server is slow to index them."""
    if isinstance(schema, list):
        return [_undescribed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _undescribed(value)
        for key, value in schema.items()
        if not (key == "description" and isinstance(value, str))
    }


def _private_key():
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
